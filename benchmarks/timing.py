"""Run and time whole processes, for the benchmarks beside this file.

A command that fails is often quick, and would pass for a fast one. So a failure ends the benchmark
with the command's own message, and no figure is printed for it.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

LLEARN = Path(sys.executable).with_name("llearn")
CORES = len(os.sched_getaffinity(0))

type Command = Sequence[object]


@dataclass(frozen=True, order=True)
class Cost:
    """What one command took."""

    seconds: float
    megabytes: float
    """The peak memory of its largest process."""


def run(command: Command, *, check: bool = True, **options) -> subprocess.CompletedProcess[bytes]:
    """Run a command with `subprocess.run`'s options, and end the benchmark if it fails."""
    words = [str(word) for word in command]
    options.setdefault("stdout", subprocess.PIPE)
    finished = subprocess.run(words, stderr=subprocess.PIPE, **options)
    if check and finished.returncode != 0:
        message = finished.stderr.decode(errors="replace")[-2000:]
        sys.exit(f"{shlex.join(words)} ended with status {finished.returncode}:\n{message}")
    return finished


def cost_of(command: Command, **options) -> Cost:
    """Time one command, which has to succeed."""
    with tempfile.NamedTemporaryFile("r") as report:
        # A child of this process would start with this process's peak memory, so GNU time
        # starts the command.
        timed = ["/usr/bin/time", "--format=%M", f"--output={report.name}", *command]
        start = time.perf_counter()
        run(timed, stdout=subprocess.DEVNULL, **options)
        seconds = time.perf_counter() - start
        kilobytes = int(report.read())
    return Cost(seconds, kilobytes / 1024)


def median_cost(command: Command, runs: int) -> Cost:
    """Time a command several times, and give the run of median length."""
    return median(cost_of(command) for _ in range(runs))


def median(costs: Iterable[Cost]) -> Cost:
    """The run of median length."""
    ordered = sorted(costs)
    return ordered[len(ordered) // 2]


def run_all(commands: Iterable[Command], *, check: bool = True, **options) -> float:
    """Run commands on every core, and give the seconds that they took together.

    Pass `check=False` only where the failures are what the benchmark counts.
    """

    def run_one(command: Command) -> None:
        run(command, check=check, stdout=subprocess.DEVNULL, **options)

    start = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(run_one, commands))
    return time.perf_counter() - start
