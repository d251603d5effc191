"""Help with writing LLVM and GCC backends: ComBack's tasks, and tools for real code."""

from typing import TYPE_CHECKING

from llearn.core.lazy import lazy_exports

if TYPE_CHECKING:
    from llearn.backend.backend import Backend
    from llearn.backend.changes import changed_hooks
    from llearn.backend.dataset import build_dataset
    from llearn.backend.editor import Editor
    from llearn.backend.generation.generate import checker_for, generate_hook
    from llearn.backend.index import Index
    from llearn.backend.indexing import build_index
    from llearn.backend.missing import missing_hooks
    from llearn.backend.predict import predict_rows
    from llearn.backend.rows import read_rows
    from llearn.backend.scaffold import new_target
    from llearn.backend.scores import score_predictions
    from llearn.backend.siblings import find_siblings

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
__getattr__ = lazy_exports(__name__)
