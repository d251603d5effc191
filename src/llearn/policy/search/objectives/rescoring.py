"""Judge each function's best few recipes again, by a measure that is too slow for a search."""

import functools
from collections.abc import Sequence
from typing import Protocol

from llearn.core import Module
from llearn.core.llvm.compiler import Action
from llearn.policy.plan import LLVMS_OWN, Plan, Recipe
from llearn.policy.search.tuning import Tuning


class Objective(Protocol):
    """Gives a cost for each function of an object, by which to judge in place of LLVM's score."""

    @property
    def action(self) -> Action:
        """What the object has to be compiled with."""

    def __call__(self, content: bytes, module: Module) -> dict[str, float]: ...


def cheapest_recipes(
    candidates: Sequence[dict[str, list[Recipe]]], rounds: int, objective: Objective, tuning: Tuning
) -> list[dict[str, Recipe]]:
    """For each unit's functions, the candidate that the objective rates best, or LLVM's own.

    Each round compiles the next candidate of every function, after one with LLVM's own recipes.
    """
    rebuild = functools.partial(tuning.builder.rebuild, action=objective.action)
    best: list[dict[str, tuple[float, Recipe]]] = [{} for _ in candidates]
    for place in range(1 + rounds):
        recipes = [
            {
                name: [LLVMS_OWN, *listed][place]
                for name, listed in own.items()
                if place <= len(listed)
            }
            for own in candidates
        ]
        builds = tuning.build_all(rebuild, [Plan(allocate=own) for own in recipes])
        for unit, tried, build, so_far in zip(tuning.units, recipes, builds, best, strict=True):
            costs = objective(build.output, unit.module) if tried and build.output else {}
            for name in tried.keys() & costs.keys():
                if place == 0 or (name in so_far and costs[name] < so_far[name][0]):
                    so_far[name] = costs[name], tried[name]
    return [{name: recipe for name, (_, recipe) in own.items()} for own in best]
