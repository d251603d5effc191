"""Fit the Intel models that ship in the package, and the trees for Intel's other cores.

    python benchmarks/train_models.py BHIVE -o FOLDER

BHIVE holds skl.csv, hsw.csv and ivb.csv. FOLDER gets shipped/ and shared/. The rows of
`Labels.held_out` are left out, so that blocks_accuracy.py can judge the result.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from llearn.blocks import Labels, fit_model, read_blocks
from llearn.blocks.fit.shared import fit_shared
from llearn.blocks.model.catalog import unfitted_model
from llearn.blocks.model.file import save_shared
from llearn.core import find_toolchain

LABELS = {"skylake": "skl.csv", "haswell": "hsw.csv", "ivybridge": "ivb.csv"}
CREDIT = "BHive (Chen et al., IISWC 2019), MIT licence"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("bhive", type=Path)
    parser.add_argument("--output", "-o", type=Path, required=True)
    arguments = parser.parse_args()
    labelled = []
    for cpu, file in LABELS.items():
        labels = Labels.from_tables(read_blocks(arguments.bhive / file))
        training = labels[~labels.held_out()]
        model = fit_model(unfitted_model(cpu, find_toolchain()), training)
        provenance = model.provenance | {"labels": CREDIT, "rows": len(training)}
        replace(model, provenance=provenance).save(arguments.output / f"shipped/{cpu}.safetensors")
        labelled.append((model, training))
        print(f"{cpu}: fitted on {len(training):,} blocks", flush=True)
    save_shared(fit_shared(labelled), CREDIT, arguments.output / "shared/core.safetensors")


if __name__ == "__main__":
    main()
