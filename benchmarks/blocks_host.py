"""Judge `blocks measure` and `blocks fit` on this machine.

    python benchmarks/blocks_host.py measure BHIVE_CSV
    python benchmarks/blocks_host.py fit MODEL PROGRAM...     fits MODEL, unless it exists

The programs are not libraries, so `fit` never sees their blocks.
"""

import csv
import random
import sys
from pathlib import Path

import numpy as np
from timing import LLEARN, cost_of

from llearn.blocks import Labels, Model, evaluate, measure_blocks, read_blocks
from llearn.core import find_toolchain
from llearn.core.process.run import scratch_folder

CHAINS = {"addq %rbx, %rax": ("4801d8", 1), "imulq %rax, %rax": ("480fafc0", 3)}
BLOCKS = 3000


def measured(blocks: list[str], *options: str) -> tuple[float, list[dict], Labels]:
    with scratch_folder() as scratch:
        given, table = scratch / "blocks.csv", scratch / "labels.parquet"
        given.write_text("\n".join(["hex", *blocks]))
        cost = cost_of([LLEARN, "blocks", "measure", given, "-o", table, *options])
        parts = list(read_blocks(table))
    rows = [row for part in parts for row in part.to_pylist()]
    return len(blocks) / cost.seconds, rows, Labels.from_tables(parts)


def measure(labels: Path) -> None:
    for text, (block, latency) in CHAINS.items():
        cycles = [measure_blocks([block], loop=loop)[0].cycles for loop in (False, True)]
        print(f"{text}: {cycles[0]:.3f} unrolled, {cycles[1]:.3f} as a loop, of {latency}")
    with labels.open() as file:
        blocks = random.Random(0).sample([row[0] for row in csv.reader(file) if row[0]], BLOCKS)
    for options in ((), ("--memory", "bhive"), ("--loop",)):
        runs = [measured(blocks, *options) for _ in range(2)]
        first, second = (np.array([r["cycles"] or np.nan for r in run[1]]) for run in runs)
        apart = np.nanmean(2 * abs(first - second) / (first + second))
        rate, ran = min(run[0] for run in runs), np.isfinite(first).mean()
        print(f"{' '.join(options) or 'default'}: {rate:.0f}/s, {ran:.1%} ran, {apart:.2%} apart")


def fit(model: Path, programs: list[Path]) -> None:
    if not model.exists():
        cost = cost_of([LLEARN, "blocks", "fit", "-o", model])
        print(f"fit: {cost.seconds:.0f} s, {cost.megabytes:.0f} MB")
    found = {h for p in programs for part in read_blocks(p) for h in part["hex"].to_pylist()}
    blocks = random.Random(0).sample(sorted(found), BLOCKS)
    for loop in (False, True):
        labels = measured(blocks, *["--loop"] * loop)[2]
        labels = labels[np.array([s == int(loop) for s in labels.setting])]
        scores = evaluate(labels, Model.load(model), find_toolchain()).overall
        print("loops" if loop else "unrolled", scores)


if __name__ == "__main__":
    paths = list(map(Path, sys.argv[2:]))
    measure(*paths) if sys.argv[1] == "measure" else fit(paths[0], paths[1:])
