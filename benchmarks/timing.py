"""Time whole processes. The benchmarks beside this file share it."""

import os
import subprocess
import sys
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
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024, status == 0)


def median(costs: Iterable[Cost]) -> Cost:
    ordered = sorted(costs)
    assert all(cost.ok for cost in ordered), "a timed command failed"
    return ordered[len(ordered) // 2]


def cost_of_all(commands: Iterable[Sequence[object]], **options) -> Cost:
    """Run commands on every core."""
    start = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        costs = list(pool.map(lambda command: cost_of(command, **options), commands))
    peak = max(cost.megabytes for cost in costs)
    return Cost(time.perf_counter() - start, peak, all(cost.ok for cost in costs))
