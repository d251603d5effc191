"""A search for each function's smallest recipe.

In each round every function tries a few moves on its best recipe so far, and keeps them if it
shrinks. A trained model says which moves are likely to pay, and the search corrects that as it
learns which moves do nothing for a function, and which suit this program.
"""

from collections import Counter
from dataclasses import dataclass, field
from random import Random

from llearn.policy.choices import Family
from llearn.policy.plan import LLVMS_OWN, Recipe
from llearn.policy.search.knobs.recipes import RANDOM_MOVES, after_move, has_move
from llearn.policy.search.proposals import promise_of_moves
from llearn.policy.search.trials import Recipes, RecipeTrials

_CANDIDATES_IN_A_ROUND = 2
_MOVES_IN_A_CANDIDATE = (1, 1, 2, 2, 3)
# What becomes of a move's promise for a function once it has been tried there.
_AFTER_NO_CHANGE, _AFTER_A_LOSS, _AFTER_A_RANDOM_LOSS = 0.05, 0.3, 0.93
_RECOVERY_AFTER_A_GAIN = 0.15
_TRIES_TO_TRUST_THE_PROGRAM = 40
_SMALLEST_FUNCTION_BYTES = 12
_ROUNDS_BEFORE_CLIMBING, _CLIMB_BYTES, _CLIMB_SHARE = 6, 4, 0.005
# A function that has gone this many rounds without a gain sits out half of the rounds.
_PATIENCE, _MOST_ROUNDS_WITHOUT_GAIN = 10, 80


@dataclass
class _FunctionSearch:
    recipe: Recipe
    size: int
    promise: dict[str, float]
    discounts: dict[str, float] = field(default_factory=dict)
    runners_up: list[str] = field(default_factory=list)
    """The moves of a candidate that gained, but lost to another of the same round."""
    rounds_without_gain: int = 0
    best: tuple[int, Recipe] = (0, LLVMS_OWN)
    """`recipe` is where the search stands, which may be a step uphill from this size and recipe."""


class RecipeSearch:
    """The searches for all of a program's functions."""

    def __init__(self, trials: RecipeTrials, family: Family, start: Recipes, seed: int) -> None:
        """Each function starts from the smaller of LLVM's own recipe and the given one."""
        self._trials, self._seed, self._rounds = trials, seed, 0
        self._searches = {
            name: _FunctionSearch(LLVMS_OWN, own.size, promise_of_moves(family, own.features))
            for name, own in trials.functions.items()
            if own.size >= _SMALLEST_FUNCTION_BYTES
        }
        self._tries: Counter[str] = Counter()
        self._wins: Counter[str] = Counter()
        self.restart_from(start)
        (sizes,) = trials.measure([dict.fromkeys(self._searches.keys() & start.keys(), LLVMS_OWN)])
        for name, size in sizes.items():
            if size < (search := self._searches[name]).size:
                search.size, search.recipe = search.best = size, LLVMS_OWN

    def restart_from(self, recipes: Recipes) -> None:
        """Move every function to a recipe. What has been learnt about the moves is kept."""
        own = {name: recipes.get(name, LLVMS_OWN) for name in self._searches}
        self._trials.renew_estimates(own)
        (sizes,) = self._trials.measure([own])
        for name, search in self._searches.items():
            # A recipe has no size if it crashes LLVM, or makes the frame too large.
            plain = self._trials.functions[name].size, LLVMS_OWN
            search.best = (sizes[name], own[name]) if name in sizes else plain
            search.size, search.recipe = search.best

    def recipes(self) -> Recipes:
        """The best so far, for the functions that have one better than LLVM's."""
        return {n: s.best[1] for n, s in self._searches.items() if s.best[1] != LLVMS_OWN}

    def bytes(self) -> int:
        """The size of the searched functions under their best recipes."""
        return sum(search.best[0] for search in self._searches.values())

    def step(self) -> bool:
        """Run a round. False if no function has anything left to gain."""
        random = Random(f"{self._seed} {self._rounds} {self.bytes()}")
        self._rounds += 1
        hopeful = {
            name: search
            for name, search in self._searches.items()
            if search.rounds_without_gain < _MOST_ROUNDS_WITHOUT_GAIN
        }
        active = {n: s for n, s in hopeful.items() if self._takes_part(s, random)} or hopeful
        success = self._success_of_moves()
        moves = [
            {name: self._draw(search, success, random) for name, search in active.items()}
            for _ in range(_CANDIDATES_IN_A_ROUND)
        ]
        recipes = [
            {name: _after_moves(active[name].recipe, own, random) for name, own in each.items()}
            for each in moves
        ]
        sizes = self._trials.measure(recipes)
        for name, search in active.items():
            outcomes = [
                (size[name], own[name], recipe[name])
                for size, own, recipe in zip(sizes, moves, recipes, strict=True)
                if name in size
            ]
            self._update(search, sorted(outcomes, key=lambda outcome: outcome[0]))
        return bool(active)

    @staticmethod
    def _takes_part(search: _FunctionSearch, random: Random) -> bool:
        return random.random() < _PATIENCE / (_PATIENCE + search.rounds_without_gain)

    def _success_of_moves(self) -> dict[str, float]:
        """How often each move has won in this program, as a multiple of how often any has."""
        usual = (self._wins.total() + 1) / (self._tries.total() + 10)
        trust = _TRIES_TO_TRUST_THE_PROGRAM
        return {
            move: (self._wins[move] / usual + trust) / (tries + trust)
            for move, tries in self._tries.items()
        }

    @staticmethod
    def _draw(search: _FunctionSearch, success: dict[str, float], random: Random) -> list[str]:
        if search.runners_up:
            moves, search.runners_up = search.runners_up, []
            return moves
        weights = [
            promise * success.get(move, 1) * search.discounts.get(move, 1)
            for move, promise in search.promise.items()
        ]
        count = random.choice(_MOVES_IN_A_CANDIDATE)
        return list(dict.fromkeys(random.choices(list(search.promise), weights, k=count)))

    def _update(
        self, search: _FunctionSearch, outcomes: list[tuple[int, list[str], Recipe]]
    ) -> None:
        """Take in a function's candidates, each as its size, its moves and its recipe."""
        before, earlier = search.size, search.recipe
        for size, moves, recipe in outcomes:
            self._tries.update(moves)
            for move in moves:
                discount = _discount(move, size == before, len(moves))
                search.discounts[move] = search.discounts.get(move, 1) * discount
            if size < before:
                self._wins.update(moves)
            only_undoes = all(has_move(earlier, move) for move in moves)
            if size < search.size or (size == search.size == before and only_undoes):
                search.size, search.recipe = size, recipe
            elif size < before:
                search.runners_up = moves
        least = search.best[0]
        search.rounds_without_gain = 0 if search.size < least else search.rounds_without_gain + 1
        if search.size <= least:
            search.best = search.size, search.recipe
        if search.size == before and search.rounds_without_gain > _ROUNDS_BEFORE_CLIMBING:
            # To leave a local minimum, it takes a step that costs little.
            limit = least + _CLIMB_BYTES + _CLIMB_SHARE * least
            for size, _, recipe in (each for each in outcomes[::-1] if before < each[0] <= limit):
                search.size, search.recipe = size, recipe
        if search.size == before:
            return
        # The code has changed, so a move that did nothing may do something now.
        search.discounts = {
            move: discount + _RECOVERY_AFTER_A_GAIN * (1 - discount)
            for move, discount in search.discounts.items()
        }


def _discount(move: str, changed_nothing: bool, moves_in_candidate: int) -> float:
    if move in RANDOM_MOVES:
        return _AFTER_A_RANDOM_LOSS
    # With several moves in a candidate, any one of them may have caused the loss.
    return _AFTER_NO_CHANGE if changed_nothing else float(_AFTER_A_LOSS ** (1 / moves_in_candidate))


def _after_moves(recipe: Recipe, moves: list[str], random: Random) -> Recipe:
    for move in moves:
        recipe = after_move(recipe, move, random)
    return recipe
