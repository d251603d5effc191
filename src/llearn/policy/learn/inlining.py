"""Learn when inlining all calls of a function, or none, saves bytes."""

from collections.abc import Callable, Iterable

import numpy as np

from llearn.policy.learn.forests import fit_forest
from llearn.policy.plan import InliningOption
from llearn.policy.search.batches import BatchSearch

type Examples = dict[str, list[list[float]]]
"""For each rule, rows of a callee's features that end with the change in bytes."""

_TREES_FOR_RULE = frozendict({"1": 35, "0": 15})
_LEAVES, _MOST_ROUNDS, _FEWEST_EXAMPLES, _LARGEST_CHANGE = 10, 6, 20, 120
# A rule must be predicted to save this many bytes, since one that promises less as often loses.
_MARGIN = 2.0


def try_inlining(search: BatchSearch, has_time: Callable[[], bool]) -> Examples:
    """Run some rounds of a search that only has the inlining knob, and keep what each move did."""
    examples: Examples = {rule: [] for rule in _TREES_FOR_RULE}
    for _ in range(_MOST_ROUNDS):
        for result in (results := search.step()):
            # Each module with a copy of a header's function gets an equal share of its change.
            rows = ([*own, result.change / len(result.features)] for own in result.features)
            examples[result.move.option] += rows
        if not (results and has_time()):
            break
    return examples


def fit_inlining(by_project: Iterable[Examples], seed: int) -> list[InliningOption]:
    """A model for each rule that has enough examples."""
    options, by_project = [], list(by_project)
    for rule, trees in _TREES_FOR_RULE.items():
        rows = np.array([row for examples in by_project for row in examples[rule]])
        if len(rows) >= _FEWEST_EXAMPLES:
            changes = rows[:, -1].clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
            forest = fit_forest(rows[:, :-1], changes, trees, _LEAVES, seed)
            options.append(InliningOption([_MARGIN, *forest], rule))
    return options
