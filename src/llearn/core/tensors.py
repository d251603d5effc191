"""Files of named arrays, with a kind, a version and a checksum."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from llearn.core.errors import UserError
from llearn.core.storage import replacing

Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class TensorFile:
    """One kind of safetensors file, at the version of its format that we write."""

    kind: str
    format: int
    remedy: str

    def write(self, path: Path, tensors: Tensors, notes: dict[str, str]) -> None:
        """Replace a file."""
        metadata = notes | {"kind": self.kind, "format": str(self.format)}
        metadata["checksum"] = _checksum(tensors, metadata)
        with replacing(path) as partial:
            partial.write_bytes(safetensors.numpy.save(tensors, metadata))

    @contextmanager
    def open(self, path: Path) -> Iterator[tuple[Tensors, dict[str, str]]]:
        """Give the arrays and the notes. If the block trips over them, they are damaged."""
        if not path.is_file():
            raise UserError(f"There is no {self.kind} at {path}.", self.remedy)
        try:
            with safetensors.safe_open(path, "numpy") as file:
                notes = file.metadata() or {}
                if notes.get("kind") != self.kind:
                    raise UserError(f"{path} is not llearn's {self.kind}.", self.remedy)
                if notes["format"] != str(self.format):
                    raise UserError(
                        f"{path} is in format {notes['format']}.",
                        "Upgrade llearn.",
                    )
                tensors = file.get_tensors()
            if notes.pop("checksum") != _checksum(tensors, notes):
                raise ValueError("its checksum is wrong")
            yield tensors, notes
        except (safetensors.SafetensorError, LookupError, ValueError, TypeError) as error:
            raise UserError(
                f"{path} is no {self.kind}, or is damaged: {error}.", self.remedy
            ) from None


def _checksum(tensors: Tensors, notes: dict[str, str]) -> str:
    """Kernels index by these arrays, and check no bounds."""
    layout = [(name, each.shape, each.dtype.str) for name, each in sorted(tensors.items())]
    total = zlib.crc32(ascii((layout, sorted(notes.items()))).encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].data, total)
    return f"{total:08x}"
