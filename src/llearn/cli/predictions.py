"""Show predictions on the screen, where cycles are for one iteration."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from llearn.blocks import Predictor
from llearn.blocks.annotate import ITERATIONS_IN_TABLES, with_predictions
from llearn.cli import output as out
from llearn.core import Jobs

MEMORY_ASSUMPTIONS = {
    "distinct": "different pointers point apart",
    "bhive": "every pointer is the same, as in BHive's harness",
}
_BLOCK_WIDTH = 70


def show_predictions(
    parts: Iterable[pa.Table], predictor: Predictor, jobs: int | None, as_json: bool
) -> int:
    """Print a line for each block, as it is predicted, and give the exit status."""
    predicted = failed = 0

    def rows() -> Iterator[dict[str, Any]]:
        nonlocal predicted, failed
        for table, found in with_predictions(
            parts, predictor, Jobs() if jobs is None else Jobs(jobs)
        ):
            failed += len(found.errors)
            predicted += len(found) - len(found.errors)
            for row in table.to_pylist():
                cycles = row["predicted_cycles"]
                yield row | {
                    "cycles_per_iteration": cycles and round(cycles / ITERATIONS_IN_TABLES, 3)
                }

    (_say_json if as_json else _say_lines)(rows(), predictor)
    if failed:
        out.note(f"{out.counted(failed, 'row')} failed.")
    return 0 if predicted else 1


def _say_json(rows: Iterator[dict[str, Any]], predictor: Predictor) -> None:
    """Stream one document. Nothing is printed until the input has proved readable."""
    head = json.dumps({"cpu": predictor.model.cpu, "memory": predictor.memory})[:-1]
    opening = f'{head}, "blocks": ['
    for row in rows:
        sys.stdout.write(opening + json.dumps(out.plain(row)))
        opening = ", "
    sys.stdout.write(f"{opening.removesuffix(', ')}]}}\n")


def _say_lines(rows: Iterator[dict[str, Any]], predictor: Predictor) -> None:
    any_unfitted = False
    for number, row in enumerate(rows):
        if not number:
            assumption = MEMORY_ASSUMPTIONS[predictor.memory]
            out.say(f"Cycles per iteration on {predictor.model.cpu}; {assumption}.")
            out.say(f"{'cycles':>8}   {'run as':8}  {'bottleneck':17}  block")
        if row["error"]:
            out.say(f"{'error':>8}   {row['error']}  {_label(row)}")
            continue
        any_unfitted |= not row["fitted"]
        mark, way = " " if row["fitted"] else "*", "loop" if row["loop"] else "unrolled"
        cycles = f"{row['cycles_per_iteration']:8.2f}{mark}"
        out.say(f"{cycles}  {way:8}  {row['bottleneck']:17}  {_label(row)}")
    if any_unfitted:
        out.say("* The bounds alone: the model is not fitted for this case.")


def _label(row: dict[str, Any]) -> str:
    name = (
        f"{row['function']}+{row['offset']}"
        if {"function", "offset"} <= row.keys()
        else row.get("name")
    )
    code = "; ".join((row.get("instructions") or row["hex"] or "").splitlines())
    text = f"{name}: {code}" if name else code
    return text if len(text) <= _BLOCK_WIDTH else f"{text[: _BLOCK_WIDTH - 3]}..."
