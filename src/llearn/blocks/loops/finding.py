"""Find the loops of a whole input."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from llearn.blocks.extract.routine import Routine
from llearn.blocks.io.inputs import MAX_PATHS, read_routines
from llearn.blocks.io.markers import finder_of
from llearn.blocks.io.tables import ROWS_AT_ONCE, Notes
from llearn.blocks.loops.graph import may_loop
from llearn.blocks.loops.options import PathOptions
from llearn.blocks.loops.paths import Loop, LoopFinder
from llearn.blocks.loops.rows import PATH_SCHEMA, has_paths, path_rows
from llearn.blocks.loops.sources import is_extracted, table_routines
from llearn.core import Toolchain, UserError
lazy from llearn.blocks.predict.predictor import Predictor

_NAMES_IN_A_NOTE = 3


def find_loops(
    source: str | Path | pa.Table,
    *,
    function: str | None = None,
    llvm: Toolchain | Path | None = None,
    max_paths: int = MAX_PATHS,
    predictor: Predictor | None = None,
    notes: Notes | None = None,
) -> Iterator[Loop]:
    """The loops of anything that `read_blocks` reads, or of a table that `extract` made.

    Sentences about what could not be followed are added to `notes`.
    """
    notes = set() if notes is None else notes
    if isinstance(source, pa.Table):
        routines = table_routines([source], notes)
    else:
        routines = read_routines(source, function, llvm, notes)
    return loops_of(routines, PathOptions(max_paths, predictor), notes)


def loops_of(routines: Iterable[Routine], options: PathOptions, notes: Notes) -> Iterator[Loop]:
    """The loops of some routines. Of a routine that has regions, only the loops in those."""
    indirect: dict[str, None] = {}
    count = 0
    for region, finder in _finders(routines):
        for loop in finder.loops(options, region):
            count += 1
            yield loop
        for start in finder.indirect_jumps_in_loops():
            indirect[finder.routine.function_at(start)[0] or "the code"] = None
    if indirect:
        names = ", ".join(itertools.islice(indirect, _NAMES_IN_A_NOTE))
        if len(indirect) > _NAMES_IN_A_NOTE:
            names += f" and {len(indirect) - _NAMES_IN_A_NOTE:,} more"
        notes.add(f"Indirect jumps are not followed, so loops or paths may be missing in {names}.")
    if not count:
        notes.add("No loop was found. Without --paths, the rows are basic blocks.")


def path_tables(loops: Iterable[Loop]) -> Iterator[pa.Table]:
    """Stream a row for each path of some loops, as at least one table of blocks."""
    rows = itertools.chain.from_iterable(map(path_rows, loops))
    batches = itertools.batched(rows, ROWS_AT_ONCE // 4, strict=False)
    for batch in itertools.chain([next(batches, ())], batches):
        yield pa.Table.from_pylist(list(batch), PATH_SCHEMA)


def has_split_loops(routines: Iterable[Routine]) -> bool:
    """Whether any loop is more than one block. The search ends at the first."""
    return any(len(loop.body) > 1 for _, f in _finders(routines) for loop in f.graph_loops)


def table_has_split_loops(part: pa.Table) -> bool:
    """The same for a part of any table. One whose loops cannot be found has none."""
    if not is_extracted(part.column_names) or has_paths(part.column_names):
        return False
    try:
        return has_split_loops(table_routines([part], set()))
    except UserError:
        return False


def _finders(routines: Iterable[Routine]) -> Iterator[tuple[str, LoopFinder]]:
    """The graph of each region, with its name, and of each unmarked routine that may loop."""
    for routine in routines:
        for region in routine.regions:
            yield region.name, finder_of(routine, region)[0]
        start, end = routine.without_padding(routine.address, routine.end)
        if not routine.regions and may_loop(routine, start, end):
            yield "", LoopFinder(routine, start, end)
