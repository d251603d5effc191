"""Time `llearn study` beside the three plain clang calls for each file that it stands for.

python benchmarks/study.py PATH       a project whose files need no repairs, such as Lua
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from timing import CORES, LLEARN, cost_of, median, seconds_for_all

from llearn.core import Project, find_toolchain

RUNS = 3
AS_IR = ("-S", "-emit-llvm", "-fno-discard-value-names")


def main(path: Path) -> None:
    toolchain, project = find_toolchain(), Project.open(path)
    clang = [toolchain.tool("clang"), *toolchain.host_flags, "-w", "-o", os.devnull]
    calls = [
        [*clang, *module.with_default_level().arguments, *extra, module.path]
        for module in project.modules
        for extra in (("-O3", *AS_IR), ("-Oz", *AS_IR), ("-c",))
    ]
    plain = statistics.median(seconds_for_all(calls, cwd=project.root) for _ in range(RUNS))
    with tempfile.TemporaryDirectory() as scratch:

        def study(name, **options):
            return cost_of([LLEARN, "study", path, "-o", f"{scratch}/{name}"], **options)

        cold = study("cold", env=os.environ | {"XDG_CACHE_HOME": f"{scratch}/cache"})
        costs = {
            "study": median(study(run) for run in range(RUNS)),
            "study, again with nothing changed": study(0),
            "study, building the plugin and kernels": cold,
            "llearn --help": median(cost_of([LLEARN, "--help"]) for _ in range(11)),
        }
    print(f"{len(calls)} plain clang calls on {CORES} cores take {plain:.2f} s")
    for name, cost in costs.items():
        print(f"{name:42} {cost.seconds:6.2f} s {cost.megabytes:6.0f} MB")
    print(f"{'1.3 times plain, plus 5 s':42} {1.3 * plain + 5:6.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
