"""Join a run's functions to the project's, and give each block its share of the samples.

A program need not have the code that clang gives the study. So in the table of blocks, a function
that ran has the blocks that the program has.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import iced_x86 as iced
import pyarrow as pa
import pyarrow.compute as pc

from llearn.blocks.extract.cut import cut_function
from llearn.blocks.extract.extraction import BLOCK_SCHEMA, block_row
from llearn.blocks.extract.functions import BinaryFunction
from llearn.core import Module, Toolchain
from llearn.core.project.languages import LANGUAGE_OF_SUFFIX
from llearn.workflows.studies.heat.functions import Heat, HotFunction, Site, look_up_places, stem_of
from llearn.workflows.studies.machine_code import StudiedModule
from llearn.workflows.studies.sources import Sources

type _Row = dict[str, Any]
_ROWS_AT_ONCE = 30_000
_LEAST_LIBRARY_SHARE = 0.001


class _Definition(NamedTuple):
    """A function of the project that has the name of one that ran."""

    module: Module
    symbol: str
    size: int
    rows: list[_Row]


class BlockShares:
    """Adds the column `share` to a stream of modules' blocks. Without a run, it is null."""

    def __init__(self, heat: Heat | None, sources: Sources, toolchain: Toolchain) -> None:
        self._heat, self._sources, self._toolchain = heat, sources, toolchain
        self._own = [f for f in heat.functions if not f.is_library] if heat else []
        self._stems = {stem_of(function.symbol) for function in self._own}
        self._definitions: dict[str, list[_Definition]] = defaultdict(list)

    def added_to(self, table: pa.Table, code: StudiedModule) -> pa.Table:
        """A module's blocks with shares. Those of functions that may have run wait for `rest`."""
        sizes = {f.symbol: f.size for f in code.size.functions if stem_of(f.symbol) in self._stems}
        is_held = pc.is_in(table["function"], pa.array(list(sizes), pa.string()))
        held = table.filter(is_held).to_pylist()
        for symbol, size in sizes.items():
            rows = [row for row in held if row["function"] == symbol]
            definition = _Definition(code.module, symbol, size or 0, rows)
            self._definitions[stem_of(symbol)].append(definition)
        table = table.filter(pc.invert(is_held))
        share = pa.scalar(0 if self._heat else None, pa.float64())
        return table.append_column("share", pa.repeat(share, table.num_rows))

    def rest(self) -> Iterator[tuple[pa.Table, pa.Array]]:
        """The blocks that waited and then those that ran, in at least one part, with their shares.

        This also tells each function that ran which module it is from.
        """
        replaced = self._join_functions()
        gone = set(map(id, replaced.values()))
        waiting = (d for each in self._definitions.values() for d in each if id(d) not in gone)
        yield _as_table([row | {"share": 0.0} for definition in waiting for row in definition.rows])
        part: list[tuple[HotFunction, _Row]] = []
        for function in self._heat.functions if self._heat else ():
            least = _LEAST_LIBRARY_SHARE if function.is_library else 0
            if function.share > least or function in replaced:
                rows = _rows_of(function, replaced.get(function))
                part += ((function, row) for row in rows if row["share"] or not function.is_library)
            if len(part) >= _ROWS_AT_ONCE:
                yield self._with_places(part)
                part = []
        yield self._with_places(part)

    def _join_functions(self) -> dict[HotFunction, _Definition]:
        """Find each function's module, and give the definitions whose blocks are to be replaced."""
        look_up_places((Site(f, f.start) for f in self._own), self._toolchain)
        replaced = {}
        for function in self._own:
            definition = self._definition_of(function)
            function.module = definition.module if definition else self._module_by_file(function)
            if definition and definition.symbol == function.symbol and function.read_routine:
                replaced[function] = definition
        return replaced

    def _definition_of(self, function: HotFunction) -> _Definition | None:
        """Static functions of several files may share a name, as may each program's `main`."""
        stack = function.places.get(function.start)
        file = Path(stack[0].file).name if stack else None

        def may_be(definition: _Definition) -> bool:
            own_file = next((row["file"] for row in definition.rows if row["file"]), None)
            if file and own_file and Path(own_file).name != file:
                return False
            if (
                stack
                and own_file == definition.module.path
                and not self._sources.find(stack[0].file)
            ):
                return False  # It is from another project's file of the same name.
            is_named = Path(function.source).suffix in LANGUAGE_OF_SUFFIX
            return not is_named or Path(function.source).name == Path(definition.module.path).name

        return min(
            filter(may_be, self._definitions.get(stem_of(function.symbol), ())),
            key=lambda each: (each.symbol != function.symbol, abs(each.size - function.size)),
            default=None,
        )

    def _module_by_file(self, function: HotFunction) -> Module | None:
        """The module of a function that the program's compiler kept, and that clang inlined."""
        stack = function.places.get(function.start)
        if stack and (module := self._sources.module_of(stack[0].file)):
            return module
        return None if stack else self._sources.module_called(function.source)

    def _with_places(self, part: list[tuple[HotFunction, _Row]]) -> tuple[pa.Table, pa.Array]:
        sites = [Site(function, function.start + row["offset"]) for function, row in part]
        look_up_places(sites, self._toolchain)
        for (function, row), site in zip(part, sites, strict=True):
            if (stack := function.places.get(site.address)) and stack[0].line:
                row |= {"file": self._sources.shown(stack[0].file), "line": stack[0].line}
        return _as_table([row for _, row in part])


def _as_table(rows: list[_Row]) -> tuple[pa.Table, pa.Array]:
    shares = pa.array([row["share"] for row in rows], pa.float64())
    return pa.Table.from_pylist(rows, BLOCK_SCHEMA), shares


def _rows_of(function: HotFunction, definition: _Definition | None) -> Iterator[_Row]:
    """A function's blocks as the program has them. If clang's are the same, they tell more."""
    if (routine := function.routine) is None:
        return
    whole = BinaryFunction(
        function.symbol, routine.address, routine.code, routine.line_offset(routine.address)
    )
    known = definition.rows if definition and _is_same_code(function, definition) else []
    by_offset = {row["offset"]: row for row in known}
    module = function.module.name if function.module else function.program
    blocks = list(cut_function(whole, routine.symbols, [whole.address + at for at in by_offset]))
    # Padding between blocks may run too, and counts for the block after it.
    heat = sorted(function.heat.items(), reverse=True)
    for block in blocks:
        share = 0.0
        while heat and (heat[-1][0] < block.address + len(block.code) or block is blocks[-1]):
            share += heat.pop()[1]
        row = block_row(module, whole, block)
        yield by_offset.get(row["offset"], {}) | row | {"share": share}


def _is_same_code(function: HotFunction, definition: _Definition) -> bool:
    """Whether each of clang's blocks is in the program, but for the addresses in it."""
    code = function.routine.code if function.routine else b""

    def outline(block: bytes) -> list[tuple[int, int]]:
        return [
            (len(instruction), instruction.flow_control) for instruction in iced.Decoder(64, block)
        ]

    return definition.size == function.size and all(
        outline(block) == outline(code[row["offset"] : row["offset"] + len(block)])
        for row in definition.rows
        for block in [bytes.fromhex(row["hex"])]
    )
