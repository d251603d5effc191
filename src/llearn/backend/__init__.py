"""Help with writing LLVM and GCC backends: ComBack's tasks, and tools for real code."""

lazy from llearn.backend.backend import Backend
lazy from llearn.backend.changes import changed_hooks
lazy from llearn.backend.dataset import build_dataset
lazy from llearn.backend.editor import Editor
lazy from llearn.backend.generation.generate import checker_for, generate_hook
lazy from llearn.backend.index import Index
lazy from llearn.backend.indexing import build_index
lazy from llearn.backend.missing import missing_hooks
lazy from llearn.backend.predict import predict_rows
lazy from llearn.backend.rows import read_rows
lazy from llearn.backend.scaffold import new_target
lazy from llearn.backend.scores import score_predictions
lazy from llearn.backend.siblings import find_siblings

__all__ = [
    "Backend",
    "Editor",
    "Index",
    "build_dataset",
    "build_index",
    "changed_hooks",
    "checker_for",
    "find_siblings",
    "generate_hook",
    "missing_hooks",
    "new_target",
    "predict_rows",
    "read_rows",
    "score_predictions",
]
