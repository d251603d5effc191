"""Labels: blocks with measured cycles, on which a model is fitted and scored."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from llearn.blocks.io.inputs import BlockStream
from llearn.blocks.model.correction import SETTINGS, Setting
from llearn.blocks.predict.tables import ITERATIONS_IN_TABLES
from llearn.blocks.x86.code import MachineCode
from llearn.core import UserError
from llearn.core.kernel import Array

BHIVE = Setting("bhive", loop=False)
_COLUMNS = ("hex", "timed_hex", "cycles", "cpu", "memory", "loop")
MEASURED_SETTING = {f"measured_{name}": name for name in ("cpu", "memory", "loop")}
"""Where `predict` moves the columns that describe measured cycles, with their original names."""


@dataclass(frozen=True)
class Labels:
    """Arrays with one row for each measured block."""

    hex: Array
    cycles: Array
    """The measured cycles of one iteration."""
    setting: Array
    """The setting in which each block was measured, as an index into `SETTINGS`."""
    cpus: frozenset[str] = frozenset()
    """The CPUs that the table says its blocks were measured on."""

    @classmethod
    def from_tables(cls, parts: Iterable[pa.Table], assumed: Setting = BHIVE) -> Labels:
        """Take the rows with bytes and positive cycles. A table may name each row's setting."""
        codes, cycles, settings, cpus = [], [], [], set()
        row_count = 0
        for part in parts:
            if "cycles" not in part.column_names:
                raise UserError("The labels have no cycles column.", "Give measured blocks.")
            columns = [c for c in (*_COLUMNS, *MEASURED_SETTING) if c in part.column_names]
            for given in part.select(columns).to_pylist():
                row = {MEASURED_SETTING.get(name, name): value for name, value in given.items()}
                row_count += 1
                if row["hex"] and 0 < (row["cycles"] or 0) < np.inf:
                    codes.append((row.get("timed_hex") or row["hex"]).strip().lower())
                    cycles.append(row["cycles"] / ITERATIONS_IN_TABLES)
                    settings.append(_setting_of(row, assumed))
                    cpus.add(str(row.get("cpu") or ""))
        if not codes:
            raise UserError("No row has both a block and its cycles.", "Give measured blocks.")
        if row_count > len(codes) and isinstance(parts, BlockStream):
            parts.notes.add(
                f"Rows left out for want of a block or of cycles: {row_count - len(codes):,}."
            )
        arrays = (np.array(codes, object), np.array(cycles), np.array(settings))
        return cls(*arrays, frozenset(cpus - {""}))

    def __len__(self) -> int:
        return len(self.cycles)

    def __getitem__(self, rows: Array) -> Labels:
        return Labels(self.hex[rows], self.cycles[rows], self.setting[rows], self.cpus)

    def __add__(self, more: Labels) -> Labels:
        return Labels(
            np.concatenate([self.hex, more.hex]),
            np.concatenate([self.cycles, more.cycles]),
            np.concatenate([self.setting, more.setting]),
            self.cpus | more.cpus,
        )

    def code(self) -> MachineCode:
        """The blocks' bytes."""
        return MachineCode.from_hex(self.hex.tolist())

    def settings(self) -> list[Setting]:
        """The settings in which the blocks were measured."""
        return [SETTINGS[index] for index in np.unique(self.setting)]

    def measured_in(self, setting: Setting) -> Labels:
        """The rows of one setting."""
        return self[self.setting == SETTINGS.index(setting)]

    def held_out(self) -> Array:
        """A mask of the tenth of the rows that llearn never fits on, by a hash of their bytes."""
        return np.array([zlib.crc32(block) % 10 == 0 for block in self.code()])


def _setting_of(row: dict[str, object], assumed: Setting) -> int:
    loop = row.get("loop")
    is_loop = assumed.loop if loop in (None, "") else str(loop).lower() in ("true", "1", "yes")
    memory = str(row.get("memory") or assumed.memory).lower()
    if (memory, is_loop) not in SETTINGS:
        raise UserError(f"The memory column holds {memory!r}.", "Write distinct or bhive.")
    return SETTINGS.index((memory, is_loop))  # type: ignore[arg-type]
