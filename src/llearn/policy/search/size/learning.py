"""Learn from a search's outcomes which moves save bytes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from llearn.policy.file import Plan
from llearn.policy.search.size.moves import SWITCHES, Flip
from llearn.policy.search.size.search import Outcome

Examples = dict[str, list[list[float]]]
"""For each rule or switch, rows of facts that end with the change in bytes."""
_FEWEST_EXAMPLES = 20
_LARGEST_CHANGE = 120
# A move has to promise this many bytes, since what is predicted to gain little as often loses.
_MARGIN = 1.5
_PARAMETERS = {
    "objective": "l2",
    "num_leaves": 12,
    "learning_rate": 0.12,
    "min_data_in_leaf": 10,
    "feature_fraction": 0.7,
    "deterministic": True,
    "num_threads": 1,
    "verbose": -1,
}
_TREES = {"1": 70, "0": 20, "frame_pointer": 50, "plain_code": 20}


def examples_in(outcomes: Iterable[Outcome]) -> Examples:
    """A header's function is in several modules, and each gets a share of its change."""
    examples: Examples = {option: [] for option in _TREES}
    for outcome in outcomes:
        move = outcome.move
        # Switches are tried in order, so the last in a recipe is the new one.
        option = (
            move.rule if isinstance(move, Flip) else [s for s in SWITCHES if s in move.recipe][-1]
        )
        examples[option] += [
            [*facts, outcome.change / len(outcome.facts)] for facts in outcome.facts
        ]
    return examples


def learn(examples: Examples, seed: int) -> Plan:
    """Fit a forest for each rule and each switch."""
    forests = {
        option: _forest(np.array(rows), _TREES[option], seed)
        for option, rows in examples.items()
        if len(rows) >= _FEWEST_EXAMPLES
    }
    return {
        "choose_inlining": [
            {"rule": o, "forest": f} for o, f in forests.items() if o not in SWITCHES
        ],
        "choose_recipe": [
            {"recipe": {o: 1}, "forest": f} for o, f in forests.items() if o in SWITCHES
        ],
    }


def _forest(rows: np.ndarray, trees: int, seed: int) -> list[Any]:
    import lightgbm

    data = lightgbm.Dataset(rows[:, :-1], rows[:, -1].clip(-_LARGEST_CHANGE, _LARGEST_CHANGE))
    model = lightgbm.train(_PARAMETERS | {"seed": seed}, data, trees).dump_model()
    return [_MARGIN, *(_tree(tree["tree_structure"]) for tree in model["tree_info"])]


def _tree(node: dict[str, Any]) -> Any:
    if "leaf_value" in node:
        return round(node["leaf_value"], 2)
    branches = (_tree(node["left_child"]), _tree(node["right_child"]))
    return [node["split_feature"], round(node["threshold"], 3), *branches]
