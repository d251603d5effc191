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

from llearn.blocks import Labels, Model, evaluate, find_model, fit_model, read_blocks
from llearn.core import find_toolchain

HEADING = "CPU          rows   MAPE    tau  in interval  llvm-mca    tau  bounds alone  by sequence"


def in_held_out_sequence(block: bytes) -> bool:
    """Choose a tenth of all blocks, by their opcodes and which of those address memory."""
    opcodes = [
        (instruction.code, instruction.memory_base != 0 or instruction.memory_index != 0)
        for instruction in iced.Decoder(64, block)
    ]
    return zlib.crc32(repr(opcodes).encode()) % 10 == 0


def error_on_new_sequences(labels: Labels, model: Model) -> float:
    held_out = np.array([in_held_out_sequence(block) for block in labels.code()])
    refitted = fit_model(model, labels[~held_out])
    return evaluate(labels[held_out], refitted).overall["llearn"].mape


def main(folder: Path) -> None:
    print(HEADING)
    for name in ("skl", "hsw", "ivb"):
        labels, model = Labels.from_tables(read_blocks(folder / f"{name}.csv")), find_model(name)
        unseen = labels[labels.held_out()]
        evaluation = evaluate(unseen, model, find_toolchain())
        llearn, mca = evaluation.overall.values()
        bounds = evaluate(unseen, replace(model, fitted={})).overall["llearn"]
        print(
            f"{model.cpu:10} {llearn.rows:6,} {llearn.mape:5.2f}% {llearn.tau:6.3f}",
            f"{evaluation.inside_interval:12.1%}",
            f"{mca.mape:8.2f}% {mca.tau:6.3f}",
            f"{bounds.mape:12.2f}%",
            f"{error_on_new_sequences(labels, model):11.2f}%",
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
