"""Read a compilation database: https://clang.llvm.org/docs/JSONCompilationDatabase.html

It is a JSON list of entries, each with `directory`, `file`, and `arguments` or `command`.
"""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from llearn.core.errors import UserError
from llearn.core.flags import language_of, split_command, target_flags
from llearn.core.text import check_size

DATABASE_NAME = "compile_commands.json"
_LARGEST_BYTES = 2 << 30
_REMEDY = "Make it again, with `cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON` or `bear -- make`."


@dataclass(frozen=True)
class Entry:
    """One compile, as the build ran it."""

    source: Path
    folder: Path
    flags: list[str]
    language: str | None
    """None for anything but C and C++."""


def read_database(path: Path) -> list[Entry]:
    """Read every entry, or say what is wrong with the first bad one."""
    check_size(path, _LARGEST_BYTES)
    try:
        entries = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.", _REMEDY) from None
    if not isinstance(entries, list):
        raise UserError(f"{path} is not a list of compile commands.", _REMEDY)
    read = []
    for number, entry in enumerate(entries, 1):
        try:
            read.append(_read_entry(entry, path.parent))
        except ValueError as error:
            raise UserError(f"Entry {number} of {path} is broken: {error}.", _REMEDY) from None
    return read


def _read_entry(entry: object, beside: Path) -> Entry:
    match entry:
        case {"arguments": [*words]} if all(isinstance(word, str) for word in words):
            pass
        case {"command": str(command)}:
            words = shlex.split(command)
        case _:
            raise ValueError('it has neither "arguments", a list of strings, nor "command"')
    if not words:
        raise ValueError("its command is empty")
    if any("\0" in word for word in words):
        raise ValueError("its command holds a NUL character")
    match entry:
        case {"directory": str(directory), "file": str(file)} if file:
            folder = (beside / directory).resolve()
        case _:
            raise ValueError('it lacks "directory" or "file"')
    # The last part stays unresolved: a linked file finds its headers beside the link.
    source = (folder / file).parent.resolve() / Path(file).name
    compiler, flags = split_command(words, folder)
    language = language_of(source, compiler, flags)
    return Entry(source, folder, target_flags(compiler) + flags, language)
