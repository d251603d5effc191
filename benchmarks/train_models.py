"""Fit the Intel models that ship in the package, from BHive's labels.

    python benchmarks/train_models.py FOLDER      FOLDER holds skl.csv, hsw.csv and ivb.csv

The rows of `Labels.held_out` are left out, so that `blocks_accuracy.py` can judge the result.
"""

import sys
from dataclasses import replace
from pathlib import Path

from llearn.blocks import Labels, Model, fit_model, read_blocks
from llearn.blocks.model.cpus import ALIASES
from llearn.blocks.model.file import SHIPPED, SUFFIX
from llearn.core import find_toolchain

CREDIT = "BHive (Chen et al., IISWC 2019), MIT licence"


def main(folder: Path) -> None:
    for name in ("skl", "hsw", "ivb"):
        labels = Labels.from_tables(read_blocks(folder / f"{name}.csv"))
        training = labels[~labels.held_out()]
        model = fit_model(Model.from_llvm(ALIASES[name], find_toolchain()), training)
        provenance = model.provenance | {"labels": CREDIT, "rows": len(training)}
        replace(model, provenance=provenance).save(SHIPPED / f"{model.cpu}{SUFFIX}")
        print(f"{model.cpu}: fitted on {len(training):,} blocks")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
