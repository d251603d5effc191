"""Score any model's predictions by ComBack's three measures."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel

from llearn.backend.comback.bleu import bleu
from llearn.backend.comback.rows import ROW_ONLY, Row, TaskName, task_of, without_markers
from llearn.core import UserError
from llearn.core.statistics.bootstrap import interval_of, resampled_means

_RESAMPLINGS = 1000


class ScoreInterval(NamedTuple):
    """A mean from 0 to 100, with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f} ({self.low:.1f} to {self.high:.1f})"


@dataclass(frozen=True)
class TaskScore:
    """One target's scores on one task. The target `mean` is the unweighted mean of the others."""

    task: TaskName
    compiler: str
    target: str
    rows: int
    exact_match: ScoreInterval
    edit_similarity: ScoreInterval
    bleu4: ScoreInterval


def score_predictions(
    rows: Sequence[Row], predictions: Sequence[Row], seed: int = 0
) -> list[TaskScore]:
    """Compare each row's `ground_truth` with the `prediction` of its `Idx`."""
    measures: dict[tuple[TaskName, str], dict[str, list[list[float]]]] = {}
    for row, prediction in zip(rows, _prediction_for_each(rows, predictions), strict=True):
        by_target = measures.setdefault((task_of(row), str(row.get("Compiler_Type", ""))), {})
        by_target.setdefault(row["Target"], []).append(_measure(prediction, row["ground_truth"]))
    rng, scores = np.random.default_rng(seed), []
    for (task, compiler), by_target in sorted(measures.items(), reverse=True):
        target_means = []
        for target, target_measures in sorted(by_target.items()):
            values = 100 * np.array(target_measures)
            means = np.vstack([values.mean(0), resampled_means(values, _RESAMPLINGS, rng)])
            target_means.append(means)
            scores.append(TaskScore(task, compiler, target, len(values), *_intervals(means)))
        if len(by_target) > 1:
            count, means = sum(map(len, by_target.values())), np.mean(target_means, axis=0)
            scores.append(TaskScore(task, compiler, "mean", count, *_intervals(means)))
    return scores


def setting_of(predictions: Sequence[Row]) -> str:
    """What some predictions were made from: `row only`, `file context`, or both."""
    settings = {str(prediction.get("setting", ROW_ONLY)) for prediction in predictions}
    return " and ".join(sorted(settings))


def _measure(prediction: list[str], truth: list[str]) -> list[float]:
    """One row's exact match, edit similarity and BLEU-4, each from 0 to 1."""
    prediction, truth = without_markers(prediction), without_markers(truth)
    similarity = Indel.normalized_similarity(" ".join(prediction), " ".join(truth))
    return [prediction == truth, similarity, bleu(prediction, truth)]


def _intervals(means: NDArray[np.float64]) -> list[ScoreInterval]:
    """`means` has a column for each measure. Row 0 is observed, and the others are resampled."""
    by_measure = np.vstack([means[0], interval_of(means[1:])]).T
    return [ScoreInterval(*figures) for figures in by_measure.tolist()]


def _prediction_for_each(rows: Sequence[Row], predictions: Sequence[Row]) -> list[list[str]]:
    """Match predictions to rows by `Idx`. Rows that share an `Idx` take its predictions in turn."""
    unused: dict[str, deque[list[str]]] = defaultdict(deque)
    for prediction in predictions:
        unused[str(prediction["Idx"])].append(prediction["prediction"])
    matched = []
    for row in rows:
        if not (available := unused[str(row["Idx"])]):
            raise UserError(
                f"There is no prediction for the row with Idx {row['Idx']}.",
                "Give one for each row. An empty one counts as wrong.",
            )
        matched.append(available.popleft())
    return matched
