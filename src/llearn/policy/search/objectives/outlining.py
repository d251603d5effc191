"""Estimate what the machine outliner will save on a function, without running it.

The outliner weighs all functions together, so in a trial that changes many, it could not be told
which change helped. Here each function is weighed against the others as they were earlier.
"""

import functools
from collections import Counter
from collections.abc import Mapping

from llearn.policy.plugin.report import OutlinableCode

type _Sequence = tuple[int, ...]

_LENGTHS, _RETURN_BYTES = (2, 3, 4, 5, 6, 8, 11, 15, 21), 3
# Repeats overlap, so the outliner cannot take all of them.
_SHARE_REALISED = 0.7


class OutliningEstimate:
    """The sequences of instructions in one module, and how often each occurs."""

    def __init__(self, functions: Mapping[str, OutlinableCode]) -> None:
        self._own = {name: _count_sequences(code) for name, code in functions.items()}
        self._all: Counter[_Sequence] = Counter()
        for counts in self._own.values():
            self._all.update(counts)

    def bytes_saved(self, code: OutlinableCode) -> int:
        """How much more the outliner saves in the module with this function than without it."""
        earlier, savings = self._own.get(code.function, Counter()), {}
        for sequence, count in _count_sequences(code).items():
            others = self._all[sequence] - earlier[sequence]
            if others + count > 1:
                size = sum(map(OutlinableCode.bytes_of, sequence))
                with_it, without = (
                    max(0, copies * (size - code.call_bytes) - size - _RETURN_BYTES)
                    for copies in (others + count, others)
                )
                savings[sequence] = (with_it - without) / count
        return round(_SHARE_REALISED * sum(_best_cover(run, savings) for run in code.runs))


def _count_sequences(code: OutlinableCode) -> Counter[_Sequence]:
    return Counter(
        run[start:end] for run in code.runs for end in range(len(run) + 1) for start in _starts(end)
    )


@functools.cache
def _starts(end: int) -> list[int]:
    return [end - length for length in _LENGTHS if length <= end]


def _best_cover(run: _Sequence, savings: Mapping[_Sequence, float]) -> float:
    """The most that sequences which do not overlap can save in a run of instructions."""
    best = [0.0]
    for end in range(1, len(run) + 1):
        endings = (best[start] + savings.get(run[start:end], 0) for start in _starts(end))
        best.append(max(best[-1], max(endings, default=0)))
    return best[-1]
