"""Estimate how much two runs of the same code differ, in all and in each function."""

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Iterable

from llearn.policy.evaluate.lane import Timing

_REMEMBERED = 30
_LEAST_NOISE, _USUAL_NOISE = 0.002, 0.01
# The mean of a normal distribution's sizes is this much of its deviation.
_MEAN_SIZE = math.sqrt(2 / math.pi)
_WEIGHT_OF_THE_THEORY = 2


class Noise:
    """Deviations of a difference between two runs, as shares of the program's time."""

    def __init__(self) -> None:
        self._whole = deque[float](maxlen=_REMEMBERED)
        self._shares = defaultdict[str, deque[float]](lambda: deque(maxlen=_REMEMBERED))

    def __len__(self) -> int:
        return len(self._whole)

    def add(self, difference: float) -> None:
        """Note a difference in the whole time that no change of code explains."""
        self._whole.append(abs(difference))

    def add_shares(self, first: Timing, second: Timing, symbols: Iterable[str]) -> None:
        """Note how the shares of some functions differ between two runs of one program."""
        for symbol in symbols if first.samples and second.samples else ():
            difference = first.parts[symbol] / first.cost - second.parts[symbol] / second.cost
            self._shares[symbol].append(abs(difference))

    @property
    def whole(self) -> float:
        sizes = (_USUAL_NOISE, *(size / _MEAN_SIZE for size in self._whole))
        return max(statistics.fmean(sizes), _LEAST_NOISE)

    def of_function(self, symbol: str, share: float, samples: int) -> float:
        """Samples of a function that runs for long stretches vary far less than chance would."""
        by_chance = math.sqrt(2 * share * (1 - share) / max(samples, 1))
        sizes = self._shares[symbol]
        total = _WEIGHT_OF_THE_THEORY * by_chance + sum(sizes) / _MEAN_SIZE
        return math.hypot(share * self.whole, total / (_WEIGHT_OF_THE_THEORY + len(sizes)))
