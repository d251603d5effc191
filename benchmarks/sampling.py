"""Compare a study's shares with perf's on five real programs, and measure what sampling costs.

    python benchmarks/sampling.py SOURCES

SOURCES has lua, zlib, leveldb and zstd under projects/, and brotli under libraries/. Each round
runs a program four times in a random order: alone, under perf, and under llearn's two methods.
"""

import json
import random
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from programs import WORKLOADS, Checkout
from timing import run

from llearn.core import find_toolchain
from llearn.core.sampling.recording import KERNEL
from llearn.core.sampling.sampler import sample_command
from llearn.workflows.studies.heat.measured import measured_heat

ROUNDS = 11
REFUSE_PERF_EVENTS = Path(__file__).parents[1] / "tests/core/sampling/programs/refuse.c"
INPUT = "/usr/bin/gdb"


class Sampled(NamedTuple):
    """One run."""

    seconds: float
    shares: dict[str, float]


def build_programs(sources: Path, scratch: Path) -> dict[str, str]:
    """Build each program, and give the command that runs it."""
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
    return {
        "Lua, GCC": f"{lua.build(['gcc'], ['gcc'], flags)} {WORKLOADS}/text.lua 120",
        "zlib, clang, a pipeline": f"{minigzip} -c -9 {INPUT} | {minigzip} -d",
        "leveldb, clang": f"rm -rf {scratch}/db; {database} {scratch}/db 200000 2",
        "zstd, GCC, two threads": f"{scratch}/zstd -T2 -17 -B1M -c {INPUT}",
        "Brotli, GCC, a shared library": f"{scratch}/brotli -q 9 -c {INPUT}",
    }


def alone(command: str) -> Sampled:
    start = time.perf_counter()
    run(["sh", "-c", f"({command}) >/dev/null"])
    return Sampled(time.perf_counter() - start, {})


def under_perf(command: str, data: Path) -> Sampled:
    """perf's shares by symbol, with the kernel's functions as one."""
    record = ["perf", "record", "-q", "--no-buildid-cache", "-e", "cpu-clock", "-o", data]
    run([*record, "sh", "-c", f"({command}) >/dev/null"])
    report = run(["perf", "report", "-i", data, "--stdio", "-n", "--no-demangle", "--sort=symbol"])
    counts: Counter[str] = Counter()
    for count, mode, symbol in re.findall(r"% +(\d+) +\[(.)\] (\S+)", report.stdout.decode()):
        counts[KERNEL if mode == "k" else symbol] += int(count)
    return Sampled(0, {symbol: count / counts.total() for symbol, count in counts.items()})


def under_llearn(command: str, *launcher: Path) -> Sampled:
    """The shares that a study would write. This needs a process of its own for the launcher."""
    return Sampled(
        *json.loads(run([*launcher, sys.executable, __file__, "--sample", command]).stdout)
    )


def print_sample(command: str) -> None:
    recording = sample_command(command, find_toolchain())
    shares: Counter[str] = Counter()
    for function in measured_heat(recording).functions:
        shares[function.symbol] += function.share
    print(json.dumps(Sampled(recording.seconds, shares)))


def worst_difference(perfs: Sampled, other: Sampled) -> float:
    """The largest difference, in points, among perf's top ten functions."""
    top_ten = Counter(perfs.shares).most_common(10)
    return max(100 * abs(share - other.shares.get(symbol, 0)) for symbol, share in top_ten)


def compare(name: str, ways: dict[str, Callable[[], Sampled]]) -> None:
    runs: dict[str, list[Sampled]] = {way: [] for way in ways}
    for number in range(ROUNDS):
        for way in random.Random(number).sample(list(ways), len(ways)):
            runs[way].append(ways[way]())
    plain = [each.seconds for each in runs.pop("alone")]
    perfs = runs["perf"]
    runs["perf"] = perfs[1:] + perfs[:1]  # How well perf agrees with itself.
    print(f"{name}: {statistics.median(plain):.1f} s, from {min(plain):.1f} to {max(plain):.1f}")
    for way, sampled in runs.items():
        worst = [worst_difference(*pair) for pair in zip(perfs, sampled, strict=True)]
        line = f"    {way:12} differs by {statistics.median(worst):.1f} points"
        line += f", at worst {max(worst):.1f}"
        if way != "perf":
            ratios = [each.seconds / seconds for each, seconds in zip(sampled, plain, strict=True)]
            low, median, high = (ratio - 1 for ratio in statistics.quantiles(ratios))
            line += f"; overhead {median:+.1%}, with quartiles {low:+.1%} and {high:+.1%}"
        print(line, flush=True)


def main(sources: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        run(["gcc", REFUSE_PERF_EVENTS, "-o", scratch / "refuse"])
        for name, command in build_programs(sources.resolve(), scratch).items():
            ways = {
                "alone": lambda command=command: alone(command),
                "perf": lambda command=command: under_perf(command, scratch / "perf.data"),
                "perf events": lambda command=command: under_llearn(command),
                "ptrace": lambda command=command: under_llearn(command, scratch / "refuse"),
            }
            compare(name, ways)


if __name__ == "__main__":
    if sys.argv[1] == "--sample":
        print_sample(sys.argv[2])
    else:
        main(Path(sys.argv[1]))
