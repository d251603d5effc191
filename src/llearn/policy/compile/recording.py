"""Record what `llearn-cc` runs: compiles in a compilation database, and links in a file beside it.

For `compile_commands.json`, the links are in `compile_commands.links.json`. That is a JSON list
like the database, whose entries have `directory`, `output` and `arguments`, but no `file`.
"""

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

type _Entry = dict[str, Any]

LINKER_WRAPPERS = ("-Wl,", "-Xlinker")
"""The options whose values clang passes to the linker."""
_MAKES_NO_CODE = {"-E", "-M", "-MM", "-fsyntax-only", "-###"}
_STOPS_BEFORE_LINKING = {"-c", "-S", "--precompile"}
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx")
# What CMake, Meson and autoconf compile and link to find out about the compiler.
_PROBE = re.compile(
    r"/CMakeFiles/(CMake(Tmp|Scratch)|_CMakeLTOTest|[\d.]+[\w-]*/CompilerId)"
    r"|/CMake\w+CompilerABI\.\w+$|/meson-private/|/(lib)?conftest(\.\w+)?$"
)


def links_file(database: Path) -> Path:
    """The file that holds the links of the build that a database is for."""
    return database.with_name(f"{database.name.removesuffix('.json')}.links.json")


def record_command(database: Path, compiler: str, words: Sequence[str]) -> None:
    """Add a command's compiles and its link, in place of any that made the same output.

    Response files are spelled out, since Ninja deletes them once the command has run.
    """
    try:
        arguments = list(parse(expand_response_files(words, Path.cwd())))
        link = _link_entry(compiler, arguments)
    except ValueError, UserError:
        return  # clang will refuse this command too, and say why.
    if _PROBE.search(f"{Path.cwd()}/") or any(each.name in _MAKES_NO_CODE for each in arguments):
        return
    sources = [file for file, language in inputs_of(arguments) if _is_source(file, language)]
    if not (sources or link):
        return
    with locked(database.parent):
        if sources:
            compiles = [_compile_entry(source, compiler, arguments, sources) for source in sources]
            _add_entries(database, compiles, "a compilation database")
        if link:
            _add_entries(links_file(database), [link], "a list of links")


def _is_probe(file: str) -> bool:
    return bool(_PROBE.search(str(Path(file).absolute())))


def _is_source(file: str, language: str | None) -> bool:
    is_compiled = language or LANGUAGE_OF_SUFFIX.get(Path(file).suffix) in CLANG_LANGUAGES
    return bool(is_compiled) and Path(file).is_file() and not _is_probe(file)


def _output_of(arguments: list[Argument]) -> str:
    return next((each.value for each in reversed(arguments) if each.name == "-o"), "")


def _compile_entry(
    source: str, compiler: str, arguments: list[Argument], sources: list[str]
) -> _Entry:
    others = set(sources) - {source}
    own = (a for a in arguments if not (a.option is INPUT and a.value in others))
    return {
        "directory": str(Path.cwd()),
        "file": source,
        "output": _output_of(arguments),
        "arguments": [compiler, *(word for argument in own for word in argument.words)],
    }


def _link_entry(compiler: str, arguments: list[Argument]) -> _Entry | None:
    """The entry for a command, if it links something that the build keeps."""
    if any(argument.name in _STOPS_BEFORE_LINKING for argument in arguments):
        return None
    inputs, output = list(inputs_of(arguments)), _output_of(arguments) or "a.out"
    for file, language in [*inputs, (output, None)]:
        is_header = language.endswith("header") if language else file.endswith(_HEADER_SUFFIXES)
        if is_header or file in ("-", "/dev/null") or _is_probe(file):
            return None
    if not inputs and not any(each.name in ("-l", *LINKER_WRAPPERS) for each in arguments):
        return None
    words = [word for argument in arguments for word in _without_response_files(argument)]
    return {"directory": str(Path.cwd()), "output": output, "arguments": [compiler, *words]}


def _without_response_files(argument: Argument) -> Sequence[str]:
    """An argument's words, with any response file that it passes to the linker spelled out."""
    if argument.name != "-Wl," or not any(value.startswith("@") for value in argument.values):
        return argument.words
    values = expand_response_files(argument.values, Path.cwd())
    return [word for value in values for word in ("-Xlinker", value)]


def _add_entries(file: Path, added: list[_Entry], kind: str) -> None:
    entries = _read_entries(file, kind, needs_source="file" in added[0])
    entries |= {_key(entry): entry for entry in added}
    lines = ",\n".join(json.dumps(entries[key]) for key in sorted(entries, key=str))
    write_atomically(file, f"[\n{lines}\n]\n".encode())


def _key(entry: _Entry) -> tuple[object, ...]:
    return entry["directory"], entry.get("file"), entry.get("output")


def _read_entries(file: Path, kind: str, *, needs_source: bool) -> dict[tuple[object, ...], _Entry]:
    content = file.read_bytes() if file.exists() else b""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        entries = json.loads(content or b"[]")
        if isinstance(entries, list) and all(("file" in e) == needs_source for e in entries):
            return {_key(entry): entry for entry in entries}
    raise UserError(f"{file} is not {kind}.", "Give LLEARN_RECORD another file.")
