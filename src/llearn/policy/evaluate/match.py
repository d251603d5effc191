"""Race some builds against the plain program again and again, and sum up the runs."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from llearn.policy.evaluate.gain import Gain, gain_of
from llearn.policy.evaluate.lane import Lane, Timing

FEWEST_PAIRS, _PAIRS_TO_STOP_EARLY, _MOST_PAIRS = 5, 12, 60
_PRECISE_WIDTH, _PRECISE_SHARE_OF_A_GAIN = 0.005, 0.15
# Runs are not quite independent, so a gain has to pass a stricter test than its interval's.
_CONFIDENCE_OF_A_CLAIM = 0.99
# Two files with the same code can differ by nearly so much.
LEAST_GAIN = 0.005


@dataclass(frozen=True)
class CommandGain:
    """What a build gains on one command."""

    command: str
    gain: Gain
    is_processor_time: bool
    is_held_out: bool = False

    @property
    def label(self) -> str:
        clock = "CPU time" if self.is_processor_time else "wall time"
        return f"{self.command} ({'held out, ' if self.is_held_out else ''}{clock})"


@dataclass(frozen=True)
class Match:
    """Some builds' runs against the plain program's."""

    lane: Lane
    heats: list[list[Timing]]
    """In each, the plain program comes first."""

    @classmethod
    def run(
        cls, lane: Lane, programs: Sequence[bytes], seconds: float, fewest: int = FEWEST_PAIRS
    ) -> Match:
        """Race the plain program and the others, for about so long."""
        heats: list[list[Timing]] = []
        start = time.monotonic()
        while len(heats) < _MOST_PAIRS:
            heats.append(lane.race(programs))
            if all(timing.fault for timing in heats[-1][1:]):
                break
            if len(heats) >= _PAIRS_TO_STOP_EARLY and cls(lane, heats).is_precise:
                break
            next_end = (time.monotonic() - start) * (len(heats) + 1) / len(heats)
            if len(heats) >= fewest and next_end > seconds:
                break
        return cls(lane, heats)

    @property
    def is_precise(self) -> bool:
        """Whether the intervals are so narrow that more runs would tell a user nothing."""
        gains = (self.gain(n) for n in range(1, len(self.heats[0])) if not self.fault(n))
        return all(
            g.high - g.low < _PRECISE_WIDTH + _PRECISE_SHARE_OF_A_GAIN * abs(g.speedup)
            for g in gains
        )

    def fault(self, build: int) -> str | None:
        """What went wrong in any run of a build, or of the plain program."""
        return next(
            (t.fault for heat in self.heats for t in (heat[build], heat[0]) if t.fault), None
        )

    def gain(self, build: int, confidence: float = 0.95) -> Gain:
        """A build's gain, with the geometric mean over the commands for a time."""
        mean = statistics.geometric_mean
        pairs = [(mean(heat[0].seconds), mean(heat[build].seconds)) for heat in self.heats]
        return gain_of(pairs, confidence)

    def is_faster(self, build: int) -> bool:
        return (
            self.gain(build, _CONFIDENCE_OF_A_CLAIM).low > 0
            and self.gain(build).speedup > LEAST_GAIN
        )

    def by_command(self, build: int, *, is_held_out: bool) -> list[CommandGain]:
        found = []
        for number, workload in enumerate(self.lane.workloads):
            gain = gain_of([(h[0].seconds[number], h[build].seconds[number]) for h in self.heats])
            found.append(
                CommandGain(workload.command, gain, self.lane.shares_a_cpu[number], is_held_out)
            )
        return found
