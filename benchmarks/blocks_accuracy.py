"""Judge the shipped models on BHive's labels, beside llvm-mca.

    python benchmarks/blocks_accuracy.py FOLDER      FOLDER holds skl.csv, hsw.csv and ivb.csv

The first figures are on the tenth of the blocks that the shipped models were neither fitted nor
tuned on. For the last, a model is fitted anew with a tenth of the opcode sequences left out whole.
"""

import sys
import zlib
from dataclasses import replace
from pathlib import Path

import iced_x86 as iced
import numpy as np

from llearn.blocks import Labels, evaluate, find_model, fit_model, read_blocks
from llearn.core import find_toolchain


def in_held_out_sequence(block: bytes) -> bool:
    opcodes = [(i.code, i.memory_base != 0 or i.memory_index != 0) for i in iced.Decoder(64, block)]
    return zlib.crc32(repr(opcodes).encode()) % 10 == 0


def main(folder: Path) -> None:
    print(
        "CPU          rows   MAPE    tau  in interval  llvm-mca    tau  bounds alone  by sequence"
    )
    for name in ("skl", "hsw", "ivb"):
        labels, model = Labels.from_tables(read_blocks(folder / f"{name}.csv")), find_model(name)
        unseen = labels[labels.held_out()]
        found = evaluate(unseen, model, find_toolchain())
        ours, mca = found.overall.values()
        bounds = evaluate(unseen, replace(model, fitted={})).overall["llearn"]
        aside = np.array(list(map(in_held_out_sequence, labels.code())))
        grouped = evaluate(labels[aside], fit_model(model, labels[~aside])).overall["llearn"]
        print(
            f"{model.cpu:10} {ours.rows:6,} {ours.mape:5.2f}% {ours.tau:6.3f}"
            f" {found.inside_interval:12.1%}"
            f" {mca.mape:8.2f}% {mca.tau:6.3f} {bounds.mape:12.2f}% {grouped.mape:11.2f}%"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
