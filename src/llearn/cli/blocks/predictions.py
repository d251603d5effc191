"""Show predictions and measurements on the screen, where cycles are for one iteration."""

import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from llearn.blocks.model.file import MEMORY_ASSUMPTIONS
from llearn.blocks.predict.explanation import (
    MAX_INSTRUCTIONS,
    Explanation,
    explain,
    write_explanations,
)
from llearn.blocks.predict.predictor import Predictor
from llearn.blocks.predict.tables import ITERATIONS_IN_TABLES, with_predictions
from llearn.cli import output as out
from llearn.core import Jobs, UserError

Row = dict[str, Any]
NOT_FITTED = "The model is not fitted for this case, so these are the bounds alone."
_BLOCK_WIDTH = 70
_BAR_WIDTH = 24
_MOST_BLOCKS_ON_A_PAGE = 200


class Screen:
    """Predicts rows as they are printed. One block on its own is explained."""

    def __init__(
        self, parts: Iterable[pa.Table], predictor: Predictor, jobs: Jobs, explain_all: bool
    ) -> None:
        self._predictor = predictor
        self._predicted = self._failed = 0
        rows = self._predict(parts, jobs)
        first = list(itertools.islice(rows, 2))
        self._rows: Iterator[Row] = itertools.chain(first, rows)
        if explain_all or len(first) == 1:
            self._rows = map(self._explained, self._rows)

    def status(self) -> int:
        """Count the failures, and give the exit status."""
        if self._failed:
            out.note(f"{out.counted(self._failed, 'row')} failed.")
        return 0 if self._predicted else 1

    def say_json(self) -> None:
        """Stream one document."""
        head = json.dumps({"cpu": self._predictor.model.cpu, "memory": self._predictor.memory})
        sys.stdout.write(f'{head[:-1]}, "blocks": [')
        for number, row in enumerate(self._rows):
            sys.stdout.write(", " * bool(number) + json.dumps(out.plain(row)))
        sys.stdout.write("]}\n")

    def say_text(self) -> None:
        """Print a line or an explanation for each block."""
        has_heading = any_unfitted = False
        for number, row in enumerate(self._rows):
            if "explanation" in row:
                for line in [""] * bool(number) + [_name(row)] * bool(_name(row)):
                    out.say(line)
                _say_explanation(row["explanation"])
                continue
            if not has_heading:
                has_heading, assumption = True, MEMORY_ASSUMPTIONS[self._predictor.memory]
                out.say(f"Cycles per iteration on {self._predictor.model.cpu}; {assumption}.")
                out.say(f"{'cycles':>8}   {'run as':8}  {'bottleneck':17}  block")
            any_unfitted |= not (row["fitted"] or row["error"])
            out.say(_line(row))
        if any_unfitted:
            out.say(f"* {NOT_FITTED}")

    def write_page(self, path: Path) -> None:
        """Explain the blocks in HTML."""
        rows = list(itertools.islice(self._rows, _MOST_BLOCKS_ON_A_PAGE + 1))
        if len(rows) > _MOST_BLOCKS_ON_A_PAGE:
            cause = f"A page explains at most {_MOST_BLOCKS_ON_A_PAGE} blocks."
            raise UserError(cause, "Give fewer, or have -o name a table.")
        out.note(*(_line(row).strip() for row in rows if row["error"]))
        write_explanations([row["explanation"] for row in rows if "explanation" in row], path)

    def _predict(self, parts: Iterable[pa.Table], jobs: Jobs) -> Iterator[Row]:
        for table, found in with_predictions(parts, self._predictor, jobs):
            self._failed += len(found.errors)
            self._predicted += len(found) - len(found.errors)
            for row, length in zip(table.to_pylist(), found.lengths.tolist(), strict=True):
                cycles = row["predicted_cycles"]
                each = cycles and round(cycles / ITERATIONS_IN_TABLES, 3)
                yield row | {"cycles_per_iteration": each, "instruction_count": length}

    def _explained(self, row: Row) -> Row:
        if row["error"] or row["instruction_count"] > MAX_INSTRUCTIONS:
            return row
        return row | {"explanation": explain(row["hex"], self._predictor, row.get("instructions"))}


def say_measurements(rows: list[Row], cpu: str, memory: str, as_json: bool) -> None:
    """Print the rows of a table of labels."""
    for row in rows:
        cycles = row["cycles"]
        row["cycles_per_iteration"] = cycles and round(cycles / ITERATIONS_IN_TABLES, 3)
    if as_json:
        out.say_json({"cpu": cpu, "memory": memory, "blocks": rows})
        return
    out.say(f"Cycles per iteration, measured on {cpu}; {MEMORY_ASSUMPTIONS[memory]}.")
    out.say(f"{'cycles':>8}  {'spread':>6}  samples  {'run as':8}  block")
    for row in rows:
        if row["error"]:
            out.say(_line(row))
            continue
        figures = f"{row['cycles_per_iteration']:8.2f}  {row['spread'] / ITERATIONS_IN_TABLES:6.2f}"
        out.say(f"{figures}  {row['samples']:7}  {_way(row):8}  {_label(row)}")


def _way(row: Row) -> str:
    return "loop" if row["loop"] else "unrolled"


def _name(row: Row) -> str:
    return (
        f"{row['function']}+{row['offset']}"
        if {"function", "offset"} <= row.keys()
        else row.get("name") or ""
    )


def _label(row: Row) -> str:
    code = "; ".join((row.get("instructions") or row["hex"] or "").splitlines())
    label = f"{_name(row)}: {code}" if _name(row) else code
    return label if len(label) <= _BLOCK_WIDTH else f"{label[: _BLOCK_WIDTH - 3]}..."


def _line(row: Row) -> str:
    if row["error"]:
        return f"{'error':>8}   {row['error']}  {_label(row)}"
    cycles = f"{row['cycles_per_iteration']:8.2f}{' ' if row['fitted'] else '*'}"
    return f"{cycles}  {_way(row):8}  {row['bottleneck']:17}  {_label(row)}"


def _say_explanation(block: Explanation) -> None:
    out.say(f"{block.cycles:.2f} cycles per iteration {block.assumptions}.")
    if block.interval:
        out.say("Nine in ten measurements lie between {:.2f} and {:.2f}.".format(*block.interval))
    else:
        out.say(NOT_FITTED)
    out.say(f"Bottleneck: {block.bottleneck}\n")
    largest = max(block.bounds.values())
    bars = [
        (name, f"{c:.2f}", "#" * round(_BAR_WIDTH * c / largest))
        for name, c in block.bounds.items()
        if c
    ]
    out.say_table(bars, "<><")
    out.say()
    rows = [("chain", "uops", "latency", *block.ports, "")]
    for step in block.instructions:
        ports = (f"{step.ports[unit]:.2f}" if unit in step.ports else "." for unit in block.ports)
        rows.append(
            ("*" * step.critical, str(step.micro_ops), str(step.latency), *ports, step.text)
        )
    rows.append(("", "", "in all", *(f"{cycles:.2f}" for cycles in block.ports.values()), ""))
    out.say_table(rows, ">" * (len(rows[0]) - 1) + "<")
