"""Find out where in each hot function the time goes, and which way its branches go.

That takes two more builds of the functions. In one, the line table names blocks, so that samples do
too. In the other, each site counts its outcomes.
"""

import itertools
import json
import struct
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from llearn.core import Jobs
from llearn.core.llvm.symbolizer import inline_stacks
from llearn.core.sampling.sampler import Watch
from llearn.policy.compile.objects import Elf
from llearn.policy.evaluate.lane import Lane
from llearn.policy.plan import Experiment, Recipe
from llearn.policy.plugin.report import Site
from llearn.policy.speed.building.variants import HotFunction, Variants

_COUNTERS_SOURCE = Path(__file__).with_name("counters.c")
_COUNTER_BYTES = 24
_MOST_SLOWDOWN = 8
_LARGEST_WEIGHT = 4096


@dataclass(frozen=True)
class SiteProfile:
    """A function's sites, with what a run did at each."""

    shape: str
    sites: list[Site]
    shares: Mapping[int, float]
    """By block, its share of the function's time."""
    counts: list[list[int]]
    """For each site: how often its condition was true, was false, and was mispredicted."""

    def runs(self, site: int) -> int:
        return self.counts[site][0] + self.counts[site][1]

    def misses(self, site: int) -> int:
        return self.counts[site][2]

    def share_of_loop(self, loop: int) -> float:
        """A loop's share of the function's time, with that of its inner loops."""
        return sum(share for n, share in self.shares.items() if loop in self.sites[n].loops)

    def trips(self, loop: int) -> float:
        """How many iterations a loop makes each time that it is entered."""
        outside = (n for n in self._predecessors[loop] if loop not in self.sites[n].loops)
        return self.runs(loop) / max(sum(map(self.runs, outside)), 1)

    def weights(self) -> dict[str, tuple[int, ...]]:
        """For each site that ran and has a choice, how often it goes each way."""
        weights = {}
        for number, site in enumerate(self.sites):
            counts: list[float] = list(self.counts[number][:2])
            if site.kind in ("switch", "indirectbr"):
                # These edges have no counters, but few of their targets are reached otherwise.
                cases = Counter(site.successors)
                counts = [min(self.runs(n), self.runs(number)) / cases[n] for n in site.successors]
            elif site.kind not in ("branch", "select"):
                continue
            if most := max(counts):
                scaled = (round(_LARGEST_WEIGHT * count / most) for count in counts)
                weights[str(number)] = tuple(max(weight, 1) for weight in scaled)
        return weights

    @cached_property
    def _predecessors(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.sites]
        for number, site in enumerate(self.sites):
            for successor in site.successors:
                found[successor].append(number)
        return found


@dataclass(frozen=True)
class Prober:
    """Profiles the sites of one program's hot functions."""

    variants: Variants
    lane: Lane
    jobs: Jobs

    def profile(
        self, recipes: Mapping[str, tuple[HotFunction, Recipe]], others: list[Path]
    ) -> tuple[dict[str, SiteProfile], dict[str, float]]:
        """Profile some functions in a program that has `others` for the rest.

        This also gives each function's share of the time. Both go by symbol.
        """
        tasks = [(f, _plan(f, recipe, report_sites=True)) for f, recipe in recipes.values()]
        built = dict(zip(recipes, self.jobs.run(self.variants.experiment, tasks), strict=True))
        objects = {symbol: each.object for symbol, each in built.items() if each.object}
        found = {s: built[s].report.sites.get(recipes[s][0].name) for s in objects}
        described = {symbol: sites for symbol, sites in found.items() if sites}
        if not described or not (program := self.variants.link([*objects.values(), *others])):
            return {}, {}
        timing = self.lane.profile(program)
        firsts = [0, *itertools.accumulate(len(each.sites) for each in described.values())]
        tasks = [
            (recipes[s][0], _plan(*recipes[s], strip=True, first_counter=first))
            for s, first in zip(described, firsts, strict=False)
        ]
        counting = [
            each.object for each in self.jobs.run(self.variants.experiment, tasks) if each.object
        ]
        counts = self._count([*counting, *others], firsts[-1])
        profiles = {
            symbol: SiteProfile(
                each.shape,
                each.sites,
                self._shares_of_blocks(objects[symbol], symbol, timing.spots),
                counts[first : first + len(each.sites)],
            )
            for (symbol, each), first in zip(described.items(), firsts, strict=False)
        }
        return profiles, timing.parts

    def _shares_of_blocks(
        self, file: Path, symbol: str, spots: Mapping[tuple[str, int], float]
    ) -> dict[int, float]:
        own = {offset: share for (name, offset), share in spots.items() if name == symbol}
        start = next(s.value for s in Elf(file.read_bytes()).symbols() if s.name == symbol)
        addresses = sorted(start + offset for offset in own)
        stacks = inline_stacks(file, addresses, self.variants.builder.toolchain)
        shares: dict[int, float] = defaultdict(float)
        line, total = 1, sum(own.values())
        for address, stack in zip(addresses, stacks, strict=True):
            # A spill or a merged instruction has no line, and is taken to be its neighbour's.
            line = (stack and stack[0].line) or line
            shares[line - 1] += own[address - start] / total
        return shares

    def _count(self, objects: list[Path], count: int) -> list[list[int]]:
        folder, toolchain = self.variants.folder, self.variants.builder.toolchain
        file, runtime = folder / "counters", folder / "counters.o"
        file.write_bytes(bytes(count * _COUNTER_BYTES))
        path = json.dumps(str(file), ensure_ascii=False)
        flags = ["-O2", "-fPIC", "-c", f"-DCOUNTERS={count}", f"-DCOUNTERS_FILE={path}"]
        toolchain.ask("clang", *toolchain.plugin_flags, *flags, _COUNTERS_SOURCE, "-o", runtime)
        if program := self.variants.link([*objects, runtime]):
            for workload in self.lane.workloads:
                watch = Watch(period_ns=0, seconds=_MOST_SLOWDOWN * workload.seconds + 1)
                workload.run(program, self.lane.folder / "0", watch)
        return [list(counts) for counts in struct.iter_unpack("3Q", file.read_bytes())]


def _plan(function: HotFunction, recipe: Recipe, **wanted: Any) -> Experiment:
    return Experiment(allocate={function.name: recipe}, **wanted)
