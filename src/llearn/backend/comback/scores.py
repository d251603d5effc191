"""Score predictions against rows, whoever made them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from llearn.backend.comback.bleu import bleu
from llearn.backend.comback.rows import Row, Task, bare, task_of
from llearn.core import UserError
from llearn.core.statistics.bootstrap import interval_of, resampled_means

_RESAMPLINGS = 1000


class Figure(NamedTuple):
    """A mean from 0 to 100, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Score:
    """How one task went for one target. The target `mean` weighs each of the others alike."""

    task: Task
    compiler: str
    target: str
    rows: int
    exact_match: Figure
    edit_similarity: Figure
    bleu4: Figure


def score_predictions(
    rows: Sequence[Row], predictions: Sequence[Row], seed: int = 0
) -> list[Score]:
    """Compare each row's `ground_truth` with the `prediction` of its `Idx`."""
    groups: dict[tuple[Task, str], dict[str, list[list[float]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for row, predicted in zip(rows, _in_order(rows, predictions), strict=True):
        ours, truth = bare(predicted), bare(row["ground_truth"])
        similarity = Indel.normalized_similarity(" ".join(ours), " ".join(truth))
        group = groups[task_of(row), str(row.get("Compiler_Type", ""))]
        group[row["Target"]].append([ours == truth, similarity, bleu(ours, truth)])
    chance, scores = np.random.default_rng(seed), []
    for (task, compiler), targets in sorted(groups.items(), reverse=True):
        means = {}
        for target, own in sorted(targets.items()):
            values = 100 * np.array(own)
            resampled = resampled_means(values, _RESAMPLINGS, chance)
            means[target] = np.vstack([values.mean(0), resampled])
        counts = [len(targets[target]) for target in means]
        if len(means) > 1:
            means["mean"] = np.mean(list(means.values()), axis=0)
        for (target, found), count in zip(means.items(), [*counts, sum(counts)], strict=False):
            figures = np.vstack([found[0], interval_of(found[1:])]).T
            scores.append(
                Score(task, compiler, target, count, *map(Figure._make, figures.tolist()))
            )
    return scores


def _in_order(rows: Sequence[Row], predictions: Sequence[Row]) -> list[list[str]]:
    """Rows of several files may share an `Idx`. Then the predictions are taken in turn."""
    waiting = defaultdict(list)
    for prediction in reversed(predictions):
        waiting[str(prediction["Idx"])].append(prediction["prediction"])
    found = []
    for row in rows:
        if not waiting[str(row["Idx"])]:
            raise UserError(
                f"There is no prediction for the row with Idx {row['Idx']}.",
                "Give one for each row. An empty one counts as wrong.",
            )
        found.append(waiting[str(row["Idx"])].pop())
    return found
