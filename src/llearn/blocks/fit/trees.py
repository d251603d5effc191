"""Fit the boosted trees that correct a model's bounds, and their prediction intervals."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from llearn.blocks.io.labels import Labels
from llearn.blocks.model.correction import (
    BORROWED_FACTORS,
    INTERVAL_CLASSES,
    Correction,
    Setting,
    interval_classes,
)
from llearn.blocks.model.file import Model
from llearn.blocks.predict.bounds.analysis import Analysis
from llearn.blocks.predict.bounds.events import HARNESS_EVENTS
from llearn.blocks.predict.predictor import Predictor, predict_blocks
from llearn.blocks.predict.residual import Forest, features_of
from llearn.core import UserError
from llearn.core.kernel import Array
from llearn.core.statistics.boosting import Split, Tree, fit_trees

MIN_LABELS = 100
_LEAVES = 128  # With its 127 splits, a tree's nodes can be numbered in one byte.
_FEWEST_TREES, _MOST_TREES, _MOST_BORROWED_TREES = 60, 600, 60
_LABELS_PER_TREE = 20
_LEAST_IN_A_LEAF, _LABELS_FOR_SMALL_LEAVES = 6, 5000
# A label whose ratio to the bound is outside this range is a faulty measurement. It is clipped.
_FACTORS = (0.14, 20.0)
_SMOOTH_BELOW = 0.03
_CALIBRATION_SHARE = 0.1
_FEWEST_FOR_AN_INTERVAL = 50
_INTERVAL_QUANTILES = (0.05, 0.95)


@dataclass(frozen=True)
class Examples:
    """Analysed blocks, with their measured cycles."""

    analysis: Analysis
    cycles: Array

    def __getitem__(self, rows: Array) -> Examples:
        return Examples(self.analysis[rows], self.cycles[rows])


def fit_model(model: Model, labels: Labels, seed: int = 0) -> Model:
    """Fit trees for each setting that has enough labels.

    If the `distinct` setting has no labels, it borrows from those of BHive's harness: the blocks on
    which the harness's aliasing has no effect.
    """
    fitted = {}
    for setting in labels.settings():
        part = labels.measured_in(setting)
        examples = examples_of(model, part, setting)
        if len(examples.cycles) < MIN_LABELS:
            continue
        fitted[setting] = _fit(examples, seed, borrowed=False)
        distinct = Setting("distinct", setting.loop)
        if distinct not in labels.settings():
            examples = examples_of(model, unaliased(model, part, setting.loop), distinct)
            if len(examples.cycles) >= MIN_LABELS:
                fitted[distinct] = _fit(examples, seed, borrowed=True)
    if not fitted:
        raise UserError(
            f"Fewer than {MIN_LABELS} of the labels are of blocks that {model.cpu} can run.",
            "Give more labels, or name the right CPU.",
        )
    return replace(model, fitted=fitted)


def examples_of(model: Model, labels: Labels, setting: Setting) -> Examples:
    """Analyse the labelled blocks that the CPU can run in this setting."""
    predictor = Predictor(model, memory=setting.memory, loop=setting.loop)
    costed = predictor.decode(labels.code())
    analysis, loops = predictor.analyse(costed)
    usable = loops == setting.loop
    usable[list(costed.errors(model.cpu))] = False
    return Examples(analysis, labels.cycles)[usable]


def unaliased(model: Model, labels: Labels, loop: bool) -> Labels:
    """The labels of the blocks that take the same time under either memory assumption."""
    in_harness, apart = (
        predict_blocks(labels.hex.tolist(), model, memory=memory, loop=loop).analysis
        for memory in ("bhive", "distinct")
    )
    same = (in_harness.events[:, HARNESS_EVENTS] < 0.05).all(axis=1)
    return labels[same & (in_harness.bounds == apart.bounds).all(axis=1)]


def _fit(examples: Examples, seed: int, *, borrowed: bool) -> Correction:
    """Fit trees on all rows. The intervals come from a first fit, on rows that it left out."""
    most_trees, factors = (
        (_MOST_BORROWED_TREES, BORROWED_FACTORS) if borrowed else (_MOST_TREES, _FACTORS)
    )
    trees = min(most_trees, max(_FEWEST_TREES, len(examples.cycles) // _LABELS_PER_TREE))
    leaf = int(np.clip(_LABELS_FOR_SMALL_LEAVES / len(examples.cycles), 1, 5) * _LEAST_IN_A_LEAF)
    is_calibration = np.random.default_rng(seed).random(len(examples.cycles)) < _CALIBRATION_SHARE
    unseen = examples[is_calibration]
    partial_fit = Correction(
        train(examples[~is_calibration], trees, factors, seed, leaf), None, borrowed
    )
    ratios = unseen.cycles / partial_fit.cycles(unseen.analysis)
    classes = interval_classes(unseen.analysis)
    groups = (ratios[classes == number] for number in range(INTERVAL_CLASSES))
    interval = [
        np.quantile(group if len(group) >= _FEWEST_FOR_AN_INTERVAL else ratios, _INTERVAL_QUANTILES)
        for group in groups
    ]
    return Correction(
        train(examples, trees, factors, seed, leaf), np.array(interval, np.float32), borrowed
    )


def train(
    examples: Examples,
    trees: int,
    factors: tuple[float, float],
    seed: int,
    least_in_a_leaf: int,
) -> Forest:
    """Fit trees to the ratio of cycles to the largest bound, clipped to `factors`."""
    target = np.log(np.clip(examples.cycles / examples.analysis.bounds.max(axis=1), *factors))

    def relative_error(predicted: Array, _: object) -> tuple[Array, Array]:
        """LightGBM's gradient and weight for the percentage error, as reweighted least squares."""
        error = predicted - target
        weight = np.exp(np.clip(error, -1.5, 1)) / np.hypot(error, _SMOOTH_BELOW)
        return error * weight, weight

    parameters = {
        "objective": relative_error,
        "num_leaves": _LEAVES,
        "learning_rate": 0.08,
        "min_data_in_leaf": least_in_a_leaf,
        "feature_fraction": 0.5,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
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
        if not isinstance(tree, Split):  # Evaluation starts at split 0, so send that to the leaf.
            forest.left[row, 0] = forest.right[row, 0] = root
    return forest
