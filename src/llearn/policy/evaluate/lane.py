"""Time builds of one program against each other, while llearn does nothing else.

The speed of a shared machine drifts by tens of percent from one run to the next. So where it is
safe, the builds run together on one CPU, and the kernel gives them turns of a few milliseconds. The
drift then falls on all alike, and their processor times compare to within a percent.

That takes a command which computes on one thread, and which still works when it may write no file
and open no socket. Other commands run one after another, and are timed by the wall clock.
"""

import functools
import math
import os
import random
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from llearn.core.process.confine import Access, landlock_version
from llearn.core.sampling.sampler import Usage, Watch, watch_command
from llearn.policy.evaluate.workload import Run, Workload, place

_SHORTEST_PERIOD_NS, _SAMPLES_OF_A_RUN, _SECONDS_OF_A_PROFILE = 99_991, 4001, 0.4
_MOST_TOGETHER, _MOST_IN_TURN = 5, 3
# The programs that run together share the last cache, and the memory.
_BYTES_TOGETHER = 48 << 20
_LARGEST_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 8
_LEAST_BUSY, _MOST_BUSY = 0.9, 1.1
_SECONDS_OF_GRACE = 2


@dataclass
class Timing:
    """One build's runs of all the lane's commands."""

    seconds: list[float] = field(default_factory=list)
    """For each command."""
    cost: float = 0
    """The mean over the commands of its time, as a multiple of the plain program's first times."""
    parts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """How much of the cost is in each of the program's own functions, by symbol."""
    spots: dict[tuple[str, int], float] = field(default_factory=lambda: defaultdict(float))
    """The same for each instruction, by its function and its offset there."""
    samples: int = 0
    fault: str | None = None
    """What went wrong, in which case the rest is incomplete."""

    def share_of(self, symbol: str) -> float:
        return self.parts.get(symbol, 0) / self.cost


class Lane:
    """Some workloads, and the best way to time each."""

    def __init__(
        self, workloads: Sequence[Workload], plain: bytes, folder: Path, slowdown: float = 4
    ) -> None:
        """A run counts as hung once it takes `slowdown` times as long as the plain program's."""
        self._slowdown = slowdown
        self.workloads, self.folder = list(workloads), folder
        self._random = random.Random(0)
        self.shares_a_cpu = [self._can_share_a_cpu(each, plain) for each in workloads]
        """For each command, whether its seconds are processor time, and not the wall clock's."""
        probe = watch_command("", workloads[0].sampler, folder, Watch(has_stacks=False))
        self.has_samples = bool(probe.usage and probe.usage.method)
        """Whether a race can say how long each function takes, which needs perf events."""

    @property
    def width(self) -> int:
        """How many builds are best compared at once."""
        if not any(self.shares_a_cpu):
            return _MOST_IN_TURN
        largest = max(usage.peak_bytes for each in self.workloads for usage in each.usages)
        return min(max(_BYTES_TOGETHER // largest, 2), _MOST_TOGETHER)

    @property
    def seconds(self) -> float:
        """How long one build's runs take."""
        return sum(workload.seconds for workload in self.workloads)

    def race(self, programs: Sequence[bytes], *, samples: bool = False) -> list[Timing]:
        """Time some builds and, with `samples`, each of their functions."""
        timings = [Timing() for _ in programs]
        for workload, together in zip(self.workloads, self.shares_a_cpu, strict=True):
            # Neither the first place nor the last is to fall to the same build each time.
            order = [number for number, timing in enumerate(timings) if not timing.fault]
            self._random.shuffle(order)
            runs = self._run(workload, [programs[n] for n in order], together, samples)
            for number, run in zip(order, runs, strict=True):
                self._add(timings[number], workload, run, together)
        return timings

    def profile(self, program: bytes) -> Timing:
        """Sample a build for long enough to tell where its time goes. The cost is made 1."""
        timing = Timing()
        for _ in range(math.ceil(_SECONDS_OF_A_PROFILE / self.seconds)):
            for workload in self.workloads:
                seconds = self._slowdown * workload.seconds + _SECONDS_OF_GRACE
                # Only with stacks does the sampler fall back on ptrace.
                watch = Watch(_period_ns(workload), not self.has_samples, seconds=seconds)
                self._add(
                    timing,
                    workload,
                    workload.run(program, self.folder / "0", watch),
                    together=False,
                )
        parts = {symbol: part / timing.cost for symbol, part in timing.parts.items()}
        spots = {spot: part / timing.cost for spot, part in timing.spots.items()}
        return Timing(cost=1, parts=parts, spots=spots, samples=timing.samples)

    def _add(self, timing: Timing, workload: Workload, run: Run, together: bool) -> None:
        timing.fault = workload.fault_of(run)
        if timing.fault or not (usage := run.watched.usage):
            return
        timing.seconds.append(_busy_seconds(usage) if together else usage.seconds)
        cost = timing.seconds[-1] / workload.seconds / len(self.workloads)
        timing.cost += cost
        if usage.method:
            recording = run.watched.recording()
            timing.samples += recording.samples
            image = recording.images.get(str(run.program))
            busy = min(_busy_seconds(usage) / timing.seconds[-1], 1)
            for (frame, *_), share in recording.stacks.items():
                if image and frame.image == str(run.program):
                    function = image.function_at(frame.address)
                    timing.parts[function.symbol] += share * busy * cost
                    timing.spots[function.symbol, frame.address - function.start] += (
                        share * busy * cost
                    )

    def _run(
        self, workload: Workload, programs: Sequence[bytes], together: bool, samples: bool
    ) -> list[Run]:
        folders = [self.folder / f"{number:x}" for number in range(len(programs))]
        seconds = self._slowdown * workload.seconds * (len(programs) if together else 1)
        watch = functools.partial(
            Watch,
            _period_ns(workload) if samples else 0,
            False,
            seconds=seconds + _SECONDS_OF_GRACE,
        )
        if not together:
            return [workload.run(*each, watch()) for each in zip(programs, folders, strict=True)]
        cpu = self._random.choice(sorted(os.sched_getaffinity(0)))
        # A child of another thread would inherit a program's open file, which then cannot be run.
        paths = list(map(place, programs, folders, strict=True))

        def run(path: Path) -> Run:
            access = Access(execute=(Path("/"),), write=(path.parent,))
            return workload.run_placed(path, watch(cpu=cpu, access=access))

        with ThreadPoolExecutor(_MOST_TOGETHER) as threads:
            return list(threads.map(run, paths))

    def _can_share_a_cpu(self, workload: Workload, plain: bytes) -> bool:
        busy = max(_busy_seconds(usage) / usage.seconds for usage in workload.usages)
        is_small = all(usage.peak_bytes < _LARGEST_BYTES for usage in workload.usages)
        if workload.files or not (_LEAST_BUSY < busy < _MOST_BUSY and is_small):
            return False
        if not (landlock_version() and workload.is_repeatable):
            return False
        [run] = self._run(workload, [plain], together=True, samples=False)
        usage = run.watched.usage
        # A program that cannot write a file might leave out the work that fills it.
        does_the_work = usage is not None and _busy_seconds(usage) > workload.seconds * 0.6
        return does_the_work and not workload.fault_of(run)


def _period_ns(workload: Workload) -> int:
    return max(round(1e9 * workload.seconds / _SAMPLES_OF_A_RUN), _SHORTEST_PERIOD_NS)


def _busy_seconds(usage: Usage) -> float:
    return usage.user_seconds + usage.kernel_seconds
