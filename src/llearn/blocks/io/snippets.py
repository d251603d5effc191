"""Choose the rows of a text, or of marked code: its regions, its one loop, or its basic blocks."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
from iced_x86 import FlowControl

from llearn.blocks.extract.cut import NEVER_FALLS_THROUGH, PADDING
from llearn.blocks.extract.routine import Routine
from llearn.blocks.io.markers import finder_of
from llearn.blocks.io.tables import INPUT_ERROR, ROWS_AT_ONCE
from llearn.blocks.loops.graph import JUMPS, Node
from llearn.blocks.loops.options import PathOptions
from llearn.blocks.loops.paths import LoopFinder
from llearn.blocks.loops.rows import PATH_SCHEMA, Row, path_rows


@dataclass
class Cutter:
    """Cuts routines into rows."""

    options: PathOptions
    looks_for_loops: bool
    has_split_loops: bool = False
    """Whether a loop of several blocks was not given as its paths, if they are looked for."""

    def rows(self, routine: Routine, is_whole_input: bool) -> Iterator[Row]:
        """A row for each region, or else for each basic block. One loop gives its paths."""
        for region in routine.regions:
            finder, start, end = finder_of(routine, region)
            name = region.name or _name(finder.routine, start)
            yield from self._paths(finder, region.name) or [_row(finder.routine, start, end, name)]
        if routine.regions:
            return
        start, end = routine.without_padding(routine.address, routine.end)
        finder = LoopFinder(routine, start, end)
        yield from self._paths(finder, "", is_whole_input) or _basic_blocks(finder, is_whole_input)

    def _paths(self, finder: LoopFinder, name: str, may_be_one_loop: bool = True) -> list[Row]:
        """The paths of code that is one loop of several blocks. Other code has none."""
        is_one_loop = may_be_one_loop and finder.is_one_loop()
        if not is_one_loop and (self.has_split_loops or not self.looks_for_loops):
            return []
        if not any(map(finder.branches_inside, finder.graph_loops)):
            return []
        if not is_one_loop:
            self.has_split_loops = True
            return []
        return [row for loop in finder.loops(self.options, name) for row in path_rows(loop)]


def as_tables(rows: list[Row]) -> Iterator[pa.Table]:
    """Make tables of rows. Columns that no row uses are left out."""
    names = ["name", "hex", "instructions", "line_offset", INPUT_ERROR]
    if any("path" in row for row in rows):
        names = PATH_SCHEMA.names
    elif all(row["line_offset"] is None for row in rows):
        names.remove("line_offset")
    schema = pa.schema([PATH_SCHEMA.field(name) for name in names])
    for batch in itertools.batched(rows, ROWS_AT_ONCE, strict=False):
        yield pa.Table.from_pylist(list(batch), schema)


def _basic_blocks(finder: LoopFinder, is_whole_input: bool) -> list[Row]:
    """Cut at jumps, their targets and functions. A call ends no block, and padding is none."""
    routine, nodes = finder.routine, finder.nodes
    is_one_block = finder.is_one_loop() and not any(node.flow in JUMPS for node in nodes[:-1])
    targets = {node.taken for node in nodes}
    spans: list[tuple[int, int]] = []
    for index, node in enumerate(nodes):
        is_leader = index in targets or node.start in routine.functions
        if index and (is_one_block or (not is_leader and _runs_on(nodes[index - 1], index))):
            spans[-1] = (spans[-1][0], node.end)
        else:
            spans.append((node.start, node.end))
    spans = [routine.without_padding(*span) for span in spans]
    code = [s for s in spans if any(i.mnemonic not in PADDING for i in routine.decoder(*s))]
    if is_whole_input and not code:  # Then the nops are what the user asks about.
        code = [(start, end) for start, end in spans if start < end]
    return [_row(routine, start, end, _name(routine, start)) for start, end in code]


def _runs_on(node: Node, following: int) -> bool:
    ends_block = node.flow in (FlowControl.CONDITIONAL_BRANCH, *NEVER_FALLS_THROUGH)
    return node.following == following and not ends_block


def _name(routine: Routine, start: int) -> str:
    has_place = start in routine.labels or routine.module
    return routine.name_of(start) if has_place else routine.function_at(start)[0]


def _row(routine: Routine, start: int, end: int, name: str) -> Row:
    error = routine.first_error(start, end)
    return {
        "name": name,
        "hex": None if error else routine.bytes_between(start, end).hex() or None,
        "instructions": "\n".join(routine.lines(start, end)),
        "line_offset": routine.line_offset(start),
        INPUT_ERROR: error,
    }
