"""Spare the `llearn` process work that no command needs. The Python API does none of this."""

import atexit
import gc
import sys
from collections.abc import Sequence


class _Refuse:
    def __init__(self, packages: set[str]) -> None:
        self._packages = packages

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._packages:
            raise ModuleNotFoundError(f"This command has no use for {name}", name=name)


def start_lean(words: Sequence[str]) -> None:
    """Skip optional imports, and collections of garbage that would find none."""
    # pyarrow imports pandas, and numba SciPy, wherever they are installed: 0.2 s each.
    only_predicts = words[:1] == ["study"] or words[:2] == ["blocks", "predict"]
    only_predicts |= words[:1] == ["backend"]
    unwanted = {"pandas", "scipy"} if only_predicts else {"pandas"}
    if words[:2] != ["backend", "train"]:  # PyTorch asks where pandas is, and takes no refusal.
        sys.meta_path.insert(0, _Refuse(unwanted))
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
