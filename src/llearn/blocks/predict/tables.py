"""Add predictions to tables of blocks."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llearn.blocks.io.inputs import INPUT_ERROR, files_behind
from llearn.blocks.io.tables import with_results, write_table
from llearn.blocks.predict.predictor import Costed, Predictions, Predictor
from llearn.blocks.x86.code import MachineCode
from llearn.core import Jobs
from llearn.core.jobs import ALL_CORES
from llearn.core.store.outputs import check_outputs

ITERATIONS_IN_TABLES = 100
_NAMES_A_SYMBOL = r"[\s:*][A-Za-z_.\"][^\s%]*[(,\n]"


@dataclass
class PredictSummary:
    """What went into a table of predictions."""

    table: Path
    predicted: int = 0
    loops: int = 0
    not_fitted: int = 0
    errors: Counter[str] = field(default_factory=Counter)


def predict_table(
    parts: Iterable[pa.Table], output: str | Path, predictor: Predictor, jobs: Jobs = ALL_CORES
) -> PredictSummary:
    """Write a table's rows and columns again, with predictions for 100 iterations beside them."""
    summary = PredictSummary(Path(output))
    check_outputs(files_behind(parts), summary.table)

    def counted() -> Iterator[pa.Table]:
        for table, predictions in with_predictions(parts, predictor, jobs):
            answered = ~np.isnan(predictions.cycles)
            summary.predicted += int(answered.sum())
            summary.loops += int((answered & predictions.loop).sum())
            summary.not_fitted += int((answered & ~predictions.fitted).sum())
            summary.errors.update(predictions.errors.values())
            jobs.progress("predict", summary.predicted, 0)
            yield table

    write_table(counted(), summary.table)
    return summary


def with_predictions(
    parts: Iterable[pa.Table], predictor: Predictor, jobs: Jobs = ALL_CORES
) -> Iterator[tuple[pa.Table, Predictions]]:
    """Stream each part with its added columns. Kernels run on other cores while this one reads."""
    with ThreadPoolExecutor(jobs.count) as pool:
        running: deque[Future[tuple[pa.Table, Predictions]]] = deque()
        for part in parts:
            code = MachineCode.from_hex(part["hex"].to_pylist())
            costed = predictor.decode(code, listings_with_symbols(part))
            running.append(pool.submit(_annotated, part, costed, predictor))
            if len(running) >= jobs.count:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def listings_with_symbols(part: pa.Table) -> dict[int, str]:
    """The text of the rows that may hold unlinked addresses."""
    if "instructions" not in part.column_names or not part.num_rows:
        return {}
    texts = part["instructions"].cast(pa.string())
    unlinked = pc.match_substring(part["hex"].cast(pa.string()), "00000000")
    symbolic = pc.match_substring_regex(
        pc.binary_join_element_wise(texts, "", "\n"), _NAMES_A_SYMBOL
    )
    rows = pc.indices_nonzero(pc.fill_null(pc.and_(unlinked, symbolic), False))
    return dict(zip(rows.to_pylist(), texts.take(rows).to_pylist(), strict=True))


def _annotated(
    part: pa.Table, costed: Costed, predictor: Predictor
) -> tuple[pa.Table, Predictions]:
    predictions = predictor.predict(costed)
    if INPUT_ERROR in part.column_names:
        reasons = enumerate(part[INPUT_ERROR].to_pylist())
        predictions.errors.update((row, reason) for row, reason in reasons if reason)
        part = part.drop_columns(INPUT_ERROR)
    failed = np.isnan(predictions.cycles)
    names, bottlenecks = predictions.bottlenecks()
    cycles = np.round(predictions.cycles.astype(np.float64) * ITERATIONS_IN_TABLES, 1)
    count = part.num_rows
    errors = pa.array([error for _, error in sorted(predictions.errors.items())], pa.string())
    columns = {
        "predicted_cycles": pa.array(cycles, mask=failed),
        "bottleneck": pa.array(names, pa.string()).take(pa.array(bottlenecks, mask=failed)),
        "error": errors.take(pa.array(failed.cumsum() - 1, mask=~failed)),
        "cpu": pa.repeat(predictor.model.cpu, count),
        "loop": pa.array(predictions.loop),
        "memory": pa.repeat(predictor.memory, count),
        "fitted": pa.array(predictions.fitted),
    }
    # Beside measured cycles, a column such as `cpu` says what those hold for.
    describes_labels = "cycles" in part.column_names and "predicted_cycles" not in part.column_names
    return with_results(part, columns, "measured" if describes_labels else "given"), predictions
