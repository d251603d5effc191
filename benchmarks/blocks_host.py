"""Judge `blocks measure`, and a model of this machine against it.

    python benchmarks/blocks_host.py measure BHIVE_CSV
    python benchmarks/blocks_host.py label LABELS PROGRAM...    measures the PROGRAMs' blocks
    python benchmarks/blocks_host.py fit MODEL LABELS [--quick]     fits MODEL, unless it exists
    python benchmarks/blocks_host.py forms MODEL
    python benchmarks/blocks_host.py paths MODEL PROGRAM...

A fit measures the system's libraries, so it never sees the blocks of the PROGRAMs. MODEL is a file
or a CPU's name. An interrupted run resumes.
"""

import csv
import itertools
import random
import sys
import tempfile
from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import iced_x86 as iced
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from timing import LLEARN, cost_of

from llearn.blocks import (
    Labels,
    Machine,
    evaluate,
    find_loops,
    find_model,
    measure_blocks,
    predict_blocks,
    read_blocks,
)
from llearn.blocks.fit.fitting import measured_labels
from llearn.blocks.fit.probes import prepared, probes_for
from llearn.blocks.measure.meter import Meter, resuming
from llearn.blocks.model.correction import Setting
from llearn.blocks.x86.forms import examples as form_examples
from llearn.blocks.x86.forms import name_of
from llearn.core import find_toolchain
from llearn.core.jobs import ALL_CORES

# Instructions that depend on themselves, with their bytes and their known latencies.
CHAINS = {"addq %rbx, %rax": ("4801d8", 1), "imulq %rax, %rax": ("480fafc0", 3)}
BLOCKS, LOOPS, MOST_PATHS, COPIES = 3000, 150, 8, 22
PATIENCE_SECONDS = 600
UNROLLED, AS_A_LOOP = Setting("distinct", loop=False), Setting("distinct", loop=True)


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


def patient_meter(name: str) -> AbstractContextManager[Meter]:
    machine = Machine.prepare(find_toolchain(), PATIENCE_SECONDS)
    print(*machine.notes())
    return resuming(machine, Path(name), ALL_CORES)


def label(output: Path, programs: list[str]) -> None:
    """Measure a sample of the programs' blocks unrolled, and a third of them as loops."""
    tables = (table for program in programs for table in read_blocks(program))
    distinct = sorted({code for table in tables for code in table["hex"].to_pylist()})
    sample = [bytes.fromhex(code) for code in random.Random(0).sample(distinct, BLOCKS)]
    with patient_meter("label") as meter:
        is_loop = predict_blocks(sample, "skylake").loop
        labels = measured_labels(list(itertools.compress(sample, ~is_loop)), meter, UNROLLED)
        labels += measured_labels(sample[: BLOCKS // 3], meter, AS_A_LOOP)
    columns = {"hex": labels.hex, "cycles": 100 * labels.cycles, "loop": labels.setting == 1}
    constant = {"memory": "distinct", "cpu": meter.machine.cpu}
    pq.write_table(pa.table(columns | {k: [v] * len(labels) for k, v in constant.items()}), output)


def fit(model: str, labels: Path, options: list[str]) -> None:
    """Fit a model, and judge it on labels."""
    if model.endswith(".safetensors") and not Path(model).exists():
        cost = cost_of([LLEARN, "blocks", "fit", "-o", model, *options])
        print(f"fit: {cost.seconds:.0f} s, {cost.megabytes:.0f} MB")
    measured = Labels.from_tables(read_blocks(labels))
    for setting in measured.settings():
        scores = evaluate(measured.measured_in(setting), find_model(model), find_toolchain())
        print(setting, scores.overall, "in the interval:", scores.inside_interval)


def with_other_operands(example: bytes) -> bytes:
    """An instruction of the same form, with registers and an address that no probe has."""
    instruction = iced.Decoder(64, example).decode()
    changed = instruction.copy()
    for index in range(instruction.op_count):
        register = instruction.op_register(index)
        number = iced.RegisterExt.number(register)
        if iced.RegisterExt.is_vector_register(register) and number:
            changed.set_op_register(index, register + 8)
        elif iced.RegisterExt.is_gpr(register) and register >= iced.Register.AX and number >= 8:
            changed.set_op_register(index, register - number + (1, 6, 7)[number - 8])
    if changed.memory_base == iced.Register.RBX and changed.mnemonic != iced.Mnemonic.XLATB:
        changed.memory_base, changed.memory_displacement = iced.Register.R14, 64
        changed.memory_displ_size = 1
    return prepared(changed)


def forms(model: str) -> None:
    """Time each form alone and unrolled, and as a loop of independent copies, and predict both."""
    examples, schedule = dict(form_examples()), find_model(model).schedule
    chosen = probes_for(schedule)
    shapes = {
        UNROLLED: [with_other_operands(examples[probe.form]) for probe in chosen],
        AS_A_LOOP: [b"".join(probe.copies[:COPIES]) for probe in chosen],
    }
    errors = []
    with patient_meter("forms") as meter:
        for setting, blocks in shapes.items():
            measured = np.array(
                [found.cycles or np.nan for found in meter.measure(blocks, setting)]
            )
            ratios = predict_blocks(blocks, model, loop=setting.loop).cycles / measured
            ratios[np.isnan(ratios) & (measured > 0)] = np.inf  # It has no prediction.
            errors.append(ratios)
    for name, ratios in {"alone": errors[:1], "as a loop": errors[1:], "both": errors}.items():
        highest, lowest = np.fmax.reduce(ratios), np.fmin.reduce(ratios)
        is_close = ((lowest > 0.85) & (highest < 1.15))[highest > 0]
        far = [name_of(p.form) for p in itertools.compress(chosen, (lowest < 0.5) | (highest > 2))]
        print(f"{name}: {len(is_close):,} forms, {is_close.mean():.1%} within 15%")
        print(f"  {len(far)} off by a factor of two:", *far[:30])


def paths(model: str, programs: list[str]) -> None:
    """Time the paths of innermost loops that have several, and no calls, and predict them."""
    loops = [
        loop
        for program in programs
        for loop in find_loops(program)
        if 1 < loop.path_count <= MOST_PATHS and not loop.remarks
    ]
    sample = random.Random(0).sample(loops, LOOPS)
    owners = np.array([number for number, loop in enumerate(sample) for _ in loop.paths])
    blocks = [bytes.fromhex(path.hex or "") for loop in sample for path in loop.paths]
    with patient_meter("paths") as meter:
        measurements = meter.measure(blocks, AS_A_LOOP)
    print(Counter(found.error for found in measurements if found.error))
    measured = np.array([found.cycles or np.nan for found in measurements])
    ran = measured > 0
    print(f"{ran.sum()} of {len(blocks)} paths ran, in {len(set(owners[ran]))} of {LOOPS} loops")
    labels = Labels(
        np.array([block.hex() for block in blocks], object), measured, np.ones_like(owners)
    )
    print(evaluate(labels[ran], find_model(model), find_toolchain()).overall)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["measure", labels]:
            measure(Path(labels))
        case ["label", labels, *programs] if programs:
            label(Path(labels), programs)
        case ["fit", model, labels, *options]:
            fit(model, Path(labels), options)
        case ["forms", model]:
            forms(model)
        case ["paths", model, *programs] if programs:
            paths(model, programs)
        case _:
            sys.exit(__doc__)
