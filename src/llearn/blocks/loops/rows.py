"""Paths as the rows of a table of blocks, and what those rows say about each loop."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from llearn.blocks.io.tables import INPUT_ERROR
lazy from llearn.blocks.loops.paths import Loop

type Row = dict[str, Any]
PATH_SCHEMA = pa.schema(
    [
        ("name", pa.string()),
        ("module", pa.string()),
        ("function", pa.string()),
        ("offset", pa.int64()),
        ("depth", pa.int64()),
        ("frequency", pa.float64()),
        ("path", pa.int64()),
        ("paths", pa.int64()),
        ("through", pa.string()),
        ("share", pa.float64()),
        ("remarks", pa.string()),
        ("hex", pa.string()),
        ("instructions", pa.string()),
        ("line_offset", pa.int64()),
        (INPUT_ERROR, pa.string()),
    ]
)
MOST_COUNTED = 10**18
"""A loop with more paths than this is said to have this many, so that the number fits a table."""


@dataclass(frozen=True)
class LoopCycles:
    """The cycles of one iteration of a loop, over the paths that have a figure."""

    name: str
    module: str | None
    depth: int
    paths: int
    """How many paths the loop has."""
    paths_with_cycles: int
    least: float | None
    most: float | None
    mean: float | None
    """The mean weighted by the paths' shares, if those are known."""
    share: float | None
    """The share of the iterations that the mean covers."""
    remarks: list[str]

    @property
    def headline(self) -> str:
        """Such as `2 paths, 3.00 to 5.00 cycles per iteration, 3.50 on average.`"""
        count = f"at least {MOST_COUNTED:.0e}" if self.paths >= MOST_COUNTED else f"{self.paths:,}"
        text = "1 path" if self.paths == 1 else f"{count} paths"
        if self.least is None or self.most is None:
            return f"{text}."
        if self.paths_with_cycles < self.paths:
            text = f"{self.paths_with_cycles:,} of {text}"
        cycles = " to ".join(dict.fromkeys([f"{self.least:.2f}", f"{self.most:.2f}"]))
        text += f", {cycles} cycles per iteration"
        if self.mean is not None and self.share is not None and self.paths > 1:
            text += f", {self.mean:.2f} on average"
            if self.share < 0.995:
                text += f" over {self.share:.0%} of the iterations"
        return f"{text}."


def path_rows(loop: Loop) -> list[Row]:
    """A row for each path that a loop keeps."""
    shared = {
        "name": loop.name,
        "module": loop.module,
        "function": loop.function or None,
        "offset": loop.offset,
        "depth": loop.depth,
        "frequency": loop.frequency,
        "paths": min(loop.path_count, MOST_COUNTED),
        "remarks": "\n".join(loop.remarks) or None,
    }
    return [
        shared
        | {
            "path": number,
            "through": " ".join(path.through),
            "share": path.share,
            "hex": path.hex,
            "instructions": path.instructions,
            "line_offset": path.line_offset,
            INPUT_ERROR: path.error,
        }
        for number, path in enumerate(loop.paths, 1)
    ]


def has_paths(columns: Iterable[str]) -> bool:
    """Whether a table with these columns is one of paths."""
    return {"name", "depth", "path", "paths", "through", "share", "remarks"} <= set(columns)


def is_path(row: Mapping[str, Any]) -> bool:
    """Whether a row is a path through a loop, and not a plain block."""
    return "through" in row and has_paths(row) and bool(row["path"])


def by_loop(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Group the paths of each loop. Any other row is a group of its own."""
    group: list[Row] = []
    for row in rows:
        if group and not (is_path(row) and _continues(group[-1], row)):
            yield group
            group = []
        if is_path(row):
            group.append(row)
        else:
            yield [row]
    if group:
        yield group


def _continues(before: Row, row: Row) -> bool:
    return bool(before["name"] == row["name"] and before["path"] < row["path"])


def loop_cycles(rows: list[Row]) -> LoopCycles:
    """Sum up one loop's rows, which have `cycles_per_iteration`."""
    first = rows[0]
    timed = [row for row in rows if row["cycles_per_iteration"] is not None]
    cycles = [row["cycles_per_iteration"] for row in timed]
    share = sum(row["share"] or 0 for row in timed)
    weighted = sum((row["share"] or 0) * row["cycles_per_iteration"] for row in timed)
    return LoopCycles(
        name=first["name"],
        module=first.get("module") or None,
        depth=first["depth"],
        paths=first["paths"] or len(rows),
        paths_with_cycles=len(timed),
        least=min(cycles, default=None),
        most=max(cycles, default=None),
        mean=round(weighted / share, 3) if share else None,
        share=round(share, 6) if share else None,
        remarks=(first["remarks"] or "").splitlines(),
    )
