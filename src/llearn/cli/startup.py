"""Shorten the start and the exit of the `llearn` command. The Python API does none of this."""

import atexit
import gc
import sys
from collections.abc import Sequence


class _ImportBlocker:
    """An import hook that makes some installed packages look missing."""

    def __init__(self, packages: set[str]) -> None:
        self._packages = packages

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._packages:
            raise ModuleNotFoundError(f"This command has no use for {name}", name=name)


def start_lean(words: Sequence[str]) -> None:
    """Block optional imports that a command does not need, and collect garbage less often."""
    # pyarrow imports pandas, and numba SciPy, wherever they are installed: 0.2 s each.
    unwanted = {"pandas"}
    is_plain_study = words[:1] == ["study"] and not any(w.startswith("--tune") for w in words)
    if is_plain_study or words[:1] == ["backend"] or words[:2] == ["blocks", "predict"]:
        unwanted.add("scipy")
    if words[:2] != ["backend", "train"]:  # PyTorch looks for pandas, and fails if that raises.
        sys.meta_path.insert(0, _ImportBlocker(unwanted))
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
