"""Set builds under a policy beside stock clang's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from llearn.core import Toolchain
from llearn.policy.compile.objects import Elf
from llearn.policy.compile.units import Build, Score
from llearn.policy.file import Goal
from llearn.policy.search.speed.trials import log_ratio

_RESAMPLES = 2000
_MOST_FUNCTIONS_ON_A_PAGE = 200


class Pair(NamedTuple):
    """A figure by default, and under the policy."""

    before: float
    after: float

    @property
    def saving(self) -> float:
        """As a share."""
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
        """The interval resamples the groups, such as projects, and then the items in each."""
        logs = [
            np.array([log_ratio(p.after, p.before) for p in group]) for group in groups if group
        ]
        if not logs:
            return None
        chance, every = np.random.default_rng(seed), np.concatenate(logs)
        sums = np.array([[chance.choice(g, len(g)).sum() for _ in range(_RESAMPLES)] for g in logs])
        picks = chance.integers(len(logs), size=sums.shape)
        totals = sums[picks, chance.integers(_RESAMPLES, size=sums.shape)].sum(axis=0)
        means = totals / np.array(list(map(len, logs)))[picks].sum(axis=0)
        saving, low, high = -np.expm1([every.mean(), *np.quantile(means, [0.975, 0.025])]) + 0.0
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
        """Take in one module."""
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
        """Those of the goal's measures."""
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


def write_comparisons(
    comparisons: Sequence[Comparison], path: Path, toolchain: Toolchain, curve: Sequence[float] = ()
) -> None:
    """Write an HTML page, with the functions that changed most and how the saving grew."""
    from llearn.core.report import write_page

    def change(function: FunctionChange) -> float:
        if function.spills and function.spill_cost and comparisons[0].goal == "speed":
            return abs(function.spill_cost.before - function.spill_cost.after)
        return abs((pair := function.allocated or function.text).before - pair.after) * (
            comparisons[0].goal == "size"
        )

    shown = [
        sorted(filter(change, c.functions), key=change, reverse=True)[:_MOST_FUNCTIONS_ON_A_PAGE]
        for c in comparisons
    ]
    names = toolchain.demangle([function.name for own in shown for function in own])
    values = {
        "parts": list(zip(comparisons, shown, strict=True)),
        "names": names,
        "captions": CAPTIONS,
    }
    write_page(path, "llearn.policy", "comparison.html", plot=curve_plot(curve, "round"), **values)


def curve_plot(curve: Sequence[float], step: str) -> object:
    """Plot savings, if there are any."""
    from llearn.core.report import ACCENT, Plot

    plot = Plot()
    if curve:
        with plot.axes(step, "saving, %") as axes:
            axes.plot(range(1, len(curve) + 1), 100 * np.array(curve), ".-", color=ACCENT)
    return plot


def _function_change(
    module: str, name: str, text: Pair, old: Score | None, new: Score | None
) -> FunctionChange:
    if not (old and new):
        return FunctionChange(module, name, text)
    score, cost = Pair(old.score, new.score), Pair(old.spill_cost, new.spill_cost)
    return FunctionChange(module, name, text, None, score, cost, old.spills > 0 and old.calls != 0)
