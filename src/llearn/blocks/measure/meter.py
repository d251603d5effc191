"""Measure blocks on this machine, and write them as a table of labels."""

import functools
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from llearn.blocks.io.inputs import INPUT_ERROR, files_behind
from llearn.blocks.io.labels import MEASURED_SETTING
from llearn.blocks.io.tables import check_table_name, with_results, write_table
from llearn.blocks.measure.machine import TOO_NOISY, Machine, Measurement, separate_cores, too_noisy
from llearn.blocks.model.file import Memory, Setting
from llearn.blocks.predict.tables import ITERATIONS_IN_TABLES
from llearn.blocks.x86.code import MachineCode
from llearn.core import Jobs, find_toolchain
from llearn.core.jobs import ALL_CORES
from llearn.core.store.cache import cache_home
from llearn.core.store.outputs import check_outputs

_BLOCKS_AT_ONCE = 64
_NOISY_BATCHES_IN_A_ROW = 8


class Meter:
    """Measures each distinct block once. With a journal, that holds over an interruption too."""

    def __init__(
        self, machine: Machine, jobs: Jobs = ALL_CORES, journal: TextIO | None = None
    ) -> None:
        self.machine = machine
        self._progress = jobs.progress
        self._jobs = Jobs(min(jobs.count, separate_cores()))
        self._journal = journal
        self._known: dict[tuple[str, str], Measurement] = {}
        for line in journal or ():
            with suppress(ValueError, TypeError):  # A kill may have cut it short.
                setting, block, *fields = json.loads(line)
                self._known[setting, block] = Measurement(*fields)

    def measure(
        self, blocks: Sequence[bytes], setting: Setting, stage: str = "measure"
    ) -> list[Measurement]:
        """Give a measurement for each block."""
        name = str(setting)
        new = [block for block in dict.fromkeys(blocks) if (name, block.hex()) not in self._known]
        batches = [new[i : i + _BLOCKS_AT_ONCE] for i in range(0, len(new), _BLOCKS_AT_ONCE)]
        work, noisy = functools.partial(self.machine.measure, setting=setting), 0
        with self._jobs.map(work, batches, stage) as results:
            for batch, found in zip(batches, results, strict=True):
                for block, measurement in zip(batch, found, strict=True):
                    self._remember(name, block.hex(), measurement)
                errors = Counter(measurement.error for measurement in found)
                noisy = noisy + 1 if errors[TOO_NOISY] > errors[None] else 0
                if noisy == _NOISY_BATCHES_IN_A_ROW:
                    raise too_noisy()
                self._progress(stage, len(self._known), 0)
        return [self._known[name, block.hex()] for block in blocks]

    def _remember(self, setting: str, block: str, measurement: Measurement) -> None:
        self._known[setting, block] = measurement
        if self._journal and measurement.error != TOO_NOISY:
            line = json.dumps([setting, block, *vars(measurement).values()])
            self._journal.write(f"\n{line}")


@contextmanager
def resuming(machine: Machine, purpose: Path, jobs: Jobs) -> Iterator[Meter]:
    """A meter whose journal is kept in the cache until the work for the file `purpose` is done."""
    # A home folder may be shared by many machines.
    key = os.fsencode(f"{os.uname().nodename} {machine.cpu} {purpose.resolve()}")
    path = cache_home() / "measuring" / hashlib.sha256(key).hexdigest()[:16]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+", buffering=1, errors="replace") as journal:
        journal.seek(0)
        yield Meter(machine, jobs, journal)
    path.unlink(missing_ok=True)


@dataclass
class MeasureSummary:
    """What went into a table of measurements."""

    table: Path
    cpu: str
    memory: Memory
    measured: int = 0
    errors: Counter[str] = field(default_factory=Counter)


def measure_blocks(
    blocks: Iterable[bytes | str], *, memory: Memory = "distinct", loop: bool = False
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
    memory: Memory = "distinct",
    loop: bool = False,
) -> MeasureSummary:
    """Write a table's rows and columns again, with cycles for 100 iterations beside them."""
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


def with_measurements(part: pa.Table, meter: Meter, setting: Setting) -> pa.Table:
    """Add the columns of a label table. Cycles that the input had stay, as `given_cycles`."""
    reasons = {}
    if INPUT_ERROR in part.column_names:
        reasons = {row: why for row, why in enumerate(part[INPUT_ERROR].to_pylist()) if why}
        part = part.drop_columns(INPUT_ERROR)
    found = _measure_hex(part["hex"].to_pylist(), reasons, meter, setting)

    def per_hundred(values: Iterable[float | None]) -> pa.Array:
        scaled = [value and round(value * ITERATIONS_IN_TABLES, 1) for value in values]
        return pa.array(scaled, pa.float64())

    columns = {
        "cycles": per_hundred(each.cycles for each in found),
        "spread": per_hundred(each.spread for each in found),
        "samples": pa.array([each.samples for each in found], pa.int64()),
        "timed_hex": pa.array([each.timed_hex for each in found], pa.string()),
        "error": pa.array([each.error for each in found], pa.string()),
        "cpu": pa.repeat(meter.machine.cpu, len(found)),
        "loop": pa.array([each.loop for each in found], pa.bool_()),
        "memory": pa.repeat(setting.memory, len(found)),
    }
    # What a prediction set aside as `measured_cpu` and so on was about the earlier cycles.
    names = [f"given_{n}" if n in MEASURED_SETTING else n for n in part.column_names]
    return with_results(part.rename_columns(names), columns)


def _measure_hex(
    texts: list[str], reasons: dict[int, str], meter: Meter, setting: Setting
) -> list[Measurement]:
    code = MachineCode.from_hex(texts)
    found = meter.measure(list(code), setting)
    for row, reason in (code.errors | reasons).items():
        found[row] = replace(found[row], error=reason)
    return found
