"""Judge register allocations by LLVM's score, trying many recipes in one compile of a module."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from llearn.policy.compile.builder import Build, Builder, Unit
from llearn.policy.plan import Experiment, Recipe
from llearn.policy.plugin.report import AllocationCost

type Trials = dict[str, list[Recipe]]
"""The recipes to try, by function."""

# With a profile, a function that has less than this share of all cost is not worth a search.
_LEAST_HOT_SHARE = 1e-4
_NEGLIGIBLE_COST = 0.01


@dataclass(frozen=True)
class SpillingUnit:
    """A unit, with what each of its functions that spill costs under LLVM's own allocation."""

    unit: Unit
    defaults: dict[str, AllocationCost]


class TrialResults(NamedTuple):
    """The costs of a unit's trials, by function and then by the recipe's place in its list.

    A recipe with which LLVM ran out of registers has no cost.
    """

    costs: dict[str, dict[int, AllocationCost]]
    seconds: float


def spilling_units(
    units: Sequence[Unit], plain: Sequence[Build], *, only_hot: bool = True
) -> list[SpillingUnit]:
    """Find the functions that spill in plain builds, but for those that a profile never saw.

    With `only_hot`, those that the profile saw only rarely are left out as well.
    """
    costs = [cost for build in plain for cost in build.report.scores.values()]
    total = sum(cost.score * (cost.calls or 0) for cost in costs)
    least = _LEAST_HOT_SHARE * total if only_hot else 0

    def matters(cost: AllocationCost) -> bool:
        return cost.spills > 0 and (cost.calls is None or cost.calls * cost.score > least)

    return [
        SpillingUnit(unit, {name: c for name, c in build.report.scores.items() if matters(c)})
        for unit, build in zip(units, plain, strict=True)
    ]


def run_trials(builder: Builder, task: tuple[Unit, Trials]) -> TrialResults:
    """Allocate each function's registers with each of its recipes."""
    unit, trials = task
    build = builder.rebuild(unit, Experiment(trials=trials))
    return TrialResults(dict(build.report.trials), build.seconds)


def log_ratio(new: float, old: float) -> float:
    """The logarithm of the ratio of two costs, either of which may be 0."""
    return math.log((new + _NEGLIGIBLE_COST) / (old + _NEGLIGIBLE_COST))
