"""Judge a function's code by the block predictor."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from llearn.core import Failure, Jobs, Module, Toolchain, UserError
from llearn.core.llvm.compiler import Action
from llearn.core.process.run import scratch_folder
lazy from llearn.blocks import Predictor, find_model
lazy from llearn.blocks.extract.block_map import ANNOTATE
lazy from llearn.blocks.extract.extraction import object_blocks
lazy from llearn.blocks.predict.tables import with_predictions


@dataclass(frozen=True)
class Cycles:
    """An objective for tuning: each function's predicted cycles in one call."""

    toolchain: Toolchain
    cpu: str | None = None
    """By default, this machine's."""

    @property
    def action(self) -> Action:
        return ANNOTATE

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(find_model(self.cpu, self.toolchain))

    def checked(self) -> Self:
        """Load the predictor now, so that an unknown CPU is refused before any work."""
        _ = self.predictor
        return self

    def __call__(self, content: bytes, module: Module) -> dict[str, float]:
        with scratch_folder() as scratch:
            (scratch / "object").write_bytes(content)
            blocks = object_blocks(scratch / "object", module, self.toolchain)
        if isinstance(blocks, Failure):
            raise UserError(f"{module.path}: {blocks.message}", "Use --objective score.")
        cycles: Counter[str] = Counter()
        for table, _ in with_predictions([blocks], self.predictor, Jobs(1)):
            for row in table.select(["function", "frequency", "predicted_cycles"]).to_pylist():
                cycles[row["function"]] += (row["frequency"] or 0) * (row["predicted_cycles"] or 0)
        return dict(cycles)
