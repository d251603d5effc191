"""Machine code to cycles: cut x86-64 code into basic blocks, and predict their throughput."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llearn.blocks.annotate import predict_table
    from llearn.blocks.evaluation import evaluate
    from llearn.blocks.explanation import explain
    from llearn.blocks.extract import extract_binary, extract_blocks
    from llearn.blocks.fit import fit_model
    from llearn.blocks.inputs import read_blocks
    from llearn.blocks.labels import Labels
    from llearn.blocks.model import Model, find_model
    from llearn.blocks.predict import Predictions, Predictor, predict_blocks

# Each is imported when first used: prediction should not wait for what extraction needs.
_MODULES = {
    "Labels": "labels",
    "Model": "model",
    "Predictions": "predict",
    "Predictor": "predict",
    "evaluate": "evaluation",
    "explain": "explanation",
    "extract_binary": "extract",
    "extract_blocks": "extract",
    "find_model": "model",
    "fit_model": "fit",
    "predict_blocks": "predict",
    "predict_table": "annotate",
    "read_blocks": "inputs",
}
__all__ = [
    "Labels",
    "Model",
    "Predictions",
    "Predictor",
    "evaluate",
    "explain",
    "extract_binary",
    "extract_blocks",
    "find_model",
    "fit_model",
    "predict_blocks",
    "predict_table",
    "read_blocks",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
