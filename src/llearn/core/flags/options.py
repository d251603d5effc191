"""Split a command line into options and their values, as clang does.

clang_options.tsv is made from clang's own table, by benchmarks/clang_options.py. It has a line for
each spelling of an option, with these columns:

    spelling, kind, count   how it is written, how it takes values, and how many if it takes several
    tools                   `driver`, `cc1` or both
    name, its kind          the option that it stands for, which is itself unless it is an alias
    implied value           what an alias passes to that option
    groups                  clang's groups, and `Path` if its help calls its value a file or folder
"""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

TABLE = os.path.join(os.path.dirname(__file__), "clang_options.tsv")
type Tool = Literal["driver", "cc1"]
_LONGEST_SPELLING = 80
_WHOLE_WORD_KINDS = ("Flag", "Separate", "MultiArg", "RemainingArgs")


class Option(NamedTuple):
    """One of clang's options, under its main name."""

    name: str
    kind: str
    groups: frozenset[str] = frozenset()


INPUT = Option("", "Input")
UNKNOWN = Option("", "Unknown")


class Argument(NamedTuple):
    """An option with its values, or an input file."""

    option: Option
    values: tuple[str, ...]
    words: tuple[str, ...]
    """The words of the command, as they were written."""

    @property
    def name(self) -> str:
        return self.option.name

    @property
    def value(self) -> str:
        """The argument's last value, or an empty string if it has none."""
        return self.values[-1] if self.values else ""


class _Spelling(NamedTuple):
    text: str
    kind: str
    value_count: int
    option: Option
    implied: str


def parse(words: Iterable[str], tool: Tool = "driver") -> Iterator[Argument]:
    """Read a command's arguments. An option that lacks its value raises a `ValueError`."""
    stream = iter(words)
    for word in stream:
        if word == "-" or not word.startswith("-"):
            if word:
                yield Argument(INPUT, (word,), (word,))
        elif (spelling := _spelling_of(word, tool)) is None:
            yield Argument(UNKNOWN, (), (word,))
        elif spelling.kind == "RemainingArgs":
            yield from (Argument(INPUT, (rest,), (rest,)) for rest in stream)
        else:
            yield _with_values(word, spelling, stream)


def inputs_of(arguments: Iterable[Argument]) -> Iterator[tuple[str, str | None]]:
    """Each input file, with the language that an `-x` before it names."""
    language = None
    for argument in arguments:
        if argument.name == "-x":
            language = None if argument.value == "none" else argument.value
        elif argument.option is INPUT:
            yield argument.value, language


def _with_values(word: str, spelling: _Spelling, stream: Iterator[str]) -> Argument:
    joined = word.removeprefix(spelling.text)
    match spelling.kind:
        case "Flag":
            attached = [spelling.implied] if spelling.implied else []
            following_count = 0
        case "Separate":
            attached, following_count = [], 1
        case "MultiArg":
            attached, following_count = [], spelling.value_count
        case "JoinedOrSeparate" if not joined:
            attached, following_count = [], 1
        case "JoinedAndSeparate":
            attached, following_count = [joined], 1
        case "CommaJoined":
            attached, following_count = joined.split(","), 0
        case _:
            attached, following_count = [joined], 0
    following = list(itertools.islice(stream, following_count))
    if len(following) < following_count:
        raise ValueError(f"{word} lacks its value")
    return Argument(spelling.option, (*attached, *following), (word, *following))


@functools.lru_cache(maxsize=1 << 16)
def _spelling_of(word: str, tool: Tool) -> _Spelling | None:
    """The longest spelling with which a word starts, and which can take the rest as its value."""
    rows = _rows()
    for length in range(min(len(word), _LONGEST_SPELLING), 1, -1):
        for row in rows.get(word[:length], ()):
            kind, count, tools, name, main_kind, implied, groups = row.split("\t")
            if tool in tools and (length == len(word) or kind not in _WHOLE_WORD_KINDS):
                option = Option(name, main_kind, frozenset(groups.split()))
                return _Spelling(word[:length], kind, int(count), option, implied)
    return None


@functools.cache
def _rows() -> dict[str, list[str]]:
    rows: dict[str, list[str]] = {}
    with open(TABLE) as file:
        for line in file:
            spelling, _, rest = line.removesuffix("\n").partition("\t")
            rows.setdefault(spelling, []).append(rest)
    return rows
