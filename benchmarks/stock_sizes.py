"""Measure how small stock compilers make the programs that size policies are judged on.

    python benchmarks/stock_sizes.py PROJECTS

PROJECTS holds the sources of lua, leveldb and zlib. This needs GCC, and lld 22 on the PATH. The
figure is llearn's own: the bytes of the sections that are loaded from the file. Each program is
run, and has to print what the first build of it printed.
"""

import argparse
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from programs import LINKED, Checkout
from timing import run

from llearn.core import find_toolchain

FRAME_POINTERS = "-fno-omit-frame-pointer -momit-leaf-frame-pointer"
NO_UNWIND_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"


@dataclass(frozen=True)
class StockBuild:
    """A compiler and its flags."""

    compiler: str
    flags: str


BUILDS = [
    StockBuild("clang", "-Oz"),
    StockBuild("clang", f"-Oz {FRAME_POINTERS}"),
    StockBuild("clang", "-Oz -flto"),
    StockBuild("clang", f"-Oz -flto {FRAME_POINTERS}"),
    StockBuild("gcc", "-Os -flto"),
    StockBuild("gcc", f"-Os -flto {FRAME_POINTERS}"),
    StockBuild("clang", f"-Oz -flto {NO_UNWIND_TABLES}"),
    StockBuild("gcc", f"-Os -flto {NO_UNWIND_TABLES}"),
]


def build_program(checkout: Checkout, build: StockBuild, lld: str) -> Path:
    """GCC links, as in policies.py, unless the objects are clang's bitcode."""
    if build.compiler == "gcc":
        return checkout.build([checkout.gcc], [checkout.gcc], build.flags)
    toolchain = find_toolchain()
    clang = [toolchain.tool("clang"), *toolchain.host_flags]
    if checkout.program.is_cxx:
        clang.append("--driver-mode=g++")
    if "-flto" in build.flags:
        return checkout.build(clang, [*clang, "-fuse-ld=lld", f"--ld-path={lld}"], build.flags)
    return checkout.build(clang, [checkout.gcc], build.flags)


def allocated_bytes(program: Path) -> int:
    """`size` counts all that is read-only as text, unwind tables included."""
    _heading, figures = run(["size", program]).stdout.splitlines()
    text, data = figures.split()[:2]
    return int(text) + int(data)


def measure(checkout: Checkout, lld: str) -> None:
    sizes, outputs = [], set()
    for build in BUILDS:
        program = build_program(checkout, build, lld)
        outputs.add(checkout.train(program))
        if len(outputs) > 1:
            sys.exit(f"{checkout.name} prints something else when built by {build}.")
        sizes.append(allocated_bytes(program))
        saving = 1 - sizes[-1] / sizes[0]
        figures = f"{sizes[-1]:8,} bytes {saving:6.1%}"
        print(f"{checkout.name:8} {figures}  {build.compiler} {build.flags}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("projects", type=Path)
    projects = parser.parse_args().projects
    lld = shutil.which("ld.lld-22") or shutil.which("ld.lld")
    if not lld:
        sys.exit("There is no ld.lld on the PATH. On Debian, install lld-22.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in LINKED:
            measure(Checkout(name, projects, Path(scratch)), lld)


if __name__ == "__main__":
    main()
