"""Search for each function's cheapest register allocation.

The first round tries recipes of several kinds. Later ones climb: they jolt a few values of the best
recipe so far, and combine the jolts that helped.
"""

import functools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from llearn.core import Jobs
from llearn.policy.compile.units import Builder, Score
from llearn.policy.file import Recipe
from llearn.policy.search.budget import Spending
from llearn.policy.search.recipes import NEARLY_DEFAULT, linear, random_order
from llearn.policy.search.speed.trials import Subject, Trials, log_ratio, run_trials

_TRIALS_IN_A_ROUND, _FEWEST_TRIALS = 16, 4
FINALISTS = 4
_PATIENCE = 6
_WORTHWHILE = 1 - 1e-6


@dataclass
class Climb:
    """One function's search."""

    ranking: list[tuple[float, Recipe]]
    """The best scores so far, with their recipes. LLVM's own is the empty one."""
    helpful: list[int] = field(default_factory=list)
    """Kicks that helped an earlier best."""
    rounds: int = 0
    idle_rounds: int = 0

    def propose(self, count: int, trained: Recipe, chance: random.Random) -> list[Recipe]:
        """The next recipes to try."""
        if not self.rounds:
            return [trained, *(_opening(trained, chance) for _ in range(count - 1))]
        best = {"priority": linear(NEARLY_DEFAULT)} | self.ranking[0][1]
        own = best.get("kicks", [])
        spare = [kick for kick in self.helpful if kick not in own]
        additions = [spare] * (len(spare) > 1) + [[kick] for kick in spare[: count // 4]]
        additions += [[chance.randrange(1 << 14)] for _ in range(count - len(additions))]
        return [best | {"kicks": [*own, *kicks]} for kicks in additions]

    def hear(self, recipes: list[Recipe], scores: dict[int, Score]) -> None:
        """Learn from their scores."""
        least = self.ranking[0][0]
        found = sorted(((s.score, recipes[n]) for n, s in scores.items()), key=lambda pair: pair[0])
        better = [(score, recipe) for score, recipe in found if score < least * _WORTHWHILE]
        self.helpful = [recipe["kicks"][-1] for _, recipe in better if "kicks" in recipe]
        # Equal scores are nearly always the same code, and the plainer recipe stays.
        ranked = dict(reversed([*self.ranking, *better]))
        self.ranking = sorted(ranked.items())[:FINALISTS]
        self.rounds += 1
        self.idle_rounds = 0 if better else self.idle_rounds + 1


def _opening(trained: Recipe, chance: random.Random) -> Recipe:
    recipe = chance.choice([trained, trained, {}, random_order(chance)]) | {
        "seed": chance.randrange(1000)
    }
    if "weight" not in recipe:
        recipe["weight"] = linear({"log_size": chance.choice([0, 0.4, 0.8, 1.2])})
    return recipe | {
        "weight_noise": chance.choice([0.5, 1.5, 4]),
        "priority_noise": chance.choice([0, 0, 2]),
    }


class SpeedSearch:
    """The state of a search."""

    def __init__(
        self,
        subjects: Sequence[Subject],
        builder: Builder,
        jobs: Jobs,
        spending: Spending,
        trained: Recipe,
        seed: int,
    ) -> None:
        self._subjects, self._builder, self._jobs = subjects, builder, jobs
        self._spending, self._trained, self._seed = spending, trained, seed
        self._share_of_a_trial = 0.0
        self.climbs = [
            {name: Climb([(default.score, {})]) for name, default in subject.defaults.items()}
            for subject in subjects
        ]

    def step(self, spare_share: float) -> bool:
        """Run a round, if there is something to try and the budget has room."""
        room = (1 - spare_share - self._spending.share) / (self._share_of_a_trial or 1e-9)
        count = min(_TRIALS_IN_A_ROUND, int(room))
        tasks = [(n, self._propose(n, count)) for n in range(len(self._subjects))]
        tasks = sorted(
            (task for task in tasks if task[1]),
            key=lambda task: -self._subjects[task[0]].unit.seconds,
        )
        if count < _FEWEST_TRIALS or not tasks:
            return False
        work = functools.partial(run_trials, self._builder)
        found = self._jobs.run(work, [(self._subjects[n].unit, trials) for n, trials in tasks])
        for (number, trials), (scores, _) in zip(tasks, found, strict=True):
            for name, recipes in trials.items():
                self.climbs[number][name].hear(recipes, scores.get(name, {}))
        before = self._spending.share
        self._spending.add([seconds for _, seconds in found])
        self._share_of_a_trial = (self._spending.share - before) / count
        return True

    def saving(self) -> float:
        """Of the score so far, as a geometric mean."""
        changes = [
            log_ratio(climb.ranking[0][0], subject.defaults[name].score)
            for subject, own in zip(self._subjects, self.climbs, strict=True)
            for name, climb in own.items()
        ]
        return -math.expm1(sum(changes) / len(changes))

    def state(self) -> dict[str, Any]:
        """What it takes to carry on, as JSON."""
        return {"climbs": [{f: vars(climb) for f, climb in own.items()} for own in self.climbs]}

    def resume(self, state: dict[str, Any]) -> None:
        """Carry on from a `state`."""
        self.climbs = [{f: Climb(**climb) for f, climb in own.items()} for own in state["climbs"]]

    def _propose(self, number: int, count: int) -> Trials:
        return {
            name: climb.propose(
                count, self._trained, random.Random(f"{self._seed} {name} {climb.rounds}")
            )
            for name, climb in self.climbs[number].items()
            if climb.idle_rounds < _PATIENCE
        }
