"""A trial: some compiled moves, with the gains that its runs have shown so far."""

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from llearn.policy.plan import Recipe
from llearn.policy.speed.building.variants import Variant
from llearn.policy.speed.moves.making import Move
from llearn.policy.speed.racing.target import Target

LEAST_GAIN = 0.001
# In standard errors: what a trial's mean gain needs to stay in the race, and to be kept.
_TO_STAY, _TO_STAY_PER_RUN, _TO_KEEP = 0.8, 0.15, 2.7
_TO_KEEP_AGAIN = 1.5
_TO_STAY_ALONE = (-0.5, 0.3, 0.8)
_LUCK_OF_A_WINNER = 1.5


class Change(NamedTuple):
    """A move of one function, compiled."""

    target: Target
    move: Move
    recipe: Recipe
    variant: Variant


@dataclass(eq=False)
class Trial:
    """Changes that are kept or dropped together."""

    changes: list[Change]
    is_alone: bool = False
    """Whether it needs a program to itself, and is judged by that program's whole time."""
    is_first_try: bool = False
    is_sampled: bool = False
    """Whether one of its runs was judged by its function's samples."""
    to_keep: float = _TO_KEEP
    gains: list[float] = field(default_factory=list)
    variances: list[float] = field(default_factory=list)

    @property
    def target(self) -> Target:
        return self.changes[0].target

    @property
    def gain(self) -> float:
        return statistics.fmean(self.gains)

    @property
    def likely_gain(self) -> float:
        """Its gain without the first run, and less the luck that a kept trial tends to have had."""
        error = math.sqrt(sum(self.variances[1:])) / len(self.gains[1:])
        return max(statistics.fmean(self.gains[1:]) - _LUCK_OF_A_WINNER * error, LEAST_GAIN)

    @property
    def hoped_gain(self) -> float:
        """A cautious guess at its gain from any number of runs. The first counts for little."""
        return (self.gains[0] / 4 + sum(self.gains[1:])) / (len(self.gains) + 2)

    @property
    def score(self) -> float:
        """Its mean gain, in standard errors."""
        return sum(self.gains) / math.sqrt(sum(self.variances))

    @property
    def is_promising(self) -> bool:
        """Whether it is worth another run."""
        runs = len(self.gains)
        # Inlining and the trials of several functions do not come up again, so they get more runs.
        if self.is_alone and runs <= len(_TO_STAY_ALONE):
            return self.score > _TO_STAY_ALONE[runs - 1]
        return self.gain > LEAST_GAIN and self.score > _TO_STAY + _TO_STAY_PER_RUN * runs

    @property
    def is_clear(self) -> bool:
        """Whether its last run, which was not its first, gained far more than noise."""
        return len(self.gains) > 1 and self.gains[-1] > self.to_keep * math.sqrt(self.variances[-1])

    @property
    def is_confirmed(self) -> bool:
        """Whether it gains without its first run, which was why it was timed again."""
        if len(fresh := self.gains[1:]) < 2:
            return False
        variance = max(statistics.fmean(self.variances[1:]), statistics.variance(fresh))
        least = max(self.to_keep * math.sqrt(variance / len(fresh)), LEAST_GAIN)
        return statistics.fmean(fresh) > least

    def by_whole_time(self) -> Trial:
        """A second race for a trial that samples confirm. Time may only have moved elsewhere."""
        gains, variances = [self.likely_gain], [self.variances[-1]]
        return Trial(
            self.changes, is_alone=True, to_keep=_TO_KEEP_AGAIN, gains=gains, variances=variances
        )
