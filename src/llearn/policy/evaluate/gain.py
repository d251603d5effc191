"""How much faster one program is than another, from pairs of runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import stdtrit

# A run that something else disturbs can take twice as long, and would swamp a mean.
_TRIMMED_SHARE, _FEWEST_TO_TRIM = 0.2, 8


@dataclass(frozen=True)
class Gain:
    """Two times, and an interval for their ratio."""

    before: float
    after: float
    """In seconds: the geometric means over the pairs that are not trimmed."""
    speedup: float
    """`before` over `after`, less 1."""
    low: float
    high: float
    pairs: int

    @property
    def interval(self) -> str:
        return f"{self.low:z.1%} to {self.high:z.1%}"

    @property
    def is_within_noise(self) -> bool:
        return self.low <= 0 <= self.high


def gain_of(pairs: Sequence[Sequence[float]], confidence: float = 0.95) -> Gain:
    """Compare three or more pairs of seconds, before and after, by their trimmed mean log ratio.

    The interval is Tukey and McLaughlin's, which allows for the trimming.
    """
    logs = np.log(np.array(sorted(pairs, key=lambda pair: pair[0] / pair[1])))
    ratios = logs[:, 0] - logs[:, 1]
    count, trimmed = (
        len(logs),
        int(_TRIMMED_SHARE * len(logs)) if len(logs) >= _FEWEST_TO_TRIM else 0,
    )
    kept = logs[trimmed : count - trimmed]
    winsorised = np.clip(ratios, ratios[trimmed], ratios[count - trimmed - 1])
    error = np.sqrt(winsorised.var() * count / (len(kept) * (len(kept) - 1)))
    margin = stdtrit(len(kept) - 1, (1 + confidence) / 2) * error
    before, after = kept.mean(axis=0)
    speedup, low, high = np.expm1(before - after + np.array([0, -margin, margin])).tolist()
    return Gain(float(np.exp(before)), float(np.exp(after)), speedup, low, high, count)
