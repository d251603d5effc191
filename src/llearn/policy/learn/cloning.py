"""Behavioural cloning: fit linear models that make LLVM's own decisions, from logs of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.optimize import minimize
lazy from scipy.special import log_softmax

from llearn.policy.observe.logs import LoggedFunction
from llearn.policy.plugin.schema import FEATURES

Array = NDArray[Any]
_MOST_CHOICES = 40_000


class ClonedModel(NamedTuple):
    """A linear model that imitates one of LLVM's advisors."""

    weights: Array
    spreads: Array
    """Each feature's standard deviation, by which to scale a change to its weight."""
    agreement: float
    """The share of choices that it makes as LLVM did."""


def clone_priority(functions: Sequence[LoggedFunction], random: np.random.Generator) -> ClonedModel:
    """Learn which of two live ranges in a function is allocated first.

    The weights are scaled so that `log_order` has 1, as it does in the recipes of a search.
    """
    pairs = []
    for function in functions:
        features = np.column_stack([function.tensors[name] for name in FEATURES["range"]])
        priority = function.tensors["priority_exact"]
        rows = random.integers(len(function), size=(len(function), 2))
        rows = np.take_along_axis(rows, np.argsort(-priority[rows], axis=1), axis=1)
        pairs.append(features[rows[priority[rows[:, 0]] != priority[rows[:, 1]]]])
    options = np.concatenate(pairs)
    options = options[random.permutation(len(options))[:_MOST_CHOICES]]
    clone = _fit(options, np.ones(options.shape[:2], np.bool_), np.zeros(len(options), int), 1e-8)
    return clone._replace(
        weights=clone.weights / abs(clone.weights[FEATURES["range"].index("log_order")])
    )


def clone_eviction(functions: Sequence[LoggedFunction], random: np.random.Generator) -> ClonedModel:
    """Learn which candidate to evict. Whether it is LLVM's choice is itself the first feature."""
    if not functions:
        count = len(FEATURES["slot"])
        return ClonedModel(np.eye(count)[0], np.ones(count), 1)
    tensors = {n: np.concatenate([f.tensors[n] for f in functions]) for n in functions[0].tensors}
    rows = random.permutation(len(tensors["mask"]))[: _MOST_CHOICES // 4]
    chosen, mask = tensors["default_index"][rows], tensors["mask"][rows] > 0
    slots = np.arange(mask.shape[1])
    derived = {
        "is_llvms_choice": slots == chosen[:, None],
        "evicts_nothing": np.broadcast_to(slots == slots[-1], mask.shape),
    }
    columns = [
        derived[name] if name in derived else tensors[name][rows] for name in FEATURES["slot"]
    ]
    options = np.nan_to_num(np.stack(columns, axis=2, dtype=np.float32), nan=1, posinf=1)
    # A strong prior keeps the margins narrow, so that small steps can change decisions.
    clone = _fit(options, mask, chosen, 3e-2)
    return clone._replace(weights=clone.weights / clone.weights[0])


def _fit(options: Array, allowed: Array, chosen: Array, prior: float) -> ClonedModel:
    """Softmax regression. `options` has the features of each option of each choice."""

    spreads = options[allowed].std(axis=0).astype(np.float64)
    spreads[spreads < 1e-3] = 1
    scaled, rows = options / spreads, np.arange(len(chosen))

    def loss(weights: Array) -> tuple[float, Array]:
        logs = log_softmax(np.where(allowed, scaled @ weights, -np.inf), axis=1)
        slope = np.einsum("co,cof->f", np.exp(logs), scaled) - scaled[rows, chosen].sum(axis=0)
        value = prior * weights @ weights - logs[rows, chosen].mean()
        return value, slope / len(rows) + 2 * prior * weights

    weights = minimize(
        loss, np.zeros(len(spreads)), jac=True, method="L-BFGS-B", options={"maxiter": 300}
    ).x
    agreement = (np.where(allowed, scaled @ weights, -np.inf).argmax(axis=1) == chosen).mean()
    return ClonedModel(weights / spreads, spreads, float(agreement))
