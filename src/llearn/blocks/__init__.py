"""Machine code to cycles: cut x86-64 code into basic blocks, and predict or measure them."""

from typing import TYPE_CHECKING

from llearn.core.lazy import lazy_exports

if TYPE_CHECKING:
    from llearn.blocks.annotate import predict_table
    from llearn.blocks.evaluation import evaluate
    from llearn.blocks.explanation import explain
    from llearn.blocks.extract import extract_binary, extract_blocks
    from llearn.blocks.fit import fit_host, fit_labels
    from llearn.blocks.fitting.trees import fit_model
    from llearn.blocks.inputs import read_blocks
    from llearn.blocks.labels import Labels
    from llearn.blocks.measure import measure_blocks, measure_table
    from llearn.blocks.model import Model, find_model
    from llearn.blocks.predict import Predictions, Predictor, predict_blocks
    from llearn.blocks.timer.machine import Machine

__all__ = [
    "Labels",
    "Machine",
    "Model",
    "Predictions",
    "Predictor",
    "evaluate",
    "explain",
    "extract_binary",
    "extract_blocks",
    "find_model",
    "fit_host",
    "fit_labels",
    "fit_model",
    "measure_blocks",
    "measure_table",
    "predict_blocks",
    "predict_table",
    "read_blocks",
]
__getattr__ = lazy_exports(__name__)
