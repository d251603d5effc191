"""Measure batches of blocks on this machine, while it is quiet."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from llearn.blocks.measure.harness import REASONS, Exit, Harness
from llearn.blocks.measure.program import CannotRunError, RepeatableBlock, TimingProgram
from llearn.blocks.measure.samples import are_enough, canary_widths, estimate, samples_of
from llearn.blocks.model.file import Setting, host_cpu, unfitted_model
from llearn.core import Toolchain, UserError
from llearn.core.kernel import Array

TOO_NOISY = "the machine was too busy for a steady measurement"
_FEWEST_SAMPLES, _MOST_TRIES = 5, 60
_SECONDS_TO_FIND_QUIET = 10
_LONG_ENOUGH_CYCLES = 25_000
_PROBES = 200
# A core that is shared all the time gives steady timings too, but at about half of its width.
_LEAST_SHARE_OF_WIDTH, _WIDEST_ASSUMED = 0.7, 6
_MEMORY_FAULTS = (Exit.TOO_MANY_PAGES, Exit.BAD_ADDRESS, Exit.PROTECTED)


@dataclass(frozen=True)
class Measurement:
    """One block's measured cycles for an iteration, or why there are none."""

    loop: bool
    cycles: float | None = None
    spread: float | None = None
    samples: int = 0
    timed_hex: str | None = None
    """The bytes that were timed, if they differ from the block's because its last jump changed."""
    error: str | None = None


@dataclass
class _Trial:
    """The measurement of one block while it is in progress."""

    repeatable: RepeatableBlock
    programs: Iterator[TimingProgram]
    """The programs to fall back on, if the current one is too slow or faults."""
    program: TimingProgram
    samples: list[Array] = field(default_factory=list)
    tries: int = 0
    error: str | None = None

    def needs_samples(self) -> bool:
        if self.error or self.tries == _MOST_TRIES:
            return False
        return not (self.samples and are_enough(np.array(self.samples), self.repeatable.is_loop))

    def record(self, ending: int, sample: Array) -> None:
        """Take in one run of the current program: how it ended, and its short and long cycles."""
        _, long_cycles = sample
        if long_cycles > _LONG_ENOUGH_CYCLES and not self.program.is_shortest:
            self.program, self.samples = next(self.programs), []
        elif ending == Exit.DONE:
            self.tries += 1
            if not np.isnan(sample).any():
                self.samples.append(sample)
        elif ending in _MEMORY_FAULTS and (another := next(self.programs, None)):
            self.program, self.samples = another, []
        else:
            self.error = REASONS.get(ending, f"it ended with status {ending}")

    def measurement(self, block: bytes) -> Measurement:
        is_loop, timed = self.repeatable.is_loop, self.repeatable.timed
        if self.error or len(self.samples) < _FEWEST_SAMPLES:
            return Measurement(is_loop, error=self.error or TOO_NOISY)
        cycles, spread, count = estimate(np.array(self.samples), self.program.iterations, is_loop)
        if cycles <= 0:
            return Measurement(is_loop, error="its time does not grow as it is repeated")
        return Measurement(is_loop, cycles, spread, count, timed.hex() if timed != block else None)


@dataclass(frozen=True)
class Machine:
    """This machine, ready to measure."""

    cpu: str
    """LLVM's name for the CPU."""
    harness: Harness
    quiet_width: float
    """The instructions that the canary runs in a cycle, when it has a core to itself."""

    @classmethod
    def prepare(cls, toolchain: Toolchain) -> Machine:
        """Build the harness, and find the canary's speed when nothing else shares the core."""
        harness = Harness.build(toolchain)
        width = min(unfitted_model(host_cpu(), toolchain).pipeline.issue_width, _WIDEST_ASSUMED)
        probe = next(RepeatableBlock(b"\x90", loop=False).programs("distinct")).data
        deadline = time.monotonic() + _SECONDS_TO_FIND_QUIET
        while time.monotonic() < deadline:
            widths = canary_widths(harness.run([probe] * _PROBES)[1])
            quiet = np.quantile(np.nanmedian(widths, axis=1), 0.75)
            if _LEAST_SHARE_OF_WIDTH * width <= quiet < np.inf:
                return cls(host_cpu(), harness, float(quiet))
        raise too_noisy()

    @property
    def issue_width(self) -> int:
        """The core's issue width. The canary stays a little below it, because of its loop."""
        return math.ceil(self.quiet_width - 0.2)

    def measure(self, blocks: Sequence[bytes], setting: Setting) -> list[Measurement]:
        """Measure blocks. They take turns, so that each one's samples are spread over time."""
        trials = [_trial(block, setting) for block in blocks]
        waiting = [trial for trial in trials if isinstance(trial, _Trial)]
        while waiting := [trial for trial in waiting if trial.needs_samples()]:
            endings, results = self.harness.run([trial.program.data for trial in waiting])
            samples = samples_of(results, self.quiet_width)
            for trial, ending, sample in zip(waiting, endings, samples, strict=True):
                trial.record(ending, sample)
        return [
            trial.measurement(block) if isinstance(trial, _Trial) else trial
            for trial, block in zip(trials, blocks, strict=True)
        ]


def too_noisy() -> UserError:
    """The error for a machine on which no figure could be trusted."""
    return UserError(
        "This machine is too noisy to measure on: other work keeps sharing its cores.",
        "Stop that work, or try later or elsewhere. What was measured so far is kept.",
    )


def separate_cores() -> int:
    """How many blocks can run at once without two sharing a core."""
    system = Path("/sys/devices/system/cpu")
    lists = [system / f"cpu{n}/topology/thread_siblings_list" for n in os.sched_getaffinity(0)]
    return len({path.read_text() if path.exists() else path for path in lists})


def _trial(block: bytes, setting: Setting) -> _Trial | Measurement:
    try:
        repeatable = RepeatableBlock(block, setting.loop)
    except CannotRunError as error:
        return Measurement(setting.loop, error=str(error))
    programs = repeatable.programs(setting.memory)
    return _Trial(repeatable, programs, next(programs))
