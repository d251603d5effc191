"""Set builds under a policy beside stock clang's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from llearn.core.statistics.bootstrap import interval_of, resampled_means
from llearn.policy.compile.builder import Build
from llearn.policy.compile.objects import Elf
from llearn.policy.file import Goal
from llearn.policy.plugin.report import AllocationCost
from llearn.policy.search.objectives.spill_cost import log_ratio

_RESAMPLES = 2000


class Pair(NamedTuple):
    """A figure by default, and under the policy."""

    before: float
    after: float

    @property
    def saving(self) -> float:
        """The share of the figure that the policy saves."""
        return 1 - self.after / self.before if self.before else 0


@dataclass(frozen=True)
class FunctionChange:
    """One function. A size of 0 means that it was inlined away."""

    module: str
    name: str
    text: Pair
    allocated: Pair | None = None
    score: Pair | None = None
    spill_cost: Pair | None = None
    spills: bool = False
    """Whether it spills by default."""


@dataclass(frozen=True)
class ModuleChange:
    """One object, or the linked program."""

    name: str
    allocated: Pair
    text: Pair

    @classmethod
    def of(cls, name: str, before: bytes, after: bytes) -> ModuleChange:
        """Weigh two ELF files."""
        old, new = Elf(before).size(), Elf(after).size()
        return cls(name, Pair(old.allocated, new.allocated), Pair(old.text, new.text))


@dataclass(frozen=True)
class Mean:
    """A geometric mean of ratios, as a saving, with its 95% interval."""

    saving: float
    low: float
    high: float
    wins: int
    losses: int
    count: int

    @classmethod
    def of(cls, groups: Sequence[Sequence[Pair]], seed: int = 0) -> Mean | None:
        """Average the ratios in some groups, such as projects, if there are any.

        The interval resamples the groups, and then the items in each.
        """
        logs = [
            np.array([log_ratio(p.after, p.before) for p in group]) for group in groups if group
        ]
        if not logs:
            return None
        random, every = np.random.default_rng(seed), np.concatenate(logs)
        means = np.array([resampled_means(group, _RESAMPLES, random) for group in logs])
        drawn_groups = random.integers(len(logs), size=means.shape)
        drawn_means = means[drawn_groups, random.integers(_RESAMPLES, size=means.shape)]
        sizes = np.array([len(group) for group in logs])[drawn_groups]
        least, most = interval_of(np.average(drawn_means, axis=0, weights=sizes))
        # Adding 0 turns -0.0 into 0.0.
        saving, low, high = -np.expm1([every.mean(), most, least]) + 0.0
        wins, losses = int((every < -1e-9).sum()), int((every > 1e-9).sum())
        return cls(float(saving), float(low), float(high), wins, losses, len(every))


@dataclass
class Comparison:
    """One project, built both ways."""

    project: str
    goal: Goal
    modules: list[ModuleChange] = field(default_factory=list)
    functions: list[FunctionChange] = field(default_factory=list)
    linked: ModuleChange | None = None
    lost: list[str] = field(default_factory=list)
    """Exported symbols that are not weak, and unwind tables, that the policy's objects lack."""

    def add(self, name: str, before: Build, after: Build) -> None:
        """Take in both builds of one module."""
        self.modules.append(ModuleChange.of(name, before.output, after.output))
        self.lost += sorted(Elf(before.output).promises() - Elf(after.output).promises())
        old, new = (Elf(build.output).function_sizes() for build in (before, after))
        for function in dict.fromkeys([*old, *new]):
            text = Pair(old.get(function, 0), new.get(function, 0))
            scores = (before.report.scores.get(function), after.report.scores.get(function))
            self.functions.append(_function_change(name, function, text, *scores))

    @property
    def total(self) -> ModuleChange:
        """The linked program if there is one, or else the sum of the objects."""
        sums = np.array([[*m.allocated, *m.text] for m in self.modules]).sum(axis=0).tolist()
        return self.linked or ModuleChange("all objects", Pair(*sums[:2]), Pair(*sums[2:]))

    @property
    def grown(self) -> int:
        """How many modules are larger."""
        return sum(module.allocated.saving < 0 for module in self.modules)

    def pairs(self, measure: str) -> list[Pair]:
        """Modules' `allocated` or `text`, or the `score` or `spill_cost` of spilling functions."""
        if measure in ("allocated", "text"):
            return [getattr(module, measure) for module in self.modules]
        return [getattr(function, measure) for function in self.functions if function.spills]

    def means(self) -> dict[str, Mean]:
        """The geometric mean of each measure that the goal is judged by."""
        return means_of([self])


MEASURES = {"size": ("allocated", "text"), "speed": ("spill_cost", "score")}
CAPTIONS = {
    "allocated": "allocated bytes",
    "text": ".text",
    "spill_cost": "spill and copy cost",
    "score": "LLVM's score",
}


def means_of(comparisons: Sequence[Comparison], seed: int = 0) -> dict[str, Mean]:
    """Geometric means over several projects, for each measure that has any items."""
    measures = MEASURES[comparisons[0].goal] if comparisons else ()
    means = {name: Mean.of([c.pairs(name) for c in comparisons], seed) for name in measures}
    return {name: mean for name, mean in means.items() if mean}


def _function_change(
    module: str, name: str, text: Pair, old: AllocationCost | None, new: AllocationCost | None
) -> FunctionChange:
    if not (old and new):
        return FunctionChange(module, name, text)
    score, cost = Pair(old.score, new.score), Pair(old.spill_cost, new.spill_cost)
    return FunctionChange(module, name, text, None, score, cost, old.spills > 0 and old.calls != 0)
