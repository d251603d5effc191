"""Measure batches of blocks on this machine, while it is quiet."""

import functools
import math
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from llearn.blocks.measure.harness import (
    REASONS,
    TIGHT_CANARY_ITERATIONS,
    WIDE_CANARY_INSTRUCTIONS,
    Exit,
    Harness,
)
from llearn.blocks.measure.program import CannotRunError, RepeatableBlock, TimingProgram
from llearn.blocks.measure.samples import (
    FEWEST_SAMPLES,
    are_enough,
    canary_cycles,
    estimate,
    samples_of,
)
from llearn.blocks.model.catalog import host_cpu
from llearn.blocks.model.correction import Setting
from llearn.blocks.model.cpus import core_of
from llearn.core import Toolchain, UserError
from llearn.core.kernel import Array

TOO_NOISY = "the machine was too busy for a steady measurement"
# A block that traps to the kernel or the hypervisor gives no sample even on a quiet core.
_MOST_TRIES, _MOST_TRIES_IN_VAIN = 60, 10
_SECONDS_TO_FIND_QUIET = 10
_LONG_ENOUGH_CYCLES = 25_000
_PROBES = 100
# A core that is shared all the time gives steady timings too, but at up to 70% of its width.
_LEAST_SHARE_OF_WIDTH, _NARROWEST_ASSUMED, _WIDEST_ASSUMED = 0.78, 2, 6
_WIDTH_SLACK, _LOOP_SLACK = 1.15, 1.08
# A busy host can slow a taken branch to the first of these cycles, with no other thread on the
# core. That only shows in a tight loop, which takes less than the second for each such branch.
_THROTTLED_CYCLES, _TIGHT_CYCLES = 1.55, 2.4
_SLOWEST_LOOP = 4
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
    is_tight: bool = False
    """Whether it has turned out to be a loop that the rate of taken branches may limit."""
    error: str | None = None

    def needs_samples(self) -> bool:
        if self.error or self.tries >= (_MOST_TRIES if self.samples else _MOST_TRIES_IN_VAIN):
            return False
        return not (self.samples and are_enough(np.array(self.samples), self.repeatable.is_loop))

    def record(self, ending: int, sample: Array, was_quiet: bool) -> None:
        """Take in one run of the current program: how it ended, and its short and long cycles.

        A run that other work disturbed does not use up a try.
        """
        short_cycles, long_cycles = sample
        tight_cycles = _TIGHT_CYCLES * self.repeatable.taken_branches * self.program.iterations
        if long_cycles > _LONG_ENOUGH_CYCLES and not self.program.is_shortest:
            self.program, self.samples, self.tries = next(self.programs), [], 0
        elif (
            ending == Exit.DONE
            and not self.is_tight
            and 0 < long_cycles - short_cycles < tight_cycles
        ):
            self.is_tight, self.samples, self.tries = True, [], 0
        elif ending == Exit.DONE:
            is_usable = not np.isnan(sample).any()
            self.tries += is_usable or was_quiet
            if is_usable:
                self.samples.append(sample)
        elif ending in _MEMORY_FAULTS and (another := next(self.programs, None)):
            self.program, self.samples, self.tries = another, [], 0
        else:
            self.error = REASONS.get(ending, f"it ended with status {ending}")

    def measurement(self, block: bytes) -> Measurement:
        is_loop, timed = self.repeatable.is_loop, self.repeatable.timed
        if self.error or len(self.samples) < FEWEST_SAMPLES:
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
    """The instructions that the wide canary runs in a cycle, when it has a core to itself."""
    loop_cycles: float = 1
    """The cycles that an iteration of the tight canary then takes."""
    patience: float = _SECONDS_TO_FIND_QUIET
    """The seconds to wait for a quiet spell before giving up."""

    @classmethod
    def prepare(cls, toolchain: Toolchain, patience: float = _SECONDS_TO_FIND_QUIET) -> Machine:
        """Build the harness, and find the canaries' speed when nothing else shares the core.

        The tight one should take a cycle. If it never does, then the best that it did will serve.
        """
        harness, cpu = Harness.build(toolchain), host_cpu()
        width = min(core_of(cpu, _NARROWEST_ASSUMED).pipeline.issue_width, _WIDEST_ASSUMED)
        limits = np.array(
            [
                WIDE_CANARY_INSTRUCTIONS / (_LEAST_SHARE_OF_WIDTH * width),
                _SLOWEST_LOOP * TIGHT_CANARY_ITERATIONS,
            ]
        )
        start, best = time.monotonic(), None
        while time.monotonic() - start < (patience / 2 if best else patience):
            cycles = canary_cycles(harness.run([_idle_program()] * _PROBES, limits)[1])
            kept = (rounds[(rounds <= limits).all(axis=1)] for rounds in cycles)
            quiet = [np.median(rounds, axis=0) for rounds in kept if len(rounds) > _PROBES // 10]
            if len(quiet) < _PROBES // 4:
                continue
            wide, tight = np.quantile(quiet, 0.25, axis=0).tolist()
            speeds = WIDE_CANARY_INSTRUCTIONS / wide, tight / TIGHT_CANARY_ITERATIONS
            found = cls(cpu, harness, *speeds, patience)
            if found.loop_cycles < _LOOP_SLACK:
                return replace(found, loop_cycles=1)
            best = min(best or found, found, key=lambda machine: machine.loop_cycles)
        if best:
            return best
        raise too_noisy()

    @property
    def issue_width(self) -> int:
        """The core's issue width. The canary stays a little below it, because of its loop."""
        return math.ceil(self.quiet_width - 0.2)

    def notes(self) -> list[str]:
        """What a user should know before trusting this machine's figures."""
        if self.loop_cycles == 1:
            return []
        return [
            f"The shortest loop takes {self.loop_cycles:.2f} cycles here. If it should take 1, "
            "then a busy host slows taken branches, and tight loops are timed as slower."
        ]

    def measure(
        self, blocks: Sequence[bytes], setting: Setting, until: float = math.inf
    ) -> list[Measurement]:
        """Measure blocks. They take turns, so that each one's samples are spread over time.

        Those that are unfinished at the monotonic time `until` count as too noisy.
        """
        trials = [_trial(block, setting) for block in blocks]
        waiting = [trial for trial in trials if isinstance(trial, _Trial)]
        deadline = time.monotonic() + self.patience
        while waiting := [trial for trial in waiting if trial.needs_samples()]:
            if time.monotonic() > until:
                break
            # Tight loops wait for the rarer quiet, once nothing else is left to do.
            if self._sample([trial for trial in waiting if not trial.is_tight] or waiting):
                deadline = time.monotonic() + self.patience
            elif time.monotonic() > deadline:
                break
        return [
            trial.measurement(block) if isinstance(trial, _Trial) else trial
            for trial, block in zip(trials, blocks, strict=True)
        ]

    def _sample(self, trials: list[_Trial]) -> bool:
        """Run each trial once more, and say whether the machine was quiet enough for them."""
        wide = WIDE_CANARY_INSTRUCTIONS / self.quiet_width * _WIDTH_SLACK
        loop_cycles = max(
            self.loop_cycles * _LOOP_SLACK, 0 if trials[0].is_tight else _THROTTLED_CYCLES
        )
        limits = np.array([wide, TIGHT_CANARY_ITERATIONS * loop_cycles])
        programs = [*(trial.program.data for trial in trials), _idle_program()]
        endings, results = self.harness.run(programs, limits)
        *samples, idle = samples_of(results, limits)
        was_quiet = not np.isnan(idle).any()
        for trial, ending, sample in zip(trials, endings[:-1], samples, strict=True):
            trial.record(ending, sample, was_quiet)
        return was_quiet


@functools.cache
def _idle_program() -> bytes:
    """A program of `nop`s, which is run only for what its canary shows."""
    return next(RepeatableBlock(b"\x90", loop=False).programs("distinct")).data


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
