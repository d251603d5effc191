"""Machine code to cycles: cut x86-64 code into basic blocks, and predict or measure them."""

lazy from llearn.blocks.annotate import predict_table
lazy from llearn.blocks.evaluation import evaluate
lazy from llearn.blocks.explanation import explain
lazy from llearn.blocks.extract import extract_binary, extract_blocks
lazy from llearn.blocks.fit import fit_host, fit_labels
lazy from llearn.blocks.fitting.trees import fit_model
lazy from llearn.blocks.inputs import read_blocks
lazy from llearn.blocks.labels import Labels
lazy from llearn.blocks.measure import measure_blocks, measure_table
lazy from llearn.blocks.model import Model, find_model
lazy from llearn.blocks.predict import Predictions, Predictor, predict_blocks
lazy from llearn.blocks.timer.machine import Machine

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
