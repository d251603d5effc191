"""Safetensors files of named arrays, with a kind, a format version and checksums.

The metadata holds `kind`, `format`, and `checksum NAME` for each array. Whatever is not an array
goes into the notes, which are stored as one more array, `notes`, of JSON text.
"""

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
    """Reads and writes one kind of safetensors file."""

    kind: str
    """What the file is called in its metadata and in errors, such as `completion model`."""
    format: int
    """The version that is written."""
    remedy: str
    """What to tell a user whose file is missing or damaged."""
    format_1_key: str | None = None
    """Set for a kind whose format 1 has no checksums, and its notes under this metadata key."""
    earlier_formats: tuple[int, ...] = ()
    """Other versions that have checksums, and that the caller can migrate."""

    def write(self, path: Path, tensors: Tensors, notes: dict[str, Any]) -> None:
        """Write a file atomically. The arrays must be contiguous."""
        arrays = {**tensors, "notes": np.frombuffer(json.dumps(notes).encode(), np.uint8)}
        metadata = {f"checksum {name}": _checksum(array) for name, array in arrays.items()}
        metadata |= {"kind": self.kind, "format": str(self.format)}
        if self.format_1_key:
            # A release that knows only format 1 looks here, and then asks to be upgraded.
            metadata[self.format_1_key] = json.dumps({"format": self.format})
        write_atomically(path, safetensors.numpy.save(arrays, metadata))

    def read(self, path: Path) -> tuple[Tensors, dict[str, Any]]:
        """Give the arrays and the notes. Each array is read and checked when it is first used."""
        if not path.is_file():
            raise UserError(f"There is no {self.kind} at {path}.", self.remedy)
        try:
            file: Any = safetensors.safe_open(path, "numpy")
        except safetensors.SafetensorError:
            raise self.damaged(path) from None
        metadata = file.metadata() or {}
        if "kind" not in metadata and self.format_1_key in metadata:
            return self._read_format_1(path, file)
        if metadata.get("kind") != self.kind:
            raise self.damaged(path)
        if metadata.get("format") not in [str(n) for n in (self.format, *self.earlier_formats)]:
            raise _unknown_format(path, metadata.get("format"))
        tensors = _CheckedTensors(file, self.damaged(path))
        return tensors, json.loads(tensors["notes"].tobytes())

    def damaged(self, path: Path) -> UserError:
        """The error for a file that is not a whole one of this kind."""
        return UserError(f"{path} is no {self.kind}, or is damaged.", self.remedy)

    def _read_format_1(self, path: Path, file: Any) -> tuple[Tensors, dict[str, Any]]:
        try:
            notes = json.loads(file.metadata()[self.format_1_key])
            if notes["format"] != 1:
                raise _unknown_format(path, notes["format"])
            return file.get_tensors(), notes
        except safetensors.SafetensorError, KeyError, TypeError, ValueError:
            raise self.damaged(path) from None


class _CheckedTensors(Tensors):
    """The arrays of an open file. Asking for a missing or damaged one raises `damaged`."""

    def __init__(self, file: Any, damaged: UserError) -> None:
        self._file, self._damaged, self._metadata = file, damaged, file.metadata()
        self._loaded: dict[str, NDArray[Any]] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._loaded:
            try:
                array = self._file.get_tensor(name)
            except safetensors.SafetensorError, TypeError:
                raise self._damaged from None
            # Compiled kernels use these arrays as indices without bounds checks.
            if _checksum(array) != self._metadata.get(f"checksum {name}"):
                raise self._damaged
            self._loaded[name] = array
        return self._loaded[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._file.keys() if name != "notes")  # noqa: SIM118

    def __len__(self) -> int:
        return len(self._file.keys()) - 1


def _unknown_format(path: Path, version: object) -> UserError:
    return UserError(f"{path} is in format {version}.", "Upgrade llearn.")


def _checksum(array: NDArray[Any]) -> str:
    return f"{array.dtype.str} {array.shape} {zlib.crc32(array.data):08x}"
