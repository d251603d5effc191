"""Time whole processes. The benchmarks beside this file share it."""

import os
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


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float
    """The peak memory of the largest process."""
    ok: bool


def cost_of(command: Sequence[object], **options) -> Cost:
    """GNU time stands between, since a child of ours would start with our own peak memory."""
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["/usr/bin/time", "--format=%M", f"--output={report.name}", *map(str, command)]
        start = time.perf_counter()
        done = subprocess.run(
            timed, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
        )
        seconds = time.perf_counter() - start
        return Cost(seconds, int(report.read().split()[-1]) / 1024, done.returncode == 0)


def median(costs: Iterable[Cost]) -> Cost:
    ordered = sorted(costs)
    assert all(cost.ok for cost in ordered), "a timed command failed"
    return ordered[len(ordered) // 2]


def seconds_for_all(commands: Iterable[Sequence[object]], **options) -> float:
    """Run commands on every core."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda command: subprocess.run(command, **quiet, **options), commands))
    return time.perf_counter() - start
