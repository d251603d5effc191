"""Fit linear models that make LLVM's default decisions, from traces of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from llearn.policy.observe.logs import Function
from llearn.policy.search.recipes import RANGE_FEATURES

Array = NDArray[Any]
_MOST_CHOICES = 40_000
_NOT_PER_SLOT = ("mask", "progress", "default_index", "index_to_evict")
_EVICTION_FEATURES = 21


class Clone(NamedTuple):
    """A linear model."""

    weights: Array
    spreads: Array
    """Each feature's standard deviation, by which to scale a change to its weight."""
    agreement: float
    """The share of choices that it makes as LLVM did."""


def clone_priority(functions: Sequence[Function], chance: np.random.Generator) -> Clone:
    """Learn which of two ranges in a function goes first. Order is in log2 of the default's."""
    pairs = []
    for function in functions:
        features = np.column_stack([function.tensors[name] for name in RANGE_FEATURES])
        priority = function.tensors["priority_exact"]
        rows = chance.integers(len(function), size=(len(function), 2))
        rows = np.take_along_axis(rows, np.argsort(-priority[rows], axis=1), axis=1)
        pairs.append(features[rows[priority[rows[:, 0]] != priority[rows[:, 1]]]])
    options = np.concatenate(pairs)
    options = options[chance.permutation(len(options))[:_MOST_CHOICES]]
    clone = _fit(options, np.ones(options.shape[:2], np.bool_), np.zeros(len(options), int), 1e-8)
    return clone._replace(
        weights=clone.weights / abs(clone.weights[RANGE_FEATURES.index("log_order")])
    )


def clone_eviction(functions: Sequence[Function], chance: np.random.Generator) -> Clone:
    """Learn which slot to evict. As in eviction.h, the default's choice is among the features."""
    if not functions:
        return Clone(np.eye(_EVICTION_FEATURES)[0], np.ones(_EVICTION_FEATURES), 1)
    tensors = {n: np.concatenate([f.tensors[n] for f in functions]) for n in functions[0].tensors}
    rows = chance.permutation(len(tensors["mask"]))[: _MOST_CHOICES // 4]
    chosen, mask = tensors["default_index"][rows], tensors["mask"][rows] > 0
    slots = np.arange(mask.shape[1])
    columns = [slots == chosen[:, None], np.broadcast_to(slots == slots[-1], mask.shape)]
    columns += [values[rows] for name, values in tensors.items() if name not in _NOT_PER_SLOT]
    options = np.nan_to_num(np.stack(columns, axis=2, dtype=np.float32), nan=1, posinf=1)
    # A strong prior keeps the margins narrow, so that small steps can change decisions.
    clone = _fit(options, mask, chosen, 3e-2)
    return clone._replace(weights=clone.weights / clone.weights[0])


def _fit(options: Array, allowed: Array, chosen: Array, prior: float) -> Clone:
    """Softmax regression over each choice's options."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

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
    return Clone(weights / spreads, spreads, float(agreement))
