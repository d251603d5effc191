"""Judge size policies on linked programs of real libraries, for four targets.

    python benchmarks/sizes.py tune|shipped SOURCES [--programs NAME ...] [--targets NAME ...]

SOURCES is as for firmware.py. No model was trained on these programs. Each is built under its
policy with llearn-cc, and has to print what the stock build prints.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from firmware import JUDGED, LLEARN_CC, PROGRAMS, TARGETS, Built, Firmware, flash_bytes
from timing import run

from llearn.core import Jobs, Project, find_toolchain
from llearn.policy import tune_policy

type Row = dict[str, float]
"""Whole numbers are bytes, and the others are ratios."""

PLAIN, LTO = ["-Oz"], ["-Oz", "-flto"]
UNWIND_TABLES = ["-Oz", "-fasynchronous-unwind-tables", "-funwind-tables"]
FRAME_POINTERS = (
    ["-fomit-frame-pointer"],
    ["-fno-omit-frame-pointer", "-momit-leaf-frame-pointer"],
)


def processor_seconds() -> float:
    """The processor time of this process and its children so far."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def build_under(firmware: Firmware, flags: Sequence[str], policy: object, stock: Built) -> Built:
    """Build as a user would, and end the benchmark if the program does something else."""
    built = firmware.build(flags, compiler=LLEARN_CC, env={"LLEARN_POLICY": str(policy)})
    if firmware.run(built.path) != firmware.run(stock.path):
        sys.exit(f"{firmware.scratch.name} prints something else under the policy.")
    return built


def judge_tuning(firmware: Firmware) -> Row:
    """Tune with the default budget, on one core."""
    plain, lto, gcc = firmware.build(PLAIN), firmware.build(LTO), firmware.build_with_gcc()
    project, policy = Project.open(firmware.write_database(LTO)), firmware.scratch / "policy.json"
    start = processor_seconds()
    link = firmware.link_command(LTO)
    summary = tune_policy(project, "size", policy, find_toolchain(), Jobs(1), link=link)
    seconds = processor_seconds() - start
    if not summary.is_complete:
        sys.exit(f"{firmware.scratch.name} was not tuned: {summary.failures}")
    tuned, again = build_under(firmware, LTO, policy, lto), firmware.build(LTO)
    size, comparison = flash_bytes(tuned.path), summary.comparison
    if size != comparison.flash.after:
        sys.exit(f"{firmware.scratch.name} has {size} bytes, and not {comparison.flash.after}.")
    clang = min(flash_bytes(plain.path), flash_bytes(lto.path))
    instructions = [firmware.count_instructions(built.path) for built in (lto, tuned)]
    frames = comparison.worst_frames
    return {
        "clang": clang,
        "tuned": size,
        "over clang": size / clang,
        "over clang's best flags": size / min(clang, *(row.flash for row in comparison.baselines)),
        "over GCC": size / flash_bytes(gcc.path),
        "instructions": instructions[1] / instructions[0],
        "worst frame": frames.after.size / frames.before.size,
        "hundreds of builds": seconds / statistics.mean([lto.seconds, again.seconds]) / 100,
    }


def judge_shipped(firmware: Firmware) -> Row:
    """Apply the shipped policy, without LTO, with it, and on Linux with unwind tables."""
    row: Row = {}
    # The first call with a policy checks it and caches the command, which a build does only once.
    run([LLEARN_CC, "--version"], env=os.environ | {"LLEARN_POLICY": "size"})
    for name, flags in (("-Oz", PLAIN), ("-Oz -flto", LTO)):
        stock = firmware.build(flags)
        built = build_under(firmware, flags, "size", stock)
        row[f"over {name}"] = flash_bytes(built.path) / flash_bytes(stock.path)
        row[f"time over {name}"] = built.seconds / stock.seconds
        if flags == PLAIN:
            counts = [firmware.count_instructions(each.path) for each in (stock, built)]
            row["instructions"] = counts[1] / counts[0]
    if not firmware.target.bare_metal_libraries:
        # The policy gets the same choice of frame pointers as the stock build.
        stock = {tuple(extra): firmware.build(UNWIND_TABLES + extra) for extra in FRAME_POINTERS}
        best = min(stock, key=lambda extra: flash_bytes(stock[extra].path))
        built = [
            build_under(firmware, [*UNWIND_TABLES, *extra], "size", stock[best]) for extra in stock
        ]
        least = min(flash_bytes(each.path) for each in built)
        row["with unwind tables"] = least / flash_bytes(stock[best].path)
    return row


def print_row(label: str, row: Row) -> None:
    cells = (f"{k} {v:,}" if isinstance(v, int) else f"{k} {v:.3f}" for k, v in row.items())
    print(f"{label}: {', '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("benchmark", choices=("tune", "shipped"))
    parser.add_argument("sources", type=Path)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(JUDGED))
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    arguments = parser.parse_args()
    judge = judge_tuning if arguments.benchmark == "tune" else judge_shipped
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor() as pool:
        results = {
            target: {
                name: pool.submit(judge, Firmware(name, target, arguments.sources, Path(scratch)))
                for name in arguments.programs
            }
            for target in arguments.targets
        }
        for target, futures in results.items():
            for name, future in futures.items():
                print_row(f"{target} {name}", future.result())
            rows = [future.result() for future in futures.values()]
            ratios = {
                k: [row[k] for row in rows] for k, v in rows[0].items() if isinstance(v, float)
            }
            print_row(
                f"{target} MEAN", {k: statistics.geometric_mean(v) for k, v in ratios.items()}
            )
            print_row(f"{target} WORST", {k: max(v) for k, v in ratios.items()})


if __name__ == "__main__":
    main()
