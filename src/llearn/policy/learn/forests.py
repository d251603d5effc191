"""Fit the small forests that a policy stores."""

import numpy as np

from llearn.core.statistics.boosting import Split, Tree, fit_trees

_PARAMETERS = frozendict(
    objective="l2", feature_fraction=0.7, deterministic=True, num_threads=1, verbose=-1
)


def fit_forest(
    features: np.ndarray, targets: np.ndarray, trees: int, leaves: int, seed: int
) -> list[Tree]:
    """Fit boosted trees, with few enough digits for a short file."""
    parameters = {
        **_PARAMETERS,
        "num_leaves": leaves,
        "learning_rate": min(0.4, 4 / trees),
        "min_data_in_leaf": max(10, len(targets) // (8 * leaves)),
        "seed": seed,
    }
    return [_rounded(tree) for tree in fit_trees(features, targets, trees, parameters)]


def _rounded(tree: Tree) -> Tree:
    if not isinstance(tree, Split):
        return round(tree, 2)
    return Split(
        tree.feature, round(tree.threshold, 2), _rounded(tree.at_most), _rounded(tree.above)
    )
