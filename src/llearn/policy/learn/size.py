"""Train for size: run the search on each project, and learn to predict which moves save bytes."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from llearn.core import UserError
from llearn.core.statistics.boosting import Split, Tree, fit_trees
from llearn.policy.compile.builder import Unit
from llearn.policy.learn.training import Training
from llearn.policy.plan import LLVMS_OWN, InliningOption, Plan, Recipe, RecipeOption
from llearn.policy.search.batches import BatchSearch, MoveResult
from llearn.policy.search.knobs.allocation import SWITCHES, AllocationKnob
from llearn.policy.search.knobs.inlining import InliningKnob

type Examples = dict[str, list[list[float]]]
"""For each inlining rule and each switch, rows of features that end with the change in bytes."""

_TREES_FOR_OPTION = frozendict({"1": 70, "0": 20, "frame_pointer": 50, "plain_code": 20})
_MOST_ROUNDS = 9
_FEWEST_EXAMPLES = 20
_LARGEST_CHANGE = 120
# A move must be predicted to save this many bytes, since one that promises less as often loses.
_MARGIN = 1.5
_PARAMETERS = frozendict(
    objective="l2",
    num_leaves=12,
    learning_rate=0.12,
    min_data_in_leaf=10,
    feature_fraction=0.7,
    deterministic=True,
    num_threads=1,
    verbose=-1,
)


def train_for_size(projects: list[list[Unit]], training: Training) -> Plan:
    """Give a plan for any module. Projects are searched apart, as they share only names."""
    by_project: list[Examples] = (training.checkpoint.load() or {}).get("examples", [])
    for number in range(len(by_project), len(projects)):
        by_project.append(_examples_in(_search(projects, number, training)))
        training.checkpoint.save({"examples": by_project})
    examples = {
        option: [row for own in by_project for row in own[option]] for option in _TREES_FOR_OPTION
    }
    training.summary.examples = sum(map(len, examples.values()))
    forests = {
        option: _forest(np.array(rows), _TREES_FOR_OPTION[option], training.seed)
        for option, rows in examples.items()
        if len(rows) >= _FEWEST_EXAMPLES
    }
    if not forests:
        raise UserError(
            "This code has too few functions to learn from.", "Give more, or use `tune`."
        )
    return Plan(
        choose_inlining=[InliningOption(forests[o], o) for o in forests if o not in SWITCHES],
        choose_recipe=[RecipeOption(forests[o], _switched_on(o)) for o in forests if o in SWITCHES],
    )


def _search(projects: list[list[Unit]], number: int, training: Training) -> list[MoveResult]:
    """Try the moves that a model could make on one project, within its share of the budget."""
    knobs = (
        InliningKnob(whole_callees_only=True),
        AllocationKnob(training.seed, switches_only=True),
    )
    tools = (training.builder, training.jobs, training.spending)
    search = BatchSearch(projects[number], knobs, *tools, reports_features=True)
    results = []
    for _ in range(_MOST_ROUNDS):
        results += (latest := search.step())
        training.summary.curve.append(search.saving())
        training.progress("train", number, len(projects))
        if not latest or training.spending.share > (number + 1) / len(projects):
            break
    return results


def _examples_in(results: Iterable[MoveResult]) -> Examples:
    """Each module with a copy of a header's function gets an equal share of its change."""
    examples: Examples = {option: [] for option in _TREES_FOR_OPTION}
    for result in results:
        rows = ([*features, result.change / len(result.features)] for features in result.features)
        examples[result.move.option] += rows
    return examples


def _switched_on(switch: str) -> Recipe:
    return replace(LLVMS_OWN, **{switch: 1})


def _forest(rows: np.ndarray, count: int, seed: int) -> list[Tree]:
    changes = rows[:, -1].clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
    trees = fit_trees(rows[:, :-1], changes, count, {**_PARAMETERS, "seed": seed})
    return [_MARGIN, *map(_rounded, trees)]


def _rounded(tree: Tree) -> Tree:
    """The same tree with few enough digits for a short file."""
    if not isinstance(tree, Split):
        return round(tree, 2)
    return Split(
        tree.feature, round(tree.threshold, 3), _rounded(tree.at_most), _rounded(tree.above)
    )
