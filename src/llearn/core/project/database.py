"""Read a compilation database: https://clang.llvm.org/docs/JSONCompilationDatabase.html

It is a JSON list of entries, each with `directory`, `file`, and `arguments` or `command`.
"""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llearn.core.errors import UserError
from llearn.core.flags.command import Driver, language_of, split_command
from llearn.core.flags.options import Argument, parse
from llearn.core.flags.response_files import read_arguments
from llearn.core.project.reach import Boundary
from llearn.core.text import check_size

DATABASE_NAME = "compile_commands.json"
_LARGEST_BYTES = 2 << 30
_REMEDY = "Make it again, with `cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON` or `bear -- make`."


@dataclass(frozen=True)
class Entry:
    """One compile, as the build ran it."""

    source: Path
    folder: Path
    driver: Driver
    arguments: list[Argument]
    language: str | None
    """None for anything but C and C++."""
    out_of_reach: Path | None
    """Its source or a file of its arguments, if that lies past the database's boundary."""


class _OutOfReachError(Exception):
    pass


def read_database(path: Path, boundary: Boundary) -> list[Entry]:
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
            read.append(_read_entry(entry, path.parent, boundary))
        except ValueError as error:
            raise UserError(f"Entry {number} of {path} is broken: {error}.", _REMEDY) from None
    return read


def _read_entry(entry: object, beside: Path, boundary: Boundary) -> Entry:
    words = _command_of(entry)
    match entry:
        case {"directory": str(directory), "file": str(file)} if file:
            folder = (beside / directory).resolve()
        case _:
            raise ValueError('it lacks "directory" or "file"')
    # The last part stays unresolved: a linked file finds its headers beside the link.
    source = (folder / file).parent.resolve() / Path(file).name
    driver, words = split_command(words, folder)

    def guard(path: Path) -> None:
        is_hidden = boundary.given and path.resolve().name.startswith(".")
        if is_hidden or not all(map(boundary.allows, (path.parent.resolve(), path.resolve()))):
            raise _OutOfReachError(path)

    out_of_reach = None
    try:
        guard(source)
        arguments = read_arguments(words, folder, guard)
    except _OutOfReachError as error:
        (out_of_reach,), arguments = error.args, list(parse(words))
    for argument in arguments:
        if argument.name == "-working-directory":
            folder = (folder / argument.value).resolve()
    language = language_of(source, driver, arguments)
    return Entry(source, folder, driver, arguments, language, out_of_reach)


def _command_of(entry: object) -> Sequence[str]:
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
    return words
