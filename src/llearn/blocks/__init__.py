"""Machine code to cycles: cut x86-64 code into basic blocks, and predict or measure them."""

import importlib
from typing import TYPE_CHECKING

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

# Each is imported when first used: prediction should not wait for what extraction needs.
_MODULES = {
    "Labels": "labels",
    "Machine": "timer.machine",
    "Model": "model",
    "Predictions": "predict",
    "Predictor": "predict",
    "evaluate": "evaluation",
    "explain": "explanation",
    "extract_binary": "extract",
    "extract_blocks": "extract",
    "find_model": "model",
    "fit_host": "fit",
    "fit_labels": "fit",
    "fit_model": "fitting.trees",
    "measure_blocks": "measure",
    "measure_table": "measure",
    "predict_blocks": "predict",
    "predict_table": "annotate",
    "read_blocks": "inputs",
}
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


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
