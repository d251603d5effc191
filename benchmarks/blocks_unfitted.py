"""Judge the model that a CPU gets when nothing was measured on it, beside llvm-mca.

    python benchmarks/blocks_unfitted.py BHIVE ZEN3_LABELS

Each labelled CPU is left out in turn. Its model is made as any unfitted CPU's is, but with trees
from the other CPUs of its family alone, and without any table that was measured on it. BHIVE holds
skl.csv, hsw.csv and ivb.csv. ZEN3_LABELS is from `blocks_host.py label` on a Zen 3.
"""

import sys
from dataclasses import replace
from pathlib import Path

from llearn.blocks import Labels, Model, evaluate, read_blocks
from llearn.blocks.fit.shared import fit_shared
from llearn.blocks.model.catalog import model_from_tables, unfitted_model
from llearn.core import find_toolchain

BHIVE = {"skylake": "skl.csv", "haswell": "hsw.csv", "ivybridge": "ivb.csv"}


def report(model: Model, labels: Labels) -> None:
    for setting in labels.settings():
        part = labels.measured_in(setting)
        ours, mca = evaluate(part, model, find_toolchain()).overall.values()
        bounds = evaluate(part, replace(model, shared={})).overall["llearn"]
        errors = f"{ours.mape:6.2f}% {bounds.mape:12.2f}% {mca.mape:8.2f}%"
        print(f"{model.cpu:10} {setting!s:18} {ours.rows:6,} {errors} {ours.mape / mca.mape:6.2f}")


def main(folder: Path, zen_labels: Path) -> None:
    toolchain = find_toolchain()
    labels = {cpu: Labels.from_tables(read_blocks(folder / file)) for cpu, file in BHIVE.items()}
    models = {cpu: unfitted_model(cpu, toolchain) for cpu in BHIVE}
    print("CPU        setting              rows  llearn  bounds alone  llvm-mca  ratio")
    for cpu, own in labels.items():
        others = [(models[c], rows[~rows.held_out()]) for c, rows in labels.items() if c != cpu]
        report(replace(models[cpu], shared=fit_shared(others)), own[own.held_out()])
    # No other Zen has labels, so this one gets no trees.
    zen = replace(model_from_tables("znver3", toolchain), shared={})
    report(zen, Labels.from_tables(read_blocks(zen_labels)))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
