"""Judge `blocks measure` and `blocks fit` on this machine.

    python benchmarks/blocks_host.py measure BHIVE_CSV
    python benchmarks/blocks_host.py fit MODEL PROGRAM...     fits MODEL, unless it exists

`fit` measures the system's libraries, so it never sees the blocks of the PROGRAMs.
"""

import csv
import random
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from timing import LLEARN, cost_of

from llearn.blocks import Labels, Model, evaluate, measure_blocks, read_blocks
from llearn.core import find_toolchain

# Instructions that depend on themselves, with their bytes and their known latencies.
CHAINS = {"addq %rbx, %rax": ("4801d8", 1), "imulq %rax, %rax": ("480fafc0", 3)}
BLOCKS = 3000


@dataclass(frozen=True)
class Measured:
    """One run of `llearn blocks measure`."""

    blocks_a_second: float
    cycles: np.ndarray
    """For each block, or NaN if it did not run."""
    labels: Labels


def measure_sample(blocks: list[str], options: list[str]) -> Measured:
    with tempfile.TemporaryDirectory() as scratch:
        given, output = Path(scratch, "blocks.csv"), Path(scratch, "labels.parquet")
        given.write_text("\n".join(["hex", *blocks]))
        cost = cost_of([LLEARN, "blocks", "measure", given, "-o", output, *options])
        tables = list(read_blocks(output))
    cycles = [row["cycles"] or np.nan for table in tables for row in table.to_pylist()]
    return Measured(len(blocks) / cost.seconds, np.array(cycles), Labels.from_tables(tables))


def measure(labels: Path) -> None:
    """Check known latencies, and then how well two runs over the same blocks agree."""
    for text, (block, latency) in CHAINS.items():
        [unrolled] = measure_blocks([block])
        [loop] = measure_blocks([block], loop=True)
        print(f"{text}: {unrolled.cycles:.3f} unrolled, {loop.cycles:.3f} as a loop, of {latency}")
    with labels.open() as file:
        blocks = [row[0] for row in csv.reader(file) if row[0]]
    sample = random.Random(0).sample(blocks, BLOCKS)
    for options in ([], ["--memory", "bhive"], ["--loop"]):
        first, second = measure_sample(sample, options), measure_sample(sample, options)
        differences = abs(first.cycles - second.cycles) / ((first.cycles + second.cycles) / 2)
        print(
            f"{' '.join(options) or 'default'}:",
            f"{min(first.blocks_a_second, second.blocks_a_second):.0f}/s,",
            f"{np.isfinite(first.cycles).mean():.1%} ran,",
            f"{np.nanmean(differences):.2%} apart",
        )


def fit(model: Path, programs: list[str]) -> None:
    """Fit a model, and judge it on measurements of the programs' blocks."""
    if not model.exists():
        cost = cost_of([LLEARN, "blocks", "fit", "-o", model])
        print(f"fit: {cost.seconds:.0f} s, {cost.megabytes:.0f} MB")
    blocks = set()
    for program in programs:
        for table in read_blocks(program):
            blocks.update(table["hex"].to_pylist())
    sample = random.Random(0).sample(sorted(blocks), BLOCKS)
    for name, is_loop in (("unrolled", False), ("loops", True)):
        labels = measure_sample(sample, ["--loop"] if is_loop else []).labels
        # A block that ends in a backward branch is measured as a loop, whatever was asked.
        as_asked = np.array([setting == int(is_loop) for setting in labels.setting])
        print(name, evaluate(labels[as_asked], Model.load(model), find_toolchain()).overall)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["measure", labels]:
            measure(Path(labels))
        case ["fit", model, *programs] if programs:
            fit(Path(model), programs)
        case _:
            sys.exit(__doc__)
