"""Add up the weight of each distinct stack, and note which threads the samples came from."""

from collections import Counter, defaultdict

import numpy as np

from llearn.core.sampling.perf_file import Integers
from llearn.core.sampling.samples import Samples

_MOST_REGISTER_SAMPLES = 200_000
_LEAST_PART_OF_THE_BUSIEST = 0.02


class Tally:
    """The totals of the samples added so far."""

    def __init__(self) -> None:
        self.weights: dict[tuple[int, ...], float] = defaultdict(float)
        """The sum of the periods of each stack, which is given by the numbers of its frames."""
        self.samples = 0
        self.idle_samples = 0
        self.threads: Counter[int] = Counter()
        self.processes: Counter[int] = Counter()
        """The samples of each."""
        self._registers: list[Integers] = []
        self._times: list[int] = []

    @property
    def seconds(self) -> float | None:
        """The time from the first sample to the last, if they have times."""
        return (max(self._times) - min(self._times)) / 1e9 if self._times else None

    def add(self, samples: Samples, stacks: Integers) -> None:
        """Count some samples. `stacks` has a column of frame numbers for each."""
        is_idle = samples.in_kernel & (samples.tid == 0)
        kept = np.flatnonzero(~is_idle & (samples.period > 0))
        self.samples += len(kept)
        self.idle_samples += int(is_idle.sum())
        self.threads.update(samples.tid[kept].tolist())
        self.processes.update(samples.pid[kept].tolist())
        if samples.time is not None:
            self._times += [int(samples.time.min()), int(samples.time.max())]
        has_room = sum(map(len, self._registers)) < _MOST_REGISTER_SAMPLES
        if has_room and samples.stacks and samples.stacks.general is not None:
            table = np.vstack([stacks[1], samples.tid, samples.stacks.general]).T
            self._registers.append(table[~samples.in_kernel & (samples.stacks.ip == samples.ip)])
        _, firsts, groups = np.unique(_hash(stacks)[kept], return_index=True, return_inverse=True)
        weights = np.bincount(groups, samples.period[kept])
        for stack, weight in zip(stacks.T[kept[firsts]].tolist(), weights.tolist(), strict=True):
            self.weights[tuple(stack)] += weight

    def registers(self) -> dict[int, Integers]:
        """By the number of an innermost frame, its samples' threads and general registers."""
        if not self._registers:
            return {}
        table = np.concatenate(self._registers)
        table = table[table[:, 0].argsort(kind="stable")]
        frames, starts = np.unique(table[:, 0], return_index=True)
        return dict(zip(frames.tolist(), np.split(table[:, 1:], starts[1:]), strict=False))


def count_busy(samples: Counter[int]) -> int:
    """How many threads or processes did some of the work, as a shell that starts it does not."""
    least = _LEAST_PART_OF_THE_BUSIEST * max(samples.values(), default=0)
    return sum(count >= least for count in samples.values())


def _hash(stacks: Integers) -> Integers:
    """Reduce each column to 64 bits, which sort many times faster than whole columns do."""
    factors = np.random.default_rng(0).integers(1 << 63, size=len(stacks))
    hashes: Integers = (stacks * factors[:, None]).sum(axis=0)
    return hashes
