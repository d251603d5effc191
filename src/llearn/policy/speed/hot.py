"""Choose the functions to search, and get each ready to be compiled alone."""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from llearn.core import Jobs, Limits
from llearn.policy.choices import OFFSETS
from llearn.policy.compile.objects import Elf, stable_name
from llearn.policy.plan import Recipe, Rework
from llearn.policy.speed.building.programs import SplitProgram
from llearn.policy.speed.building.variants import HotFunction, Variants
from llearn.policy.speed.racing.target import Progress, Target

LEAST_SHARE = 0.005
_MOST_FUNCTIONS = 32
_LINE_BYTES = 64


@dataclass(frozen=True)
class Hot:
    """The functions in which a program spends its time."""

    shares: dict[str, float]
    """By name, hottest first."""
    offsets: dict[str, int]
    """How far into a cache line each starts."""

    @classmethod
    def of(cls, program: bytes, parts: Mapping[str, float]) -> Hot:
        """`parts` has the share of the time in each of the program's symbols."""
        addresses = {symbol.name: symbol.value for symbol in Elf(program).symbols()}
        shares, offsets = defaultdict[str, float](float), {}
        for symbol in sorted(parts.keys() & addresses.keys(), key=parts.__getitem__):
            shares[stable_name(symbol)] += parts[symbol]
            offsets[stable_name(symbol)] = addresses[symbol] % _LINE_BYTES
        hottest = heapq.nlargest(_MOST_FUNCTIONS, shares, key=shares.__getitem__)
        names = [name for name in hottest if shares[name] >= LEAST_SHARE]
        return cls({name: shares[name] for name in names}, {name: offsets[name] for name in names})

    def start_of(self, function: HotFunction) -> Recipe:
        """The recipe that leaves a function's code and its place in the cache as they are."""
        offset = OFFSETS[self.offsets[function.name] * len(OFFSETS) // _LINE_BYTES]
        return Recipe(choices=(offset,), rework=Rework() if function.is_held else None)

    def targets(
        self, split: SplitProgram, variants: Variants, limits: Limits, jobs: Jobs
    ) -> list[Target]:
        """Isolate each hot function that the plugin may change."""
        functions: dict[str, HotFunction] = {}
        for unit, bitcode in split.bitcode:
            for symbol, is_held in bitcode.replaceable.items():
                # A linker takes an inline function from the first object that has it.
                functions.setdefault(symbol, HotFunction(symbol, unit, is_held, bitcode, limits))
        tasks = [(function, self.start_of(function)) for function in functions.values()]
        targets = []
        for function, variant in jobs.run(variants.isolate, tasks):
            if variant.object:
                progress, plain = Progress(self.start_of(function)), split.costs[function.name]
                targets.append(
                    Target(function, progress, variant, self.shares[function.name], plain)
                )
        return targets
