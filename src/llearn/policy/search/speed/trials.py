"""Try many recipes on the functions that spill, in one compile of their module."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from llearn.policy.compile.units import Build, Builder, Score, Unit
from llearn.policy.file import Recipe

Trials = dict[str, list[Recipe]]
"""Recipes by function."""
_LEAST_SHARE = 1e-4
_NEGLIGIBLE_COST = 0.01


@dataclass(frozen=True)
class Subject:
    """A module with functions that are worth a search, and what those cost by default."""

    unit: Unit
    defaults: dict[str, Score]


def subjects_of(
    units: Sequence[Unit], plain: Sequence[Build], focused: bool = True
) -> list[Subject]:
    """Find the functions that spill. With a profile, a focus leaves out the cold ones."""
    total = sum(s.score * (s.calls or 0) for build in plain for s in build.report.scores.values())

    def matters(score: Score) -> bool:
        return score.calls is None or score.calls * score.score > _LEAST_SHARE * total * focused

    return [
        Subject(unit, {f: s for f, s in build.report.scores.items() if s.spills and matters(s)})
        for unit, build in zip(units, plain, strict=True)
    ]


def run_trials(
    builder: Builder, task: tuple[Unit, Trials]
) -> tuple[dict[str, dict[int, Score]], float]:
    """Score each function's recipes by their place. One with which LLVM gives up has no score."""
    unit, trials = task
    build = builder.rebuild(unit, {"trials": trials})
    return dict(build.report.trials), build.seconds


def log_ratio(new: float, old: float) -> float:
    """The logarithm of a change in cost. Costs may be 0."""
    return math.log((new + _NEGLIGIBLE_COST) / (old + _NEGLIGIBLE_COST))
