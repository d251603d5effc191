"""Add the compiles that `llearn-cc` runs to a compilation database."""

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from llearn.core.errors import UserError
from llearn.core.flags.options import INPUT, Argument, inputs_of, parse
from llearn.core.flags.response_files import expand_response_files
from llearn.core.project.languages import CLANG_LANGUAGES, LANGUAGE_OF_SUFFIX
from llearn.core.store.files import locked, write_atomically

_MAKES_NO_CODE = {"-E", "-M", "-MM", "-fsyntax-only", "-###"}
# What CMake, Meson and autoconf compile to find out about the compiler.
_PROBE = re.compile(
    r"/CMakeFiles/(CMake(Tmp|Scratch)|[\d.]+[\w-]*/CompilerId)|/CMake\w+CompilerABI\.\w+$"
    r"|/meson-private/|/conftest\.\w+$"
)


def record_compile(database: Path, compiler: str, words: Sequence[str]) -> None:
    """Add an entry for each source of a command, in place of any that made the same output.

    Response files are spelled out, since Ninja deletes them once the command has run.
    """
    try:
        arguments = list(parse(expand_response_files(words, Path.cwd())))
    except ValueError, UserError:
        return  # clang will refuse this command too, and say why.
    sources = [file for file, language in inputs_of(arguments) if _is_source(file, language)]
    if not sources or any(argument.name in _MAKES_NO_CODE for argument in arguments):
        return
    with locked(database.parent):
        entries = _read_entries(database)
        for source in sources:
            entry = _entry(source, compiler, arguments, sources)
            entries[_key(entry)] = entry
        lines = ",\n".join(json.dumps(entries[key]) for key in sorted(entries, key=str))
        write_atomically(database, f"[\n{lines}\n]\n".encode())


def _is_source(file: str, language: str | None) -> bool:
    path = Path(file).absolute()
    is_probe = _PROBE.search(str(path)) or _PROBE.search(f"{Path.cwd()}/")
    is_compiled = language or LANGUAGE_OF_SUFFIX.get(path.suffix) in CLANG_LANGUAGES
    return bool(is_compiled) and path.is_file() and not is_probe


def _entry(
    source: str, compiler: str, arguments: list[Argument], sources: list[str]
) -> dict[str, Any]:
    others = set(sources) - {source}
    own = (a for a in arguments if not (a.option is INPUT and a.value in others))
    outputs = [argument.value for argument in arguments if argument.name == "-o"]
    return {
        "directory": str(Path.cwd()),
        "file": source,
        "output": outputs[-1] if outputs else "",
        "arguments": [compiler, *(word for argument in own for word in argument.words)],
    }


def _key(entry: dict[str, Any]) -> tuple[object, ...]:
    return entry["directory"], entry["file"], entry.get("output")


def _read_entries(database: Path) -> dict[tuple[object, ...], dict[str, Any]]:
    content = database.read_bytes() if database.exists() else b""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        entries = json.loads(content or b"[]")
        if isinstance(entries, list):
            return {_key(entry): entry for entry in entries}
    raise UserError(
        f"{database} is not a compilation database.", "Give LLEARN_RECORD another file."
    )
