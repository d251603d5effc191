"""Fit boosted regression trees with LightGBM, and give them as plain data."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray
lazy import lightgbm

type Tree = float | Split
"""A leaf's value, or a split."""


class Split(NamedTuple):
    """A test of one feature, with the tree to follow for each outcome."""

    feature: int
    threshold: float
    at_most: Tree
    above: Tree


def fit_trees(
    features: NDArray[Any], targets: NDArray[Any], count: int, parameters: Mapping[str, Any]
) -> list[Tree]:
    """Fit `count` trees, whose values add up to the prediction. `features` has a row an example."""
    booster = lightgbm.train(dict(parameters), lightgbm.Dataset(features, targets), count)
    return [_as_tree(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]


def _as_tree(node: dict[str, Any]) -> Tree:
    if "leaf_value" in node:
        return float(node["leaf_value"])
    branches = _as_tree(node["left_child"]), _as_tree(node["right_child"])
    return Split(node["split_feature"], node["threshold"], *branches)


def predict(forest: Sequence[Tree], features: Sequence[float]) -> float:
    """The sum of the trees' values for one example."""
    total = 0.0
    for tree in forest:
        while isinstance(tree, Split):
            tree = tree.at_most if features[tree.feature] <= tree.threshold else tree.above
        total += tree
    return total
