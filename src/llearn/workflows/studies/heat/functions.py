"""The functions that take a program's time, and the code that each really has."""

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from llearn.blocks.anatomy.function import FunctionCode
from llearn.blocks.extract.routine import Routine
from llearn.core import Module, Toolchain
from llearn.core.kernel import Array
from llearn.core.llvm.symbolizer import InlineStack, inline_stacks

# Compilers name their copies of a function `f.isra.0`, `f.cold` or `f.llvm.1234`.
_CLONE_SUFFIX = re.compile(
    r"(\.(isra|constprop|part|cold|lto_priv|localalias|llvm|specialized|__uniq|\d+))+$"
)


def stem_of(symbol: str) -> str:
    """The symbol of the function that a compiler's clone was made from."""
    return _CLONE_SUFFIX.sub("", symbol)


@dataclass(eq=False)
class HotFunction:
    """A function with its share of a program's time. Addresses are those of its file."""

    symbol: str
    program: str
    """The name of the program or the library that it is in."""
    start: int
    size: int
    is_library: bool = False
    """Whether it is not the user's, so that its time is blamed on the code that calls it."""
    source: str = ""
    """The base name of its source file, if the symbol table gives that."""
    read_routine: Callable[[], Routine] | None = None
    """None unless it is x86-64 code that can be read."""
    lines_file: Path | None = None
    """The file that has its line tables."""
    gcc_version: str | None = None
    """That of the GCC that compiled it, if one did."""
    is_named: bool = True
    """False for code that has no symbol, and is called after its file and address."""
    module: Module | None = None
    """The project's module that defines it."""
    heat: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    """Each instruction's share of the time."""
    callers: dict[Site, float] = field(default_factory=lambda: defaultdict(float))
    """For a library's function, the share that each call from the program's own code leads to."""
    registers: dict[int, Array] = field(default_factory=dict)
    """Those of some of each instruction's samples, as `RegisterSamples` has them."""
    places: dict[int, InlineStack] = field(default_factory=dict)
    """Where instructions came from, as far as that has been looked up."""

    @property
    def share(self) -> float:
        """Its share of the time, without that of the functions which it calls."""
        return sum(self.heat.values())

    @functools.cached_property
    def routine(self) -> Routine | None:
        return self.read_routine() if self.read_routine else None

    @functools.cached_property
    def code(self) -> FunctionCode | None:
        return FunctionCode(self.routine) if self.routine else None

    @functools.cached_property
    def addresses(self) -> list[int]:
        """Those of all its instructions or, if they cannot be decoded, of those that have heat."""
        if self.routine is None:
            return sorted({self.start, *self.heat})
        return [i.ip for i in self.routine.decoder(self.routine.address, self.routine.end)]

    def instruction_at(self, address: int) -> int:
        """The start of the instruction that holds a byte."""
        return self.addresses[max(0, bisect.bisect_right(self.addresses, address) - 1)]

    def heat_at(self, address: int) -> float:
        return self.heat.get(address, 0.0)


class Site(NamedTuple):
    """An instruction of a function. For a call, it is the last byte of that."""

    function: HotFunction
    address: int


@dataclass(frozen=True)
class Heat:
    """How a program's time is divided."""

    functions: list[HotFunction]
    """Hottest first. A function that only shows as a caller has no share."""
    stacks: dict[tuple[Site, ...], float]
    """The share of each instruction that ran, followed by the calls that led to it if known."""
    samples: int | None = None
    """How many samples the shares rest on, if they are measured."""


def first_own(stack: tuple[Site, ...]) -> Site | None:
    """The innermost place in a call stack that is not in a system library."""
    return next((site for site in stack if not site.function.is_library), None)


def look_up_places(wanted: Iterable[Site], toolchain: Toolchain) -> None:
    """Fill in the `places` of some instructions, with one run of the symbolizer for each file."""
    by_file: dict[Path, list[Site]] = defaultdict(list)
    for site in dict.fromkeys(wanted):
        if site.function.lines_file and site.address not in site.function.places:
            by_file[site.function.lines_file].append(site)
    for file, sites in by_file.items():
        stacks = inline_stacks(file, [site.address for site in sites], toolchain)
        for site, stack in zip(sites, stacks, strict=True):
            # Line tables alone do not name a function into which nothing is inlined.
            if stack and stack[0].function == "??":
                stack = (stack[0]._replace(function=site.function.symbol), *stack[1:])
            site.function.places[site.address] = stack


def all_sites(functions: Iterable[HotFunction]) -> list[Site]:
    """Every instruction of some functions."""
    return [Site(function, address) for function in functions for address in function.addresses]
