"""A search for each function's cheapest register allocation, by hill climbing.

The first round tries recipes of several kinds. Each later one mutates the best recipe so far, and
combines the mutations that helped in the round before.
"""

import functools
import math
from collections.abc import Sequence
from random import Random
from typing import Any

import msgspec

from llearn.core import Jobs
from llearn.policy.compile.builder import Builder
from llearn.policy.plan import LLVMS_OWN, Recipe
from llearn.policy.plugin.report import AllocationCost
from llearn.policy.search.budget import Spending
from llearn.policy.search.knobs.recipes import mutated, random_mutation, random_start
from llearn.policy.search.objectives.spill_cost import SpillingUnit, Trials, log_ratio, run_trials

FINALISTS = 4
"""How many of its best recipes each function keeps."""
_MOST_TRIALS_IN_A_ROUND, _FEWEST_TRIALS_IN_A_ROUND = 16, 4
_MOST_ROUNDS_WITHOUT_GAIN = 6
_LEAST_GAIN = 1e-6


class FunctionSearch(msgspec.Struct):
    """The search for one function."""

    ranking: list[tuple[float, Recipe]]
    """The lowest scores so far, in order, with their recipes."""
    helpful: list[int] = []
    """The mutations that lowered the score in the last round."""
    rounds: int = 0
    rounds_without_gain: int = 0

    def propose(self, count: int, trained: Recipe, random: Random) -> list[Recipe]:
        """The next recipes to try."""
        if not self.rounds:
            return [trained, *(random_start(trained, random) for _ in range(count - 1))]
        _, best = self.ranking[0]
        unused = [mutation for mutation in self.helpful if mutation not in best.mutations]
        additions = [unused] if len(unused) > 1 else []
        additions += [[mutation] for mutation in unused[: count // 4]]
        additions += [[random_mutation(random)] for _ in range(count - len(additions))]
        return [mutated(best, mutations) for mutations in additions]

    def update(self, recipes: list[Recipe], costs: dict[int, AllocationCost]) -> None:
        """Take in the costs of the proposed recipes, by their place in the list."""
        least, _ = self.ranking[0]
        scored = sorted(((c.score, recipes[n]) for n, c in costs.items()), key=lambda pair: pair[0])
        better = [(score, recipe) for score, recipe in scored if score < least * (1 - _LEAST_GAIN)]
        self.helpful = [recipe.mutations[-1] for _, recipe in better if recipe.mutations]
        # Equal scores are nearly always the same code, and the earlier, simpler recipe stays.
        by_score = dict(reversed([*self.ranking, *better]))
        self.ranking = sorted(by_score.items())[:FINALISTS]
        self.rounds += 1
        self.rounds_without_gain = 0 if better else self.rounds_without_gain + 1


class HillClimbing:
    """The searches for all functions that spill."""

    def __init__(
        self,
        units: Sequence[SpillingUnit],
        builder: Builder,
        jobs: Jobs,
        spending: Spending,
        trained: Recipe,
        seed: int,
    ) -> None:
        self._units, self._builder, self._jobs = units, builder, jobs
        self._spending, self._trained, self._seed = spending, trained, seed
        self._share_of_one_trial = 1e-9
        self._searches = [
            {
                name: FunctionSearch([(cost.score, LLVMS_OWN)])
                for name, cost in unit.defaults.items()
            }
            for unit in units
        ]

    def step(self, reserved_share: float) -> bool:
        """Run a round, if there is something to try and budget left beyond what is reserved."""
        room = 1 - reserved_share - self._spending.share
        count = min(_MOST_TRIALS_IN_A_ROUND, int(room / self._share_of_one_trial))
        proposed = {number: self._propose(number, count) for number in range(len(self._units))}
        # The slowest go first, so that the workers finish together.
        order = sorted(filter(proposed.get, proposed), key=lambda n: -self._units[n].unit.seconds)
        if count < _FEWEST_TRIALS_IN_A_ROUND or not order:
            return False
        tasks = [(self._units[number].unit, proposed[number]) for number in order]
        results = self._jobs.run(functools.partial(run_trials, self._builder), tasks)
        for number, result in zip(order, results, strict=True):
            for name, recipes in proposed[number].items():
                self._searches[number][name].update(recipes, result.costs.get(name, {}))
        share_before = self._spending.share
        self._spending.add([result.seconds for result in results])
        self._share_of_one_trial = (self._spending.share - share_before) / count or 1e-9
        return True

    def finalists(self) -> list[dict[str, list[Recipe]]]:
        """For each unit, each function's best recipes in order."""
        return [
            {name: [recipe for _, recipe in search.ranking] for name, search in searches.items()}
            for searches in self._searches
        ]

    def saving(self) -> float:
        """The share of their scores that the functions have saved, as a geometric mean."""
        changes = [
            log_ratio(search.ranking[0][0], unit.defaults[name].score)
            for unit, searches in zip(self._units, self._searches, strict=True)
            for name, search in searches.items()
        ]
        return -math.expm1(sum(changes) / len(changes))

    def state(self) -> dict[str, Any]:
        """What it takes to carry on after an interruption, as JSON."""
        return {"searches": msgspec.to_builtins(self._searches)}

    def resume(self, state: dict[str, Any]) -> None:
        """Carry on from a `state`."""
        self._searches = msgspec.convert(state["searches"], list[dict[str, FunctionSearch]])

    def _propose(self, unit: int, count: int) -> Trials:
        return {
            name: search.propose(
                count, self._trained, Random(f"{self._seed} {name} {search.rounds}")
            )
            for name, search in self._searches[unit].items()
            if search.rounds_without_gain < _MOST_ROUNDS_WITHOUT_GAIN
        }
