"""Measure blocks on this machine, and write them as a table of labels."""

import functools
import hashlib
import itertools
import json
import math
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from llearn.blocks.io.inputs import INPUT_ERROR, files_behind
from llearn.blocks.io.labels import MEASURED_SETTING
from llearn.blocks.io.tables import check_table_name, with_results, write_table
from llearn.blocks.measure.machine import TOO_NOISY, Machine, Measurement, separate_cores, too_noisy
from llearn.blocks.model.correction import MemoryAssumption, Setting
from llearn.blocks.predict.tables import ITERATIONS_IN_TABLES, per_iteration
from llearn.blocks.x86.code import MachineCode
from llearn.core import Jobs, find_toolchain
from llearn.core.jobs import ALL_CORES
from llearn.core.store.cache import cache_home
from llearn.core.store.outputs import check_outputs

_BLOCKS_AT_ONCE = 64
_NOISY_BATCHES_IN_A_ROW = 4


class Meter:
    """Measures blocks in parallel, each distinct one only once.

    With a journal, it also keeps its measurements in a file, and starts from those already there.
    """

    def __init__(
        self, machine: Machine, jobs: Jobs = ALL_CORES, journal: TextIO | None = None
    ) -> None:
        self.machine = machine
        self._progress = jobs.progress
        self._jobs = Jobs(min(jobs.count, separate_cores()))
        self._journal = journal
        self._known: dict[tuple[str, str], Measurement] = {}
        for line in journal or ():
            with suppress(ValueError, TypeError):  # An interruption may have cut a line short.
                setting, block, *fields = json.loads(line)
                self._known[setting, block] = Measurement(*fields)

    def measure(
        self,
        blocks: Sequence[bytes],
        setting: Setting,
        stage: str = "measure",
        until: float = math.inf,
    ) -> list[Measurement]:
        """Give a measurement for each block. Raise `UserError` if the machine stays too noisy.

        Blocks that are left at the monotonic time `until` get an error on their rows.
        """
        name = str(setting)
        new = [block for block in dict.fromkeys(blocks) if (name, block.hex()) not in self._known]
        batches = list(itertools.batched(new, _BLOCKS_AT_ONCE, strict=False))
        work = functools.partial(self.machine.measure, setting=setting, until=until)
        noisy_in_a_row = 0
        with self._jobs.map(work, batches, stage) as results:
            for batch, measurements in zip(batches, results, strict=True):
                for block, measurement in zip(batch, measurements, strict=True):
                    self._remember(name, block.hex(), measurement)
                errors = Counter(measurement.error for measurement in measurements)
                noisy_in_a_row = noisy_in_a_row + 1 if errors[TOO_NOISY] > errors[None] else 0
                if noisy_in_a_row == _NOISY_BATCHES_IN_A_ROW and time.monotonic() < until:
                    raise too_noisy()
                self._progress(stage, len(self._known), 0)
        return [self._known[name, block.hex()] for block in blocks]

    def _remember(self, setting: str, block: str, measurement: Measurement) -> None:
        self._known[setting, block] = measurement
        if self._journal and measurement.error != TOO_NOISY:
            line = json.dumps([setting, block, *vars(measurement).values()])
            self._journal.write(f"\n{line}")


@contextmanager
def resuming(machine: Machine, output: Path, jobs: Jobs) -> Iterator[Meter]:
    """A meter that resumes an interrupted run for the file `output`.

    Its journal is in the cache, and is deleted once the `with` block ends without an exception.
    """
    # A home folder may be shared by many machines.
    key = os.fsencode(f"{os.uname().nodename} {machine.cpu} {output.resolve()}")
    path = cache_home() / "measuring" / hashlib.sha256(key).hexdigest()[:16]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+", buffering=1, errors="replace") as journal:
        journal.seek(0)
        yield Meter(machine, jobs, journal)
    path.unlink(missing_ok=True)


@dataclass
class MeasureSummary:
    """What `measure_table` wrote."""

    table: Path
    cpu: str
    memory: MemoryAssumption
    measured: int = 0
    errors: Counter[str] = field(default_factory=Counter)


def measure_blocks(
    blocks: Iterable[bytes | str], *, memory: MemoryAssumption = "distinct", loop: bool = False
) -> list[Measurement]:
    """Measure blocks that are given as bytes or as hex."""
    texts = [block if isinstance(block, str) else block.hex() for block in blocks]
    return _measure_hex(texts, {}, Meter(Machine.prepare(find_toolchain())), Setting(memory, loop))


def measure_table(
    parts: Iterable[pa.Table],
    output: str | Path,
    machine: Machine,
    jobs: Jobs = ALL_CORES,
    *,
    memory: MemoryAssumption = "distinct",
    loop: bool = False,
) -> MeasureSummary:
    """Copy a table to `output`, with added columns of measured cycles for 100 iterations."""
    summary = MeasureSummary(Path(output), machine.cpu, memory)
    check_table_name(summary.table)
    check_outputs(files_behind(parts), summary.table)

    def counted(meter: Meter) -> Iterator[pa.Table]:
        for part in parts:
            table = with_measurements(part, meter, Setting(memory, loop))
            summary.measured += table["error"].null_count
            summary.errors.update(table["error"].drop_null().to_pylist())
            yield table

    with resuming(machine, summary.table, jobs) as meter:
        write_table(counted(meter), summary.table)
    return summary


def measure_rows(
    parts: Iterable[pa.Table], machine: Machine, setting: Setting, jobs: Jobs = ALL_CORES
) -> list[dict[str, Any]]:
    """The rows that `measure_table` would write, each with `cycles_per_iteration` added."""
    meter = Meter(machine, jobs)
    rows = [row for part in parts for row in with_measurements(part, meter, setting).to_pylist()]
    return [row | {"cycles_per_iteration": per_iteration(row["cycles"])} for row in rows]


def with_measurements(part: pa.Table, meter: Meter, setting: Setting) -> pa.Table:
    """Add the columns of a label table. Cycles that the input had stay, as `given_cycles`."""
    reasons = {}
    if INPUT_ERROR in part.column_names:
        reasons = {row: why for row, why in enumerate(part[INPUT_ERROR].to_pylist()) if why}
        part = part.drop_columns(INPUT_ERROR)
    measurements = _measure_hex(part["hex"].to_pylist(), reasons, meter, setting)

    def per_hundred(values: Iterable[float | None]) -> pa.Array:
        scaled = [value and round(value * ITERATIONS_IN_TABLES, 1) for value in values]
        return pa.array(scaled, pa.float64())

    columns = {
        "cycles": per_hundred(measurement.cycles for measurement in measurements),
        "spread": per_hundred(measurement.spread for measurement in measurements),
        "samples": pa.array([measurement.samples for measurement in measurements], pa.int64()),
        "timed_hex": pa.array([measurement.timed_hex for measurement in measurements], pa.string()),
        "error": pa.array([measurement.error for measurement in measurements], pa.string()),
        "cpu": pa.repeat(meter.machine.cpu, len(measurements)),
        "loop": pa.array([measurement.loop for measurement in measurements], pa.bool_()),
        "memory": pa.repeat(setting.memory, len(measurements)),
    }
    # Columns such as `measured_cpu` describe the input's cycles, so they are renamed with those.
    names = [f"given_{n}" if n in MEASURED_SETTING else n for n in part.column_names]
    return with_results(part.rename_columns(names), columns)


def _measure_hex(
    texts: list[str], reasons: dict[int, str], meter: Meter, setting: Setting
) -> list[Measurement]:
    """Measure blocks given as hex. `reasons` says, by row, why the input gave no bytes."""
    code = MachineCode.from_hex(texts)
    measurements = meter.measure(list(code), setting)
    for row, reason in (code.errors | reasons).items():
        measurements[row] = replace(measurements[row], error=reason)
    return measurements
