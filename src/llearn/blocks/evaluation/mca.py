"""Get llvm-mca's predictions for blocks, to compare with llearn's."""

import functools
import itertools
import re
from collections.abc import Sequence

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
    """The llvm-mca command that gives each region's total cycles, with every other view off."""
    options = ["-mtriple=x86_64-linux-gnu", f"-mcpu={cpu}", f"-iterations={_ITERATIONS}"]
    return [str(toolchain.tool("llvm-mca")), *options, "-all-views=false", "-summary-view"]


def as_region(number: int, block: bytes) -> str:
    """Write a block as a region that llvm-mca analyses on its own."""
    return "\n".join([f"# LLVM-MCA-BEGIN {number}", *disassemble(block), "# LLVM-MCA-END\n"])


def mca_cycles(code: MachineCode, cpu: str, toolchain: Toolchain, jobs: Jobs) -> Array:
    """The cycles of one iteration of each block, and NaN where llvm-mca gives none."""
    regions = [as_region(number, block) for number, block in enumerate(code) if block]
    batches = list(itertools.batched(regions, _REGIONS_AT_ONCE, strict=False))
    cycles = np.full(len(code), np.nan)
    ask = functools.partial(_ask, mca_command(cpu, toolchain))
    with jobs.map(ask, batches, "llvm-mca") as answers:
        for number, total in itertools.chain.from_iterable(answers):
            cycles[int(number)] = int(total) / _ITERATIONS
    return cycles


def _ask(command: list[str], regions: Sequence[str]) -> list[tuple[str, str]]:
    """Each region's number and total cycles. A bad region fails a whole run, which is bisected."""
    finished = run(command, stdin="".join(regions).encode())
    if finished.ok or len(regions) == 1:
        return _ANSWER.findall(finished.stdout.decode())
    half = len(regions) // 2
    return _ask(command, regions[:half]) + _ask(command, regions[half:])
