"""Files of named arrays, with a kind and a version."""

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
                yield {name: file.get_tensor(name) for name in file.keys()}, notes  # noqa: SIM118
        except (safetensors.SafetensorError, LookupError, ValueError, TypeError) as error:
            raise UserError(
                f"{path} is no {self.kind}, or is damaged: {error}.", self.remedy
            ) from None
