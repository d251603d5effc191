"""Estimate how much two runs of the same code differ, in all and in each function."""

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Iterable

from llearn.policy.evaluate.lane import Timing

_REMEMBERED, _RUNS_OF_A_BASELINE, _RUNS_OF_A_TRIAL = 30, 24, 4
_LEAST_NOISE, _USUAL_NOISE = 0.002, 0.01
# The mean of a normal distribution's sizes is this much of its deviation.
_MEAN_SIZE = math.sqrt(2 / math.pi)
_WEIGHT_OF_THE_THEORY = 2
_OUTLIER = 3


class Noise:
    """Deviations of a gain that one run shows, as shares of the program's time."""

    def __init__(self) -> None:
        self._whole = deque[float](maxlen=_REMEMBERED)
        self._shares = defaultdict[str, deque[float]](lambda: deque(maxlen=_REMEMBERED))
        self._program = b""
        self._runs = deque[Timing](maxlen=_RUNS_OF_A_BASELINE)

    def __len__(self) -> int:
        return len(self._whole)

    def add(self, difference: float) -> None:
        """Note a difference in the whole time that no change of code explains."""
        self._whole.append(abs(difference))

    def add_baseline(self, program: bytes, run: Timing, symbols: Iterable[str]) -> None:
        """Note some functions' shares in a run of the program that trials are compared with."""
        if not run.samples:
            return
        if program != self._program:
            self._program = program
            self._runs.clear()
        for symbol in symbols if self._runs else ():
            last = self._runs[-1]
            self._shares[symbol].append(abs(last.share_of(symbol) - run.share_of(symbol)))
        self._runs.append(run)

    def baseline_share(self, symbol: str) -> float:
        """A function's share over the baseline's last runs, which has less noise than one has."""
        return statistics.fmean([run.share_of(symbol) for run in self._runs] or [0])

    @property
    def whole(self) -> float:
        sizes = (_USUAL_NOISE, *(size / _MEAN_SIZE for size in self._whole))
        largest = _OUTLIER * statistics.median(sizes)
        return max(statistics.fmean(min(size, largest) for size in sizes), _LEAST_NOISE)

    def of_function(self, symbol: str, share: float, samples: int) -> float:
        """Samples of a function that runs for long stretches vary far less than chance would."""
        by_chance = math.sqrt(2 * share * (1 - share) / max(samples, 1))
        sizes = self._shares[symbol]
        total = _WEIGHT_OF_THE_THEORY * by_chance + sum(sizes) / _MEAN_SIZE
        of_two_runs = total / (_WEIGHT_OF_THE_THEORY + len(sizes))
        # The baseline's error counts for more, since the runs of one trial have it in common.
        of_baseline = _RUNS_OF_A_TRIAL / max(len(self._runs), _RUNS_OF_A_TRIAL)
        return math.hypot(share * self.whole, of_two_runs * math.sqrt((1 + of_baseline) / 2))
