"""Expand response files (`@FILE`) and clang's configuration files (`--config=FILE`)."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from llearn.core.errors import UserError
from llearn.core.flags.options import Argument, parse
from llearn.core.text import read_text

type Guard = Callable[[Path], None]
"""A check that raises an exception if a file must not be read."""

_MAX_DEPTH = 16
_LARGEST_BYTES = 256 << 20
# As in GCC, a backslash escapes the next character, also inside either kind of quotes.
_PIECE = re.compile(r"""\\(.)|"((?:\\.|[^"\\])*)"?|'((?:\\.|[^'\\])*)'?|([^\s"'\\]+)""", re.S)
_WORD = re.compile(rf"(?:{_PIECE.pattern})+", re.S)


def _allow_any_file(file: Path) -> None:
    """Let every file be read."""


def read_arguments(
    words: Iterable[str], folder: Path, guard: Guard = _allow_any_file
) -> list[Argument]:
    """Parse the arguments of a command that ran in `folder`, with those in the files it names."""
    configured: list[Argument] = []
    direct: list[Argument] = []
    for argument in parse(expand_response_files(words, folder, guard)):
        if argument.name == "--config=":
            configured += parse(_read_configuration(folder / argument.value, guard))
        else:
            direct.append(argument)
    return configured + direct


def expand_response_files(
    words: Iterable[str], folder: Path, guard: Guard = _allow_any_file, depth: int = 0
) -> Iterator[str]:
    """Replace each `@FILE` with the words in that file."""
    for word in words:
        if not word.startswith("@"):
            yield word
            continue
        file = folder / word[1:]
        # CMake names a module map for each C++20 file, and writes it only when it builds.
        if file.suffix != ".modmap" or file.exists():
            inner = _split(_read(file, guard, depth))
            yield from expand_response_files(inner, folder, guard, depth + 1)


def _read_configuration(file: Path, guard: Guard, depth: int = 0) -> Iterator[str]:
    """Read a configuration file, which may have comments, continued lines and includes."""
    text = re.sub(r"^[ \t]*#.*|\\\n", "", _read(file, guard, depth), flags=re.M)
    for word in _split(text):
        word = word.replace("<CFGDIR>", str(file.parent))
        if other := re.fullmatch(r"(?:@|--config=)(.+)", word):
            yield from _read_configuration(file.parent / other[1], guard, depth + 1)
        else:
            yield word


def _read(file: Path, guard: Guard, depth: int) -> str:
    guard(file)
    if not file.is_file():
        raise UserError(
            f"The file of arguments {file} does not exist.", "Build the project to make it again."
        )
    if depth == _MAX_DEPTH:
        raise UserError(f"The file of arguments {file} includes itself.", "Break the cycle.")
    return read_text(file, _LARGEST_BYTES)


def _split(text: str) -> list[str]:
    return [_PIECE.sub(_unquoted, word[0]) for word in _WORD.finditer(text)]


def _unquoted(piece: re.Match[str]) -> str:
    escaped, *others = piece.groups("")
    return escaped + re.sub(r"\\(.)", r"\1", "".join(others), flags=re.S)
