"""Predictions as a stream of rows, for showing to a person: per iteration, with explanations."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from llearn.blocks.predict.explanation import MAX_INSTRUCTIONS, explain, write_explanations
from llearn.blocks.predict.predictor import Predictor
from llearn.blocks.predict.tables import per_iteration, with_predictions
from llearn.core import Jobs, UserError

type Row = dict[str, Any]
_MOST_BLOCKS_ON_A_PAGE = 200


class PredictedRows(Iterator[Row]):
    """The rows of a table of predictions, computed as they are asked for.

    Each also has `cycles_per_iteration` and `instruction_count`. With `explain_all`, or if it is
    the only one, a block that can be explained has an `explanation` too.
    """

    def __init__(
        self, parts: Iterable[pa.Table], predictor: Predictor, jobs: Jobs, *, explain_all: bool
    ) -> None:
        self.predictor = predictor
        self.predicted = 0
        self.failed = 0
        rows = self._predict(parts, jobs)
        first_two = list(itertools.islice(rows, 2))
        self._rows: Iterator[Row] = itertools.chain(first_two, rows)
        if explain_all or len(first_two) == 1:
            self._rows = map(self._explained, self._rows)

    def __next__(self) -> Row:
        return next(self._rows)

    def write_page(self, path: Path) -> list[Row]:
        """Write the rows' explanations as an HTML page. Give the rows that have an error."""
        rows = list(itertools.islice(self, _MOST_BLOCKS_ON_A_PAGE + 1))
        if len(rows) > _MOST_BLOCKS_ON_A_PAGE:
            cause = f"A page explains at most {_MOST_BLOCKS_ON_A_PAGE} blocks."
            raise UserError(cause, "Give fewer, or have -o name a table.")
        write_explanations([row["explanation"] for row in rows if "explanation" in row], path)
        return [row for row in rows if row["error"]]

    def _predict(self, parts: Iterable[pa.Table], jobs: Jobs) -> Iterator[Row]:
        for table, predictions in with_predictions(parts, self.predictor, jobs):
            self.failed += len(predictions.errors)
            self.predicted += len(predictions) - len(predictions.errors)
            for row, length in zip(table.to_pylist(), predictions.lengths.tolist(), strict=True):
                cycles = per_iteration(row["predicted_cycles"])
                yield row | {"cycles_per_iteration": cycles, "instruction_count": length}

    def _explained(self, row: Row) -> Row:
        if row["error"] or row["instruction_count"] > MAX_INSTRUCTIONS:
            return row
        return row | {"explanation": explain(row["hex"], self.predictor, row.get("instructions"))}
