"""A study's `functions.parquet`: a row for each function of the project, and for each that ran."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from llearn.blocks.io.tables import write_table
from llearn.core import Toolchain
from llearn.core.store.files import printable
from llearn.workflows.studies.findings import CostedFunction
from llearn.workflows.studies.heat.functions import Heat
from llearn.workflows.studies.machine_code import StudiedModule
from llearn.workflows.studies.sources import Sources

FUNCTION_SCHEMA = pa.schema(
    [
        ("function", pa.string()),
        ("name", pa.string()),
        ("module", pa.string()),
        ("file", pa.string()),
        ("line", pa.int64()),
        ("bytes", pa.int64()),
        ("stack_bytes", pa.int64()),
        ("cycles", pa.float64()),
        ("calls", pa.int64()),
        ("share", pa.float64()),
        ("program", pa.string()),
    ]
)


@dataclass(slots=True)
class _Row:
    function: str
    module: str | None
    bytes: int | None
    stack_bytes: int | None = None
    file: str | None = None
    line: int | None = None
    cycles: float | None = None
    calls: int | None = None
    share: float | None = None
    program: str | None = None


class FunctionTable:
    """Gathers the rows. A function that several modules share has one, under the first."""

    def __init__(self) -> None:
        self._rows: dict[object, _Row] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, code: StudiedModule, costed: list[CostedFunction]) -> None:
        """Add a module's functions, given those that have blocks."""
        by_symbol = {function.name: function for function in costed if function.blocks}
        for function in code.size.functions:
            row = _Row(function.symbol, code.module.name, function.size, function.frame)
            row.file, row.line = function.file, function.line
            if known := by_symbol.get(function.symbol):
                row.calls, row.cycles = known.calls, round(known.cost, 2)
            key = function.symbol if function.is_shared else (code.module.name, function.symbol)
            self._rows.setdefault(key, row)

    def add_run(self, heat: Heat, sources: Sources) -> None:
        """Give every row its share, and add the functions that ran and are not the project's."""
        for row in self._rows.values():
            row.share = 0
        for function in filter(lambda function: function.share, heat.functions):
            module = function.module.name if function.module else None
            key = self._key(module, function.symbol) if module else function
            row = self._rows.setdefault(key, _Row(function.symbol, module, None))
            # One function may run in several programs, of which the hottest comes first.
            if not row.share:
                row.program, row.bytes = function.program, function.size or None
            row.share = (row.share or 0) + function.share
            if not row.file and (stack := function.places.get(function.start)):
                row.file, row.line = sources.shown(stack[0].file), stack[0].line or None

    def write(self, path: Path, toolchain: Toolchain) -> None:
        """Write the hottest first, and otherwise keep the project's order."""
        rows = sorted(self._rows.values(), key=lambda row: -(row.share or 0))
        symbols = [printable(row.function) for row in rows]
        names = toolchain.demangle(symbols)
        columns = {name: [getattr(row, name) for row in rows] for name in _Row.__slots__}
        columns |= {"function": symbols, "name": [names[symbol] for symbol in symbols]}
        columns["program"] = [row.program and printable(row.program) for row in rows]
        write_table([pa.table(columns, FUNCTION_SCHEMA)], path)

    def _key(self, module: str, symbol: str) -> object:
        """A module's own definition, or else one that it shares."""
        is_shared = (module, symbol) not in self._rows and symbol in self._rows
        return symbol if is_shared else (module, symbol)
