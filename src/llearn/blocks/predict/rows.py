"""Predictions as a stream of rows, for showing to a person: per iteration, with explanations."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from llearn.blocks.io.inputs import MAX_PATHS
from llearn.blocks.loops.rows import Row, by_loop, is_path, loop_cycles
from llearn.blocks.predict.explanation import MAX_INSTRUCTIONS, explain
from llearn.blocks.predict.predictor import Predictor
from llearn.blocks.predict.tables import per_iteration, with_predictions
from llearn.core import Jobs, UserError
lazy from llearn.blocks.loops.encoding import taken_branches
lazy from llearn.core.report import write_page

_MOST_BLOCKS_ON_A_PAGE = 200


class PredictedRows(Iterator[Row]):
    """The rows of a table of predictions, computed as they are asked for.

    Each also has `cycles_per_iteration` and `instruction_count`. With `explain_all`, or if the rows
    are one block or the paths of one loop, each has an `explanation` or else `no_explanation`,
    which says why. An explained path has `taken`, the indices of its taken branches.
    """

    def __init__(
        self, parts: Iterable[pa.Table], predictor: Predictor, jobs: Jobs, *, explain_all: bool
    ) -> None:
        self.predictor = predictor
        self.predicted = 0
        self.failed = 0
        rows = self._predict(parts, jobs)
        first = list(itertools.islice(rows, MAX_PATHS + 1))
        self._rows: Iterator[Row] = itertools.chain(first, rows)
        outermost = [g for g in by_loop(first) if not is_path(g[0]) or g[0]["depth"] == 1]
        if explain_all or (len(outermost) == 1 and len(first) <= MAX_PATHS):
            self._rows = map(self._explained, self._rows)

    def __next__(self) -> Row:
        return next(self._rows)

    def write_page(self, path: Path) -> list[Row]:
        """Write the rows' explanations as an HTML page. Give the rows that have none."""
        rows = list(itertools.islice(self, _MOST_BLOCKS_ON_A_PAGE + 1))
        if len(rows) > _MOST_BLOCKS_ON_A_PAGE:
            cause = f"A page explains at most {_MOST_BLOCKS_ON_A_PAGE} blocks."
            raise UserError(cause, "Give fewer, or have -o name a table.")
        groups = [(loop_cycles(g) if is_path(g[0]) else None, g) for g in by_loop(rows)]
        write_page(path, "llearn.blocks", "explanation.html", groups=groups)
        return [row for row in rows if "explanation" not in row]

    def _predict(self, parts: Iterable[pa.Table], jobs: Jobs) -> Iterator[Row]:
        for table, predictions in with_predictions(parts, self.predictor, jobs):
            self.failed += len(predictions.errors)
            self.predicted += len(predictions) - len(predictions.errors)
            for row, length in zip(table.to_pylist(), predictions.lengths.tolist(), strict=True):
                cycles = per_iteration(row["predicted_cycles"])
                yield row | {"cycles_per_iteration": cycles, "instruction_count": length}

    def _explained(self, row: Row) -> Row:
        if row["error"]:
            return row
        if (count := row["instruction_count"]) > MAX_INSTRUCTIONS:
            reason = f"it has {count:,} instructions, and the limit is {MAX_INSTRUCTIONS:,}"
            return row | {"no_explanation": reason}
        listing, line_offset = row.get("instructions"), row.get("line_offset")
        row = row | {"explanation": explain(row["hex"], self.predictor, listing, line_offset)}
        return row | {"taken": taken_branches(bytes.fromhex(row["hex"]))} if is_path(row) else row
