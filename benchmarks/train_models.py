"""Fit the Intel models that ship in the package, from BHive's labels.

    python benchmarks/train_models.py BHIVE [-o FOLDER]

BHIVE holds skl.csv, hsw.csv and ivb.csv. Without -o, the shipped models are replaced. The rows of
`Labels.held_out` are left out, so that blocks_accuracy.py can judge the result.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from llearn.blocks import Labels, Model, fit_model, read_blocks
from llearn.core import find_toolchain

SHIPPED = Path(__file__).parents[1] / "src/llearn/blocks/model/shipped"
LABELS = {"skylake": "skl.csv", "haswell": "hsw.csv", "ivybridge": "ivb.csv"}
CREDIT = "BHive (Chen et al., IISWC 2019), MIT licence"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("bhive", type=Path)
    parser.add_argument("--output", "-o", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    for cpu, file in LABELS.items():
        labels = Labels.from_tables(read_blocks(arguments.bhive / file))
        training = labels[~labels.held_out()]
        model = fit_model(Model.from_llvm(cpu, find_toolchain()), training)
        provenance = model.provenance | {"labels": CREDIT, "rows": len(training)}
        replace(model, provenance=provenance).save(arguments.output / f"{cpu}.safetensors")
        print(f"{cpu}: fitted on {len(training):,} blocks", flush=True)


if __name__ == "__main__":
    main()
