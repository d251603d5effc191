"""Learn which moves make a function's code smaller: to make them unseen, and to propose them."""

import itertools
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from llearn.core.statistics.boosting import Tree, predict
from llearn.policy.choices import Family, subject_of
from llearn.policy.learn.forests import fit_forest
from llearn.policy.plan import LLVMS_OWN, ChoiceOption, Plan, Recipe, RecipeOption
from llearn.policy.search.knobs.recipes import RANDOM_MOVES, SWITCHES, after_move, recipe_moves
from llearn.policy.search.trials import RecipeTrials

type Examples = dict[str, list[list[float]]]
"""For each move, rows of a function's features that end with its bytes and their change."""

_MOVES_AT_ONCE, _FEWEST_EXAMPLES, _MOST_CANDIDATES = 8, 20, 22
_LARGEST_PERCENT = 15
_MARGIN = 0.02
# A move joins the policy if it saves this share of all the bytes that are left.
_LEAST_SAVING = 0.0003


class _Candidate(NamedTuple):
    saving: float
    """In bytes, on projects that its model was not fitted to."""
    move: str
    forest: list[Tree]


def try_moves(
    trials: RecipeTrials, family: Family, random: Random, has_time: Callable[[], bool]
) -> Examples:
    """Make each move on every function, starting from LLVM's own recipe each time."""
    others = [move for move in recipe_moves(family) if move not in SWITCHES]
    random.shuffle(others)
    examples: Examples = {}
    for moves in itertools.batched([*SWITCHES, *others], _MOVES_AT_ONCE, strict=False):
        recipes = [{n: after_move(LLVMS_OWN, m, random) for n in trials.functions} for m in moves]
        for move, sizes in zip(moves, trials.measure(recipes), strict=True):
            examples[move] = [
                [*function.features, function.size, sizes[name] - function.size]
                for name, function in trials.functions.items()
                if name in sizes
            ]
        if not has_time():
            break
    return examples


def fit_proposals(by_project: Sequence[Examples], seed: int) -> dict[str, list[Tree]]:
    """For each move, a model of the percentage that it saves if it is only kept where it pays."""
    forests = {}
    for move in sorted({move for examples in by_project for move in examples}):
        if len(rows := _rows(by_project, move)) >= _FEWEST_EXAMPLES:
            savings = (-100 * rows[:, -1] / rows[:, -2]).clip(0, _LARGEST_PERCENT)
            forests[move] = fit_forest(rows[:, :-2], savings, 4, 3, seed)
    return forests


def fit_recipes(by_project: Sequence[Examples], trials: Sequence[RecipeTrials], seed: int) -> Plan:
    """Models that choose each function's recipe.

    Moves overlap, so they are added from the most promising, and each has to save bytes on top of
    those before it.
    """
    moves = {move for examples in by_project for move in examples} - set(RANDOM_MOVES)
    candidates = filter(None, (_candidate(by_project, move, seed) for move in sorted(moves)))
    ranked = sorted(candidates, key=lambda candidate: -candidate.saving)[:_MOST_CANDIDATES]
    plan = Plan()
    sizes = [{name: own.size for name, own in each.functions.items()} for each in trials]
    for _, move, forest in ranked:
        if any(subject_of(option.choice) == subject_of(move) for option in plan.add_choices):
            continue
        extended = _with_model(plan, move, forest)
        pairs = zip(trials, sizes, strict=True)
        new_sizes = [_sizes_under(extended, plan, each, known) for each, known in pairs]
        if _total(new_sizes) < (1 - _LEAST_SAVING) * _total(sizes):
            plan, sizes = extended, new_sizes
    return plan


def _candidate(by_project: Sequence[Examples], move: str, seed: int) -> _Candidate | None:
    """A move's model, if it saves bytes on each half of the projects when fitted to the other."""
    if len(rows := _rows(by_project, move)) < _FEWEST_EXAMPLES:
        return None
    halves = [_rows(by_project[first::2], move) for first in (0, 1)]
    if min(map(len, halves)) < _FEWEST_EXAMPLES:
        halves = [rows, rows]
    saving = 0.0
    for fitted, judged in (halves, halves[::-1]):
        forest = _forest_of_changes(fitted, seed)
        saving -= sum(row[-1] for row in judged.tolist() if predict(forest, row) < 0)
    return _Candidate(saving, move, _forest_of_changes(rows, seed)) if saving > 0 else None


def _forest_of_changes(rows: np.ndarray, seed: int) -> list[Tree]:
    """The change is taken over the root of the size, so that no large function settles it alone."""
    sizes, limit = rows[:, -2], rows[:, -2] * _LARGEST_PERCENT / 100
    changes = rows[:, -1].clip(-limit, limit) / np.sqrt(sizes)
    return [_MARGIN, *fit_forest(rows[:, :-2], 10 * changes, 8, 5, seed)]


def _rows(by_project: Sequence[Examples], move: str) -> np.ndarray:
    return np.array([row for examples in by_project for row in examples.get(move, ())])


def _with_model(plan: Plan, move: str, forest: list[Tree]) -> Plan:
    if move in SWITCHES:
        option = RecipeOption(forest, replace(LLVMS_OWN, **{move: 1}))
        return replace(plan, choose_recipe=[*plan.choose_recipe, option])
    return replace(plan, add_choices=[*plan.add_choices, ChoiceOption(forest, move)])


def _sizes_under(
    plan: Plan, earlier: Plan, trials: RecipeTrials, earlier_sizes: dict[str, int]
) -> dict[str, int]:
    """Each function's size under a plan. Only those whose recipe has changed are compiled."""
    recipes = {
        name: recipe
        for name, function in trials.functions.items()
        if (recipe := _predicted(plan, function.features)) != _predicted(earlier, function.features)
    }
    (sizes,) = trials.measure([recipes])
    return earlier_sizes | sizes


def _predicted(plan: Plan, features: list[float]) -> Recipe:
    """The recipe that the plugin would choose."""
    changes = {option.recipe: predict(option.forest, features) for option in plan.choose_recipe}
    recipe = min({LLVMS_OWN: 0.0} | changes, key=lambda each: changes.get(each, 0.0))
    chosen = (o.choice for o in plan.add_choices if predict(o.forest, features) < 0)
    return replace(recipe, choices=tuple(chosen))


def _total(sizes: list[dict[str, int]]) -> int:
    return sum(sum(own.values()) for own in sizes)
