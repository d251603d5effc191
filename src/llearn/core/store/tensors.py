"""Files of named arrays, with a kind, a version and checksums."""

import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from llearn.core.errors import UserError
from llearn.core.store.files import write_atomically

Tensors = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class TensorFile:
    """One kind of safetensors file, at the version of its format that we write."""

    kind: str
    format: int
    remedy: str

    def write(self, path: Path, tensors: Tensors, notes: dict[str, Any]) -> None:
        """Replace a file. The notes are stored as one more array, of JSON."""
        arrays = {**tensors, "notes": np.frombuffer(json.dumps(notes).encode(), np.uint8)}
        metadata = {f"checksum {name}": _checksum(array) for name, array in arrays.items()}
        metadata |= {"kind": self.kind, "format": str(self.format)}
        write_atomically(path, safetensors.numpy.save(arrays, metadata))

    def read(self, path: Path) -> tuple[Tensors, dict[str, Any]]:
        """Give the arrays, each read and checked when it is asked for, and the notes."""
        if not path.is_file():
            raise UserError(f"There is no {self.kind} at {path}.", self.remedy)
        damaged = UserError(f"{path} is no {self.kind}, or is damaged.", self.remedy)
        try:
            file: Any = safetensors.safe_open(path, "numpy")
        except safetensors.SafetensorError:
            raise damaged from None
        metadata = file.metadata() or {}
        if metadata.get("kind") != self.kind:
            raise damaged
        if metadata.get("format") != str(self.format):
            raise UserError(f"{path} is in format {metadata.get('format')}.", "Upgrade llearn.")
        tensors = _Stored(file, damaged)
        return tensors, json.loads(tensors["notes"].tobytes())


class _Stored(Tensors):
    def __init__(self, file: Any, damaged: UserError) -> None:
        self._file, self._damaged, self._metadata = file, damaged, file.metadata()
        self._read: dict[str, NDArray[Any]] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._read:
            try:
                array = self._file.get_tensor(name)
            except safetensors.SafetensorError, TypeError:
                raise self._damaged from None
            # Kernels index by these arrays, and check no bounds.
            if _checksum(array) != self._metadata.get(f"checksum {name}"):
                raise self._damaged
            self._read[name] = array
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._file.keys() if name != "notes")  # noqa: SIM118

    def __len__(self) -> int:
        return len(self._file.keys()) - 1


def _checksum(array: NDArray[Any]) -> str:
    return f"{array.dtype.str} {array.shape} {zlib.crc32(array.data):08x}"
