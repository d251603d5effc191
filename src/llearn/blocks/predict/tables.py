"""Add predictions to tables of blocks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llearn.blocks.io.inputs import INPUT_ERROR, files_behind
from llearn.blocks.io.tables import with_results, write_table
from llearn.blocks.predict.predictor import CostedBlocks, Predictions, Predictor
from llearn.blocks.x86.code import MachineCode
from llearn.core import Jobs
from llearn.core.jobs import ALL_CORES
from llearn.core.store.outputs import check_outputs

ITERATIONS_IN_TABLES = 100
"""Tables give cycles for this many iterations, as BHive does."""
_NAMES_A_SYMBOL = r"[\s:*][A-Za-z_.\"][^\s%]*[(,\n]"


@dataclass
class PredictSummary:
    """What `predict_table` wrote."""

    table: Path
    predicted: int = 0
    loops: int = 0
    not_fitted: int = 0
    errors: Counter[str] = field(default_factory=Counter)


def predict_table(
    parts: Iterable[pa.Table], output: str | Path, predictor: Predictor, jobs: Jobs = ALL_CORES
) -> PredictSummary:
    """Copy a table to `output`, with added columns of predictions for 100 iterations."""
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
    """Stream each part with its added columns, and its predictions as arrays."""

    def decode(part: pa.Table) -> tuple[pa.Table, CostedBlocks]:
        code = MachineCode.from_hex(part["hex"].to_pylist())
        has_offsets = "line_offset" in part.column_names
        offsets = (
            np.array(part["line_offset"].cast(pa.int64()).fill_null(-1)) if has_offsets else None
        )
        return part, predictor.decode(code, listings_with_symbols(part), offsets)

    def predict(decoded: tuple[pa.Table, CostedBlocks]) -> tuple[pa.Table, Predictions]:
        return _annotated(*decoded, predictor)

    # Decoding is not thread-safe, so it stays on this thread. Only the kernels run on the pool.
    with ThreadPoolExecutor(jobs.count) as pool:
        yield from pool.map(predict, map(decode, parts), buffersize=jobs.count)


def per_iteration(table_cycles: float | None) -> float | None:
    """Turn a table's cycles, which are for 100 iterations, into those for one."""
    return None if table_cycles is None else round(table_cycles / ITERATIONS_IN_TABLES, 3)


def listings_with_symbols(part: pa.Table) -> dict[int, str]:
    """By row, the text of the blocks that name a symbol and may have an unlinked address."""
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
    part: pa.Table, costed: CostedBlocks, predictor: Predictor
) -> tuple[pa.Table, Predictions]:
    """Predict one part, and add the columns to it."""
    predictions = predictor.predict(costed)
    if INPUT_ERROR in part.column_names:
        reasons = enumerate(part[INPUT_ERROR].to_pylist())
        predictions.errors.update((row, reason) for row, reason in reasons if reason)
        part = part.drop_columns(INPUT_ERROR)
    failed = np.isnan(predictions.cycles)
    names, bottlenecks = predictions.bottlenecks()
    figures = np.vstack([predictions.cycles, predictions.operand_range.T], dtype=np.float64)
    cycles, fewest, most = np.ascontiguousarray(np.round(figures * ITERATIONS_IN_TABLES, 1))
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
        "fewest_cycles": pa.array(fewest, mask=np.isnan(fewest)),
        "most_cycles": pa.array(most, mask=np.isnan(most)),
    }
    # In a table of labels, columns such as `cpu` describe the measurement, and must stay with it.
    describes_labels = "cycles" in part.column_names and "predicted_cycles" not in part.column_names
    return with_results(part, columns, "measured" if describes_labels else "given"), predictions
