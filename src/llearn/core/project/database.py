"""Read a compilation database: https://clang.llvm.org/docs/JSONCompilationDatabase.html

It is a JSON list of entries, each with `directory`, `file`, and `arguments` or `command`.
"""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

lazy import msgspec

from llearn.core.errors import UserError
from llearn.core.flags.command import Driver, language_of, split_command
from llearn.core.flags.options import INPUT, Argument, parse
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
    """C or C++, or None for any other language."""
    out_of_reach: Path | None
    """The entry's source or response file, if that is hidden or outside the `Boundary`."""
    output: Path | None
    """The file that the command wrote, if that is known."""
    spelling: str
    """The source's path as the command has it."""


@dataclass(frozen=True)
class _JsonEntry:
    directory: str
    file: str
    arguments: list[str] | None = None
    command: str | None = None
    output: object = None


class _OutOfReachError(Exception):
    """A database names a file that it may not read."""


def read_database(path: Path, boundary: Boundary) -> list[Entry]:
    """Read every entry, or say what is wrong with the first bad one."""
    check_size(path, _LARGEST_BYTES)
    try:
        # Unlike msgspec's parser, this one takes UTF-16 and a byte-order mark.
        entries = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.", _REMEDY) from None
    if not isinstance(entries, list):
        raise UserError(f"{path} is not a list of compile commands.", _REMEDY)
    read = []
    for number, entry in enumerate(entries, 1):
        try:
            read.append(_read_entry(msgspec.convert(entry, _JsonEntry), path.parent, boundary))
        except (ValueError, msgspec.ValidationError) as error:
            raise UserError(f"Entry {number} of {path} is broken: {error}.", _REMEDY) from None
    return read


def _read_entry(entry: _JsonEntry, database_folder: Path, boundary: Boundary) -> Entry:
    if not entry.file:
        raise ValueError("its `file` is empty")
    folder = (database_folder / entry.directory).resolve()
    # The last part stays unresolved: a linked file finds its headers beside the link.
    source = (folder / entry.file).parent.resolve() / Path(entry.file).name
    driver, words = split_command(_command_of(entry), folder)

    def guard(path: Path) -> None:
        is_hidden = boundary.given and path.resolve().name.startswith(".")
        if is_hidden or not all(map(boundary.allows, (path.parent.resolve(), path.resolve()))):
            raise _OutOfReachError(path)

    out_of_reach = None
    try:
        guard(source)
        arguments = read_arguments(words, folder, guard)
    except _OutOfReachError as error:
        (out_of_reach,) = error.args
        arguments = list(parse(words))
    for argument in arguments:
        if argument.name == "-working-directory":
            folder = (folder / argument.value).resolve()
    language = language_of(source, driver, arguments)
    output = _output_of(entry, arguments)
    written = (folder / output).resolve() if output else None
    inputs = (argument.value for argument in arguments if argument.option is INPUT)
    spelling = next((path for path in inputs if Path(path).name == source.name), entry.file)
    return Entry(source, folder, driver, arguments, language, out_of_reach, written, spelling)


def _output_of(entry: _JsonEntry, arguments: list[Argument]) -> str | None:
    # The command comes first, since CMake's `output` does not always start from `directory`.
    if named := [argument.value for argument in arguments if argument.name == "-o"]:
        return named[-1]
    if entry.output and isinstance(entry.output, str):
        return entry.output
    makes_an_object = any(argument.name == "-c" for argument in arguments)
    return f"{Path(entry.file).stem}.o" if makes_an_object else None


def _command_of(entry: _JsonEntry) -> Sequence[str]:
    words = entry.arguments or shlex.split(entry.command or "")
    if not words:
        raise ValueError("its `arguments` or `command` is missing or empty")
    if any("\0" in word for word in words):
        raise ValueError("its command holds a NUL character")
    return words
