"""Predict whole loops."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from llearn.blocks.loops.finding import path_tables
from llearn.blocks.loops.paths import Loop
from llearn.blocks.loops.rows import LoopCycles, loop_cycles
from llearn.blocks.predict.predictor import Predictor
from llearn.blocks.predict.tables import per_iteration, with_predictions
from llearn.core import Jobs


@dataclass(frozen=True)
class PredictedLoop:
    """A loop with its cycles for one iteration. The lists have an item for each of `loop.paths`."""

    loop: Loop
    cycles: LoopCycles
    path_cycles: list[float | None]
    bottlenecks: list[str | None]
    errors: list[str | None]


def predict_loops(loops: Iterable[Loop], predictor: Predictor) -> Iterator[PredictedLoop]:
    """Predict each path of some loops, and give each loop's range and weighted mean."""
    loops, ahead = itertools.tee(loops)
    rows = (
        row | {"cycles_per_iteration": per_iteration(row["predicted_cycles"])}
        for table, _ in with_predictions(path_tables(ahead), predictor, Jobs(1))
        for row in table.to_pylist()
    )
    for loop in loops:
        paths = list(itertools.islice(rows, len(loop.paths)))
        yield PredictedLoop(
            loop,
            loop_cycles(paths),
            path_cycles=[row["cycles_per_iteration"] for row in paths],
            bottlenecks=[row["bottleneck"] for row in paths],
            errors=[row["error"] for row in paths],
        )
