"""Judge a register allocation by the block predictor."""

from collections import Counter
from dataclasses import dataclass

from llearn.blocks import Predictor
from llearn.blocks.extract.block_map import ANNOTATE
from llearn.blocks.extract.extraction import object_blocks
from llearn.blocks.predict.tables import with_predictions
from llearn.core import Failure, Jobs, Module, Toolchain, UserError
from llearn.core.llvm.compiler import Action
from llearn.core.process.run import scratch_folder


@dataclass(frozen=True)
class Cycles:
    """An objective for tuning: each function's predicted cycles in one call."""

    predictor: Predictor
    toolchain: Toolchain
    action: Action = ANNOTATE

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
