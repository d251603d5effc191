"""A training log in memory, whatever form it came in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]
"""For each tensor's name, its values, with one row for each decision."""

REWARD = "reward"


class LogError(ValueError):
    """What is wrong with a log, and where."""


@dataclass(frozen=True)
class LoggedFunction:
    """The decisions made in one context. For register allocation that is a function."""

    name: str
    tensors: Tensors
    rewards: NDArray[Any] | None
    """One for each decision, if the log has any."""

    def __len__(self) -> int:
        return len(next(iter(self.tensors.values()), ()))

    @property
    def reward(self) -> float | None:
        """The sum of the rewards. For register allocation it is LLVM's score, which is a cost."""
        return None if self.rewards is None else float(self.rewards.sum(dtype=np.float64))

    def columns(self) -> Tensors:
        """The tensors, and the rewards if there are any."""
        return self.tensors if self.rewards is None else {**self.tensors, REWARD: self.rewards}

    def decisions(self) -> list[dict[str, Any]]:
        """Each decision's tensors, and its reward, as Python values."""
        tensors = self.columns()
        columns = [values.tolist() for values in tensors.values()]
        return [dict(zip(tensors, row, strict=True)) for row in zip(*columns, strict=True)]


@dataclass(frozen=True)
class Log:
    """The decisions of one compile."""

    functions: list[LoggedFunction]
    header: dict[str, Any] | None = None
    """The binary form's description of the tensors, if the log came with one."""

    def full_header(self) -> dict[str, Any]:
        """The header, or else the one that LLVM would write for such values."""
        return self.header or self.usual_header()

    def usual_header(self) -> dict[str, Any]:
        """The header that LLVM would write: int64 for whole numbers, and float for the rest."""
        first = next((function for function in self.functions if len(function)), None)
        specs = [
            {
                "name": name,
                "type": "float"
                if self.column(name).dtype.kind == "f" or name == REWARD
                else "int64_t",
                "port": 0,
                "shape": [1, *values.shape[1:]],
            }
            for name, values in (first.columns() if first else {}).items()
        ]
        has_score = first is not None and first.rewards is not None
        return {"features": specs[:-1], "score": specs[-1]} if has_score else {"features": specs}

    @property
    def decision_count(self) -> int:
        return sum(map(len, self.functions))

    def ranges(self) -> dict[str, tuple[Any, Any, Any]]:
        """Each tensor's least, median and greatest value."""
        names = next((function.tensors for function in self.functions if len(function)), {})
        ordered = {name: np.sort(self.column(name), axis=None).tolist() for name in names}
        return {name: (v[0], v[len(v) // 2], v[-1]) for name, v in ordered.items()}

    def column(self, name: str) -> NDArray[Any]:
        """One tensor's values over all decisions, in one dimension."""
        parts = [function.tensors[name] for function in self.functions if name in function.tensors]
        return np.concatenate([part.ravel() for part in parts]) if parts else np.empty(0)
