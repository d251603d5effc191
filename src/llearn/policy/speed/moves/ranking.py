"""The model that says which moves to try first. It is trained on the trials of earlier searches."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from llearn.core.statistics.boosting import Tree, fit_trees, predict
from llearn.policy.file import SHIPPED
from llearn.policy.speed.moves.making import Move

MODEL_FILE = SHIPPED / "moves.json"
# Every move keeps some chance, since a program may be unlike those that the model has seen.
_LEAST_PROMISE = 0.004
_TREES = 120
_PARAMETERS = frozendict(
    objective="regression",
    learning_rate=0.03,
    num_leaves=8,
    min_data_in_leaf=15,
    feature_fraction=0.6,
    deterministic=True,
    num_threads=1,
    verbose=-1,
)


@dataclass(frozen=True)
class TriedMove:
    """A move, with the outcome of its first trial."""

    kind: str
    features: dict[str, float]
    share: float
    gain: float
    """As a share of the program's time. It is 0 if the move made no new code."""
    noise: float


class MoveModel(msgspec.Struct, frozen=True):
    """Predicts how much of the time that a move bears on it will save, a loss counting as none."""

    features: list[str]
    """The trees' inputs. A kind of move is one, with the value 1 or 0."""
    forest: list[Tree]

    @classmethod
    def fit(cls, tried: Sequence[TriedMove]) -> MoveModel:
        names = sorted({name for each in tried for name in (each.kind, *each.features)})
        rows = np.array([cls(names, []).inputs(each) for each in tried])
        # What could be noise is taken off, or the smallest sites would seem to gain the most.
        saved = [np.clip((each.gain - 2 * each.noise) / each.share, 0, 1) for each in tried]
        return cls(names, fit_trees(rows, np.array(saved), _TREES, _PARAMETERS))

    def inputs(self, move: Move | TriedMove) -> list[float]:
        return [float(move.features.get(name, name == move.kind)) for name in self.features]

    def promise(self, move: Move | TriedMove) -> float:
        """The share of the program's time that trying a move is expected to save."""
        return move.share * (_LEAST_PROMISE + max(predict(self.forest, self.inputs(move)), 0))


@functools.cache
def shipped_model() -> MoveModel:
    return msgspec.json.decode(MODEL_FILE.read_bytes(), type=MoveModel)
