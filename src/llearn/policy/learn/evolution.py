"""Improve a cloned recipe by evolution strategies.

Each function gets perturbations of its own, in mirrored pairs. An allocation's cost is chaotic in
the weights, so that tells far more for each compile than one population shared by all.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from llearn.policy.learn.cloning import Array, ClonedModel
from llearn.policy.learn.training import Training
from llearn.policy.plan import Recipe
from llearn.policy.plugin.report import AllocationCost
from llearn.policy.search.objectives.spill_cost import SpillingUnit, log_ratio, run_trials

_PAIRS = 6
_FUNCTIONS_IN_A_GENERATION = 150
# For each model, a perturbation's size for a feature that varies by 1.
_SIGMAS = {"priority": 1.5, "weight": 0.4, "eviction": 0.04}
_STEP, _MOMENTUM, _AVERAGING = 0.22, 0.6, 0.85
_LARGEST_LOSS = 0.7
_WEIGHT_OF_THE_SCORE = 2


@dataclass
class Evolution:
    """The state of training. The recipe at a position has weights `origin + scale * position`."""

    origin: Array
    scale: Array
    sizes: dict[str, int]
    position: Array
    velocity: Array
    average: Array
    curve: list[float] = field(default_factory=list)
    """Each generation's mean log ratio of spill and copy cost, on that generation's functions."""

    @classmethod
    def from_clones(cls, priority: ClonedModel, eviction: ClonedModel) -> Evolution:
        """Start from LLVM's behaviour."""
        weight = priority._replace(weights=np.zeros_like(priority.weights))
        clones = {"priority": priority, "weight": weight, "eviction": eviction}
        origin = np.concatenate([clone.weights for clone in clones.values()])
        scale = np.concatenate(
            [_SIGMAS[n] / np.maximum(c.spreads, 0.25) for n, c in clones.items()]
        )
        sizes = {name: len(clone.weights) for name, clone in clones.items()}
        return cls(origin, scale, sizes, *np.zeros((3, len(origin))))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Evolution:
        """Carry on from a `state`."""
        arrays = {name: np.array(state[name]) for name in state.keys() - {"sizes", "curve"}}
        return cls(sizes=state["sizes"], curve=state["curve"], **arrays)

    def state(self) -> dict[str, Any]:
        """What it takes to carry on, as JSON."""
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}

    def recipe(self, position: Array | None = None) -> Recipe:
        """The recipe at a position. By default, at the average of the latest."""
        weights = self.origin + self.scale * (self.average if position is None else position)
        parts = np.split(weights.round(4), np.cumsum(list(self.sizes.values()))[:-1])
        models = {name: part.tolist() for name, part in zip(self.sizes, parts, strict=True)}
        return msgspec.convert(models, Recipe)

    def step(self, units: Sequence[SpillingUnit], training: Training) -> None:
        """Run one generation on a random batch of the units."""
        random = np.random.default_rng([training.seed, len(self.curve)])
        shuffled = [units[number] for number in random.permutation(len(units))]
        counts = np.cumsum([len(unit.defaults) for unit in shuffled])
        batch = shuffled[: np.searchsorted(counts, _FUNCTIONS_IN_A_GENERATION) + 1]
        # The largest go first, so that the workers finish together.
        batch.sort(key=lambda spilling: -len(spilling.defaults))
        shape = (_PAIRS, len(self.origin))
        noises = [{name: random.normal(size=shape) for name in unit.defaults} for unit in batch]
        tasks = [
            (spilling.unit, {name: self._recipes_around(noise) for name, noise in own.items()})
            for spilling, own in zip(batch, noises, strict=True)
        ]
        results = training.jobs.run(functools.partial(run_trials, training.builder), tasks)
        training.spending.add([result.seconds for result in results])
        slopes, gains = [], []
        for spilling, own, result in zip(batch, noises, results, strict=True):
            for name, default in spilling.defaults.items():
                costs = result.costs.get(name, {})
                losses = np.array([_loss(costs.get(n), default) for n in range(2 * _PAIRS)])
                slopes.append((losses[:_PAIRS] - losses[_PAIRS:]) @ own[name])
                of_the_average = costs.get(2 * _PAIRS, default)
                gains.append(log_ratio(of_the_average.spill_cost, default.spill_cost))
        self._descend(np.sum(slopes, axis=0))
        self.curve.append(float(np.mean(gains)))

    def _descend(self, slope: Array) -> None:
        """Take a step of fixed length with momentum, and update the running average."""
        slope = slope / (np.sqrt(np.mean(slope**2)) + 1e-12)
        self.velocity = _MOMENTUM * self.velocity + (1 - _MOMENTUM) * slope
        self.position = self.position - _STEP * self.velocity
        memory = min(_AVERAGING, len(self.curve) / (len(self.curve) + 3))
        self.average = memory * self.average + (1 - memory) * self.position

    def _recipes_around(self, noise: Array) -> list[Recipe]:
        positions = [*(self.position + noise), *(self.position - noise), self.average]
        return [self.recipe(position) for position in positions]


def _loss(found: AllocationCost | None, default: AllocationCost) -> float:
    """How much worse a trial is. The score counts too, as it sees the cost of saving registers."""
    if found is None:
        return _LARGEST_LOSS
    loss = log_ratio(found.spill_cost, default.spill_cost)
    loss += _WEIGHT_OF_THE_SCORE * log_ratio(found.score, default.score)
    return float(np.clip(loss, -_LARGEST_LOSS, _LARGEST_LOSS))
