"""The model that says which moves are worth trying on a function. `learn.choices` trains it."""

import functools

import msgspec

from llearn.core.statistics.boosting import Tree, predict
from llearn.policy.choices import Family
from llearn.policy.file import SHIPPED
from llearn.policy.search.knobs.recipes import recipe_moves

type Proposals = dict[Family, dict[str, list[Tree]]]
"""For each move, trees that predict the percentage of a function's bytes that trying it saves.

A move that makes a function larger is not kept, and so saves nothing.
"""

PROPOSALS_FILE = SHIPPED / "proposals.json"
# Every move keeps some chance, since a program may be unlike those that the model has seen.
_LEAST_PROMISE = 0.03


def promise_of_moves(family: Family, features: list[float]) -> dict[str, float]:
    """What each move is expected to save on a function. An unknown family's are all alike."""
    forests = _shipped().get(family, {})
    return {
        move: _LEAST_PROMISE + max(0, predict(forests.get(move, []), features))
        for move in recipe_moves(family)
    }


@functools.cache
def _shipped() -> Proposals:
    proposals: Proposals = msgspec.json.decode(PROPOSALS_FILE.read_bytes(), type=Proposals)
    return proposals
