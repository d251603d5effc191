"""Compare a study's shares with perf's on five real programs, and measure what sampling costs.

    python benchmarks/sampling.py SOURCES

SOURCES has lua, zlib, leveldb and zstd under projects/, and brotli under libraries/.

Shares are compared between separate runs of some seconds. A shared host's speed drifts by far more
than sampling costs, so the overhead is taken from many pairs of short runs, next to each other.
"""

import json
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from programs import WORKLOADS, Checkout
from scipy import stats
from timing import run

from llearn.core import find_toolchain
from llearn.core.sampling.recording import KERNEL
from llearn.core.sampling.sampler import sample_command
from llearn.workflows.studies.heat.measured import measured_heat

ROUNDS, PAIRS = 5, 31
REFUSE_PERF_EVENTS = Path(__file__).parents[1] / "tests/core/sampling/programs/refuse.c"
LARGE, SMALL = "/usr/bin/gdb", "/usr/bin/perl"

type Shares = dict[str, float]


class Workload(NamedTuple):
    """Two shell commands for one program."""

    long: str
    short: str


def build_programs(sources: Path, scratch: Path) -> dict[str, Workload]:
    """Build each program, and give the commands that run it."""
    flags = "-O2 -g"
    lua, zlib, leveldb = (
        Checkout(n, sources / "projects", scratch) for n in ("lua", "zlib", "leveldb")
    )
    zstd, brotli = sources / "projects/zstd", sources / "libraries/brotli/c"
    zstd_sources = [*zstd.glob("lib/[cd]*/*.[cS]"), *zstd.glob("programs/*.c")]
    run(
        [
            "gcc",
            *flags.split(),
            "-DZSTD_MULTITHREAD",
            "-pthread",
            *zstd_sources,
            "-o",
            scratch / "zstd",
        ]
    )
    gcc = ["gcc", *flags.split(), f"-I{brotli}/include"]
    run(
        [
            *gcc,
            "-fPIC",
            "-shared",
            *brotli.glob("[cde]*/*.c"),
            "-lm",
            "-o",
            scratch / "libbrotli.so",
        ]
    )
    run([*gcc, brotli / "tools/brotli.c", scratch / "libbrotli.so", "-o", scratch / "brotli"])
    minigzip = zlib.build(["clang-22"], ["clang-22"], flags)
    database = leveldb.build(["clang++-22"], ["clang++-22"], flags)
    lua_run = f"{lua.build(['gcc'], ['gcc'], flags)} {WORKLOADS}/text.lua"
    zlib_run = f"{minigzip} -c -9 {{}} | {minigzip} -d"
    leveldb_run = f"rm -rf {scratch}/db; {database} {scratch}/db {{}} 2"
    zstd_run, brotli_run = f"{scratch}/zstd -T2 -B512K -c", f"{scratch}/brotli -c"
    return {
        "Lua, by GCC": Workload(f"{lua_run} 300", f"{lua_run} 55"),
        "zlib, by clang, in a pipeline": Workload(
            zlib_run.format(f"{LARGE} {LARGE}"), zlib_run.format(SMALL)
        ),
        "leveldb, by clang": Workload(leveldb_run.format(300000), leveldb_run.format(80000)),
        "zstd, by GCC, in two threads": Workload(
            f"{zstd_run} -19 {LARGE} {LARGE}", f"{zstd_run} -19 {SMALL}"
        ),
        "Brotli, by GCC, as a shared library": Workload(
            f"{brotli_run} -q 10 {SMALL}", f"{brotli_run} -q 9 {SMALL}"
        ),
    }


def perfs_shares(command: str, data: Path) -> Shares:
    """perf's shares by symbol, with the kernel's functions as one."""
    record = ["perf", "record", "-q", "--no-buildid-cache", "-e", "cpu-clock", "-o", data]
    run([*record, "sh", "-c", f"({command}) >/dev/null"])
    report = run(["perf", "report", "-i", data, "--stdio", "-n", "--no-demangle", "--sort=symbol"])
    counts: Counter[str] = Counter()
    for count, mode, symbol in re.findall(r"% +(\d+) +\[(.)\] (\S+)", report.stdout.decode()):
        counts[KERNEL if mode == "k" else symbol] += int(count)
    return {symbol: count / counts.total() for symbol, count in counts.items()}


def llearns_shares(command: str) -> Shares:
    """The shares that a study would write."""
    shares: Counter[str] = Counter()
    toolchain = find_toolchain()
    for function in measured_heat(sample_command(command, toolchain), toolchain).functions:
        shares[function.symbol] += function.share
    return shares


def overheads(command: str) -> list[float]:
    """For each pair of runs, how much longer the sampled one took."""
    toolchain = find_toolchain()

    def alone() -> float:
        start = time.perf_counter()
        run(["sh", "-c", f"({command}) >/dev/null"])
        return time.perf_counter() - start

    def sampled() -> float:
        return sample_command(command, toolchain).seconds

    ratios = []
    for number in range(PAIRS):
        seconds = {way: way() for way in ((alone, sampled) if number % 2 else (sampled, alone))}
        ratios.append(seconds[sampled] / seconds[alone] - 1)
    return ratios


JOBS = {job.__name__: job for job in (llearns_shares, overheads)}


def in_own_process(launcher: list[Path], job: str, command: str):
    """A process cannot lift a filter on its system calls, so each job starts afresh."""
    return json.loads(run([*launcher, sys.executable, __file__, job, command]).stdout)


def differences(perfs: list[Shares], others: list[Shares]) -> str:
    """For each round, take the largest difference among perf's top ten functions."""
    worst = [
        max(100 * abs(share - other.get(name, 0)) for name, share in Counter(perf).most_common(10))
        for perf, other in zip(perfs, others, strict=True)
    ]
    return f"differs by {statistics.median(worst):.1f} points, and at worst by {max(worst):.1f}"


def compare(workload: Workload, methods: dict[str, list[Path]], scratch: Path) -> None:
    perfs, ours = [], {method: [] for method in methods}
    for _ in range(ROUNDS):
        perfs.append(perfs_shares(workload.long, scratch / "perf.data"))
        for method, launcher in methods.items():
            ours[method].append(in_own_process(launcher, "llearns_shares", workload.long))
    print(f"    {'perf itself':12} {differences(perfs, perfs[1:] + perfs[:1])}")
    for method, launcher in methods.items():
        costs = in_own_process(launcher, "overheads", workload.short)
        low, high = stats.quantile_test(costs).confidence_interval()
        overhead = f"{statistics.median(costs):+.1%} ({low:+.1%} to {high:+.1%})"
        print(f"    {method:12} {differences(perfs, ours[method])}; costs {overhead}", flush=True)


def main(sources: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        run(["gcc", REFUSE_PERF_EVENTS, "-o", scratch / "refuse"])
        for name, workload in build_programs(sources.resolve(), scratch).items():
            print(name, flush=True)
            compare(workload, {"perf events": [], "ptrace": [scratch / "refuse"]}, scratch)


if __name__ == "__main__":
    if sys.argv[1] in JOBS:
        print(json.dumps(JOBS[sys.argv[1]](sys.argv[2])))
    else:
        main(Path(sys.argv[1]))
