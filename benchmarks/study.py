"""Time `llearn study` beside the three plain clang calls for each file that it stands for.

    python benchmarks/study.py PATH [COMMAND]

PATH is a project whose files need no repairs, such as Lua. COMMAND runs a program built from it.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from timing import CORES, LLEARN, Cost, cost_of, median, median_cost, run_all

from llearn.core import Project, find_toolchain

RUNS = 3
AS_IR = ("-S", "-emit-llvm", "-fno-discard-value-names")


def time_plain_calls(project: Project) -> tuple[int, float]:
    """Count and time the calls for IR at -O3, IR at -Oz and an object."""
    toolchain = find_toolchain()
    clang = [toolchain.tool("clang"), *toolchain.host_flags, "-w", "-o", os.devnull]
    calls = [
        [*clang, *module.with_default_level().arguments, *extra, module.path]
        for module in project.modules
        for extra in (("-O3", *AS_IR), ("-Oz", *AS_IR), ("-c",))
    ]
    return len(calls), statistics.median(run_all(calls, cwd=project.root) for _ in range(RUNS))


def time_studies(path: Path, command: str | None, scratch: Path) -> dict[str, Cost]:
    def study(output: str, *flags: str, **options) -> Cost:
        return cost_of([LLEARN, "study", path, "-o", scratch / output, *flags], **options)

    cold = study("cold", env=os.environ | {"XDG_CACHE_HOME": str(scratch / "cache")})
    plain, sampled = [], []
    for number in range(RUNS):  # In turn, so that a change in the machine's load falls on both.
        plain.append(study(f"run{number}"))
        if command:
            sampled.append(study(f"sampled{number}", "--run", command))
    costs = {"study": median(plain)}
    if command:
        costs["study --run"] = median(sampled)
        costs["the command alone"] = median_cost(["sh", "-c", command], RUNS)
    return costs | {
        "study, again with nothing changed": study("run0"),
        "study, building the plugin and kernels": cold,
        "llearn --help": median_cost([LLEARN, "--help"], runs=11),
    }


def main(path: Path, command: str | None = None) -> None:
    calls, plain_seconds = time_plain_calls(Project.open(path))
    with tempfile.TemporaryDirectory() as scratch:
        costs = time_studies(path, command, Path(scratch))
    print(f"{calls} plain clang calls on {CORES} cores take {plain_seconds:.2f} s")
    for name, cost in costs.items():
        print(f"{name:42} {cost.seconds:6.2f} s {cost.megabytes:6.0f} MB")
    print(f"{'1.3 times plain, plus 5 s':42} {1.3 * plain_seconds + 5:6.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
