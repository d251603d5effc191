"""Get llvm-mca's figures for blocks, to set beside ours."""

import functools
import re

import numpy as np

from llearn.blocks.x86.code import MachineCode
from llearn.blocks.x86.text import disassemble
from llearn.core import Jobs, Toolchain
from llearn.core.kernel import Array
from llearn.core.process.run import run

_ITERATIONS = 100
_REGIONS_AT_ONCE = 1000
_ANSWER = re.compile(
    r"Code Region - (\d+)\s+Iterations:.*\s+Instructions:.*\s+Total Cycles: +(\d+)"
)


def mca_command(cpu: str, toolchain: Toolchain) -> list[str]:
    """The quickest llvm-mca that still gives total cycles."""
    options = ["-mtriple=x86_64-linux-gnu", f"-mcpu={cpu}", f"-iterations={_ITERATIONS}"]
    return [str(toolchain.tool("llvm-mca")), *options, "-all-views=false", "-summary-view"]


def as_region(number: int, block: bytes) -> str:
    """Write a block as a region that llvm-mca analyses on its own."""
    return "\n".join([f"# LLVM-MCA-BEGIN {number}", *disassemble(block), "# LLVM-MCA-END\n"])


def mca_cycles(code: MachineCode, cpu: str, toolchain: Toolchain, jobs: Jobs) -> Array:
    """The cycles of one iteration of each block, and NaN where llvm-mca gives none."""
    regions = [as_region(number, block) for number, block in enumerate(code) if block]
    batches = [regions[i : i + _REGIONS_AT_ONCE] for i in range(0, len(regions), _REGIONS_AT_ONCE)]
    cycles = np.full(len(code), np.nan)
    with jobs.map(
        functools.partial(_ask, mca_command(cpu, toolchain)), batches, "llvm-mca"
    ) as done:
        for number, total in (answer for answers in done for answer in answers):
            cycles[int(number)] = int(total) / _ITERATIONS
    return cycles


def _ask(command: list[str], regions: list[str]) -> list[tuple[str, str]]:
    """One bad region ends llvm-mca's run, so look for it by halves."""
    finished = run(command, stdin="".join(regions).encode())
    if finished.ok or len(regions) == 1:
        return _ANSWER.findall(finished.stdout.decode())
    half = len(regions) // 2
    return _ask(command, regions[:half]) + _ask(command, regions[half:])
