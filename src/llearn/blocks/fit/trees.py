"""Fit a model's residual to measured blocks."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from llearn.blocks.io.labels import Labels
from llearn.blocks.model.file import (
    BORROWED_FACTORS,
    INTERVAL_CLASSES,
    Fitted,
    Model,
    Setting,
    interval_classes,
)
from llearn.blocks.predict.bounds.analysis import Analysis
from llearn.blocks.predict.bounds.events import HARNESS_EVENTS
from llearn.blocks.predict.predictor import Predictor
from llearn.blocks.predict.residual import Forest, features_of
from llearn.core import UserError
from llearn.core.kernel import Array
from llearn.core.statistics.boosting import Split, Tree, fit_trees

MIN_LABELS = 100
_LEAVES = 128  # With its splits, as many nodes as a byte can number.
_MOST_TREES, _MOST_BORROWED_TREES = 600, 60
_LABELS_PER_TREE = 20
# Labels further from the bounds than this are accidents of measurement, and are pulled in.
_RESIDUAL_RANGE = (-2.0, 3.0)
_SMOOTH_BELOW = 0.03
_CALIBRATION_SHARE = 0.1
_FEWEST_FOR_AN_INTERVAL = 50
_COVERED = (0.05, 0.95)


@dataclass(frozen=True)
class _Examples:
    analysis: Analysis
    cycles: Array

    def __getitem__(self, rows: Array) -> _Examples:
        return _Examples(self.analysis[rows], self.cycles[rows])


def fit_model(model: Model, labels: Labels, seed: int = 0) -> Model:
    """Fit a residual for each setting that the labels were measured in.

    Labels from BHive's harness also teach the `distinct` setting, if it has none of its own: from
    the blocks on which the harness's aliasing has no effect.
    """
    fitted = {}
    for setting in labels.settings():
        part = labels.measured_in(setting)
        examples = _examples(model, part, setting)
        if len(examples.cycles) < MIN_LABELS:
            continue
        fitted[setting] = _fit(examples, seed, borrowed=False)
        twin = Setting("distinct", setting.loop)
        if twin not in labels.settings():
            plain = _examples(model, part, twin)
            plain = plain[_unaffected(examples.analysis, plain.analysis)]
            if len(plain.cycles) >= MIN_LABELS:
                fitted[twin] = _fit(plain, seed, borrowed=True)
    if not fitted:
        raise UserError(
            f"Fewer than {MIN_LABELS} of the labels are of blocks that {model.cpu} can run.",
            "Give more labels, or name the right CPU.",
        )
    return replace(model, fitted=fitted)


def _examples(model: Model, labels: Labels, setting: Setting) -> _Examples:
    predictor = Predictor(model, memory=setting.memory, loop=setting.loop)
    costed = predictor.decode(labels.code())
    analysis, loops = predictor.analyse(costed)
    usable = loops == setting.loop
    usable[list(costed.errors(model.cpu))] = False
    return _Examples(analysis, labels.cycles)[usable]


def _unaffected(in_harness: Analysis, apart: Analysis) -> Array:
    same = (in_harness.events[:, HARNESS_EVENTS] < 0.05).all(axis=1)
    return np.asarray(same & (in_harness.bounds == apart.bounds).all(axis=1))


def _fit(examples: _Examples, seed: int, *, borrowed: bool) -> Fitted:
    """Fit on most rows to see how far the others stray, and then on all."""
    aside = np.random.default_rng(seed).random(len(examples.cycles)) < _CALIBRATION_SHARE
    unseen = examples[aside]
    draft = Fitted(_train(examples[~aside], seed, borrowed), np.empty(0), borrowed)
    ratios = unseen.cycles / draft.cycles(unseen.analysis)
    classes = interval_classes(unseen.analysis)
    groups = (ratios[classes == number] for number in range(INTERVAL_CLASSES))
    interval = [
        np.quantile(group if len(group) >= _FEWEST_FOR_AN_INTERVAL else ratios, _COVERED)
        for group in groups
    ]
    return Fitted(_train(examples, seed, borrowed), np.array(interval, np.float32), borrowed)


def _train(examples: _Examples, seed: int, borrowed: bool) -> Forest:

    limits = np.log(BORROWED_FACTORS) if borrowed else _RESIDUAL_RANGE
    target = np.clip(np.log(examples.cycles / examples.analysis.bounds.max(axis=1)), *limits)

    def relative_error(predicted: Array, _: object) -> tuple[Array, Array]:
        """The absolute percentage error, as reweighted least squares."""
        miss = predicted - target
        weight = np.exp(np.clip(miss, -1.5, 1)) / np.hypot(miss, _SMOOTH_BELOW)
        return miss * weight, weight

    parameters = {
        "objective": relative_error,
        "num_leaves": _LEAVES,
        "learning_rate": 0.08,
        "min_data_in_leaf": 6,
        "feature_fraction": 0.5,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    trees = min(
        _MOST_BORROWED_TREES if borrowed else _MOST_TREES, max(60, len(target) // _LABELS_PER_TREE)
    )
    features = features_of(examples.analysis).T.astype(np.float32)
    return _as_forest(fit_trees(features, target, trees, parameters))


def _as_forest(trees: list[Tree]) -> Forest:
    """Lay trees out as arrays. Splits are numbered from the root, and leaves after all splits."""
    splits = _LEAVES - 1
    feature, threshold, left, right = np.zeros((4, len(trees), splits), np.uint8)
    forest = Forest(feature, threshold, left, right, np.zeros((len(trees), splits + _LEAVES), "f4"))

    def place(
        row: int, node: Tree, split_numbers: Iterator[int], leaf_numbers: Iterator[int]
    ) -> int:
        if not isinstance(node, Split):
            number = next(leaf_numbers)
            forest.value[row, number] = node
            return number
        number = next(split_numbers)
        forest.feature[row, number] = node.feature
        forest.threshold[row, number] = int(node.threshold)
        forest.left[row, number] = place(row, node.at_most, split_numbers, leaf_numbers)
        forest.right[row, number] = place(row, node.above, split_numbers, leaf_numbers)
        return number

    for row, tree in enumerate(trees):
        root = place(row, tree, itertools.count(), itertools.count(splits))
        if not isinstance(tree, Split):
            forest.left[row, 0] = forest.right[row, 0] = root
    return forest
