"""Measure this machine, a Zen 3, and fit the model that ships for it and the other Zens' trees.

    python benchmarks/train_zen_model.py JOURNAL -o FOLDER [--unrolled COUNT] [--loops COUNT]

This is `llearn blocks fit` with counts of blocks in place of a time limit, so that a busy host
gives the same labels as a quiet one, only later. JOURNAL keeps the measurements for another run.
FOLDER gets shipped/ and shared/.
"""

import argparse
import datetime
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from llearn.blocks import Machine, predict_blocks
from llearn.blocks.fit.fitting import fit_to_measurements, measured_labels
from llearn.blocks.fit.gather import gather_blocks, gather_paths
from llearn.blocks.fit.probes import probes_for
from llearn.blocks.fit.shared import fit_shared
from llearn.blocks.fit.tables import time_probes
from llearn.blocks.measure.meter import Meter
from llearn.blocks.model.catalog import host_cpu, model_from_tables
from llearn.blocks.model.correction import Setting
from llearn.blocks.model.file import save_shared
from llearn.core import find_toolchain

CPU = "znver3"
CREDIT = "the libraries of the machine that it was fitted on"
TURN, DISTINCT_IN_A_TURN = 650, 500
GATHERED, PATHS, PATIENCE_SECONDS = 70_000, 3000, 600


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("journal", type=Path)
    parser.add_argument("--output", "-o", type=Path, required=True)
    parser.add_argument("--unrolled", type=int, default=30_000)
    parser.add_argument("--loops", type=int, default=20_000)
    arguments = parser.parse_args()
    toolchain = find_toolchain()
    if host_cpu() != CPU:
        sys.exit(f"This CPU is {host_cpu()}, and not {CPU}.")
    # A Zen 3's shortest loop takes one cycle, so tight loops wait until it does.
    machine = replace(Machine.prepare(toolchain, 30), loop_cycles=1, patience=PATIENCE_SECONDS)
    model = model_from_tables(CPU, toolchain)
    blocks = gather_blocks(GATHERED, [], 0, lambda *_: None)
    arguments.journal.parent.mkdir(parents=True, exist_ok=True)
    with arguments.journal.open("a+", buffering=1) as journal:
        journal.seek(0)
        meter = Meter(machine, journal=journal)
        timed = time_probes(probes_for(model.schedule), meter)
        numbers = np.flatnonzero(~predict_blocks(blocks[: arguments.unrolled], model).loop)
        is_distinct = numbers % TURN < DISTINCT_IN_A_TURN
        distinct, bhive = (
            [blocks[n] for n in numbers[rows]] for rows in (is_distinct, ~is_distinct)
        )
        labels = measured_labels(distinct, meter, Setting("distinct", loop=False))
        labels += measured_labels(bhive, meter, Setting("bhive", loop=False))
        loops = blocks[-arguments.loops :] + gather_paths(PATHS, [], 0)
        labels += measured_labels(loops, meter, Setting("distinct", loop=True))
    model, training = fit_to_measurements(model, labels, timed, 0), labels[~labels.held_out()]
    today = datetime.date.today().isoformat()
    provenance = {"labels": CREDIT, "measured_on": CPU, "rows": len(training), "date": today}
    model = replace(model, provenance=model.provenance | provenance)
    model.save(arguments.output / f"shipped/{CPU}.safetensors")
    save_shared(
        fit_shared([(model, training)]), CREDIT, arguments.output / "shared/zen.safetensors"
    )


if __name__ == "__main__":
    main()
