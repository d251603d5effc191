"""Help with writing LLVM and GCC backends: ComBack's tasks, and tools for real code."""

lazy from llearn.backend.comback.dataset import build_dataset
lazy from llearn.backend.comback.predict import predict_rows
lazy from llearn.backend.comback.rows import read_rows
lazy from llearn.backend.comback.scores import score_predictions
lazy from llearn.backend.editor.editor import Editor
lazy from llearn.backend.fork.scaffold import new_target
lazy from llearn.backend.generation.generate import checker_for, generate_hook
lazy from llearn.backend.hooks.backend import Backend
lazy from llearn.backend.hooks.changes import changed_hooks
lazy from llearn.backend.hooks.missing import missing_hooks
lazy from llearn.backend.hooks.siblings import find_siblings
lazy from llearn.backend.index.file import Index
lazy from llearn.backend.index.indexing import build_index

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
