"""What to do with the loops of an input."""

from dataclasses import dataclass

from llearn.core import UserError
lazy from llearn.blocks.predict.predictor import Predictor


@dataclass(frozen=True)
class PathOptions:
    """How the paths through loops are chosen."""

    max_paths: int
    """The most paths that are kept for one loop."""
    predictor: Predictor | None = None
    """What turns a profile's shares of time into shares of iterations."""

    def __post_init__(self) -> None:
        if self.max_paths < 1:
            raise UserError(f"Cannot keep {self.max_paths} paths.", "Give --max-paths 1 or more.")
