"""Machine code to cycles: cut x86-64 code into basic blocks, and predict or measure them."""

lazy from llearn.blocks.evaluation.scores import evaluate
lazy from llearn.blocks.extract.extraction import extract_binary, extract_blocks
lazy from llearn.blocks.fit.fitting import fit_host, fit_labels
lazy from llearn.blocks.fit.trees import fit_model
lazy from llearn.blocks.io.inputs import read_blocks
lazy from llearn.blocks.io.labels import Labels
lazy from llearn.blocks.loops.finding import find_loops
lazy from llearn.blocks.loops.paths import Loop, LoopPath
lazy from llearn.blocks.loops.prediction import PredictedLoop, predict_loops
lazy from llearn.blocks.measure.machine import Machine
lazy from llearn.blocks.measure.meter import measure_blocks, measure_table
lazy from llearn.blocks.model.catalog import find_model
lazy from llearn.blocks.model.file import Model
lazy from llearn.blocks.predict.explanation import explain
lazy from llearn.blocks.predict.predictor import Predictions, Predictor, predict_blocks
lazy from llearn.blocks.predict.tables import predict_table

__all__ = [
    "Labels",
    "Loop",
    "LoopPath",
    "Machine",
    "Model",
    "PredictedLoop",
    "Predictions",
    "Predictor",
    "evaluate",
    "explain",
    "extract_binary",
    "extract_blocks",
    "find_loops",
    "find_model",
    "fit_host",
    "fit_labels",
    "fit_model",
    "measure_blocks",
    "measure_table",
    "predict_blocks",
    "predict_loops",
    "predict_table",
    "read_blocks",
]
