"""Estimate what each move gains, from trials that are too noisy to judge any one of them.

The gains of a trial's moves are taken to add up, and each has a normal distribution of its own.
"""

import math
from collections.abc import Sequence
from random import Random

import msgspec

# The part of a normal distribution that is above its middle adds this much of its deviation.
_MEAN_UPSIDE = 1 / math.sqrt(2 * math.pi)
_LARGEST_SURPRISE = 4
_TRUST_AFTER_A_CHANGE = 0.7


class Belief(msgspec.Struct):
    """What a move gains over its function's best recipe, as a share of the program's time."""

    mean: float
    variance: float

    @classmethod
    def before_any_trial(cls, promise: float) -> Belief:
        """`promise` is the gain to expect if a loss counts as none."""
        return cls(0, (promise / _MEAN_UPSIDE) ** 2)

    def draw(self, random: Random, boldness: float) -> float:
        return random.gauss(self.mean, boldness * math.sqrt(self.variance))

    def after_a_change(self, promise: float) -> Belief:
        """The belief once the best recipe is another, in which the move may do something else."""
        trust, first = _TRUST_AFTER_A_CHANGE, Belief.before_any_trial(promise)
        return Belief(trust * self.mean, trust**2 * self.variance + (1 - trust**2) * first.variance)


def learn(beliefs: Sequence[Belief], gain: float, variance: float) -> None:
    """Share out a run's gain among its moves. The least known of them gets the most."""
    total = variance + sum(belief.variance for belief in beliefs)
    # Moves can spoil each other, which says little of what each does elsewhere.
    limit = _LARGEST_SURPRISE * math.sqrt(total) if len(beliefs) > 1 else math.inf
    surprise = min(max(gain - sum(belief.mean for belief in beliefs), -limit), limit)
    for belief in beliefs:
        weight = belief.variance / total
        belief.mean += weight * surprise
        belief.variance *= 1 - weight
