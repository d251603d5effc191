"""Find where instructions came from in the source, with llvm-symbolizer.

For each address it prints two lines for each inlined call, innermost first, and then an empty one:

    function
    /path/to/file.c:line:column
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from llearn.core.llvm.toolchain import Toolchain


class Place(NamedTuple):
    """A line of a function. Code that the compiler made up, or merged, has line 0."""

    function: str
    file: str
    line: int


type InlineStack = tuple[Place, ...]
"""The calls through which an instruction was inlined, outermost first, and then its own place."""


def inline_stacks(file: Path, addresses: Sequence[int], toolchain: Toolchain) -> list[InlineStack]:
    """Each address's places. There are none without debug information."""
    queries = "".join(f"{address:#x}\n" for address in addresses)
    options = ("--functions=short", "--no-debuginfod", f"--obj={file}")
    answers = toolchain.ask("llvm-symbolizer", *options, stdin=queries).split("\n\n")
    stacks = {answer: _stack_of(answer) for answer in set(answers[: len(addresses)])}
    return [stacks[answer] for answer in answers[: len(addresses)]]


def _stack_of(answer: str) -> InlineStack:
    places = []
    for function, position in itertools.batched(answer.split("\n"), 2, strict=True):
        file, line, _column = position.rsplit(":", 2)
        # Without line tables, the file is a bare name from the symbol table, or `??`.
        if int(line) or "/" in file:
            places.append(Place(function, file, int(line)))
    return tuple(reversed(places))
