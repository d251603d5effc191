"""Where a search keeps its bitcode and its state, so that it can carry on after an interruption."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llearn.core import UserError
from llearn.core.store.cache import cache_home, is_whole, seal
from llearn.core.store.files import locked, write_atomically
from llearn.core.store.outputs import check_replaceable


@dataclass(frozen=True)
class Checkpoint:
    """The saved state of a search in `folder`. It only holds for the same `inputs`."""

    folder: Path
    inputs: object

    def load(self) -> dict[str, Any] | None:
        """The state that was last saved for these inputs, if there is one."""
        saved = json.loads(self._file.read_bytes()) if is_whole(self._file) else {}
        return saved["state"] if saved.get("inputs") == _digest(self.inputs) else None

    def save(self, state: dict[str, Any]) -> None:
        """Replace the saved state."""
        content = json.dumps({"inputs": _digest(self.inputs), "state": state})
        write_atomically(self._file, content.encode())
        seal(self._file)

    @property
    def _file(self) -> Path:
        return self.folder / ".checkpoint"


@contextmanager
def search_folder(policy: Path) -> Iterator[Path]:
    """The cache's folder for the search that writes a policy. It only outlasts an interruption."""
    if policy.is_dir():
        raise UserError(f"{policy} is a folder, and a policy is a file.", "Name a .json file.")
    check_replaceable(policy, "policy", b'"goal"')
    folder = cache_home() / "searches" / _digest(os.fsencode(policy.resolve()))
    with locked(folder, wait=False):
        yield folder
        shutil.rmtree(folder)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
