"""Where llearn writes, and how it does so without harming what is there.

An output folder holds `.llearn.json`, as in `{"kind": "corpus", "format": 1}`. That marker is how
llearn knows a folder of its own from one of the user's.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

lazy import platformdirs

from llearn.core.errors import UserError

MARKER = ".llearn.json"


def data_home() -> Path:
    """The folder of installed compilers and fitted models."""
    return platformdirs.user_data_path("llearn")


def printable(name: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, so that a table can hold it."""
    return os.fsencode(name).decode(errors="backslashreplace")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write. It replaces `path` if the block raises nothing."""
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a regular file.", "Name a file to write.")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file, so that readers see all of the old content or all of the new."""
    with replacing(path) as partial:
        partial.write_bytes(content)


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Lock a folder against other llearn processes, and create it if it is missing."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise UserError(
                f"Another llearn is writing to {folder}.", "Wait for it, or name another folder."
            ) from None
        yield
    finally:
        os.close(descriptor)


def _has_marker(folder: Path) -> bool:
    return (folder / MARKER).is_file() and (folder / MARKER).stat().st_size > 0


@dataclass(frozen=True)
class FolderKind:
    """One kind of output folder, with the version of the format that llearn writes."""

    kind: str
    format: int

    def check(self, folder: Path) -> None:
        """Refuse a folder unless it is absent, empty, or an earlier output of this kind."""
        remedy = "Give -o a new or empty folder."
        if folder.exists() and not folder.is_dir():
            raise UserError(f"{folder} is a file, and the output is a folder.", remedy)
        if not _has_marker(folder):
            # A full disk or a kill leaves these behind, if it comes at the first write.
            leftovers = {folder / MARKER, *folder.glob(".*.partial")}
            if folder.exists() and not leftovers.issuperset(folder.iterdir()):
                raise UserError(f"{folder} holds files that llearn did not write.", remedy)
            return
        try:
            marker = FolderKind(**json.loads((folder / MARKER).read_bytes()))
        except ValueError, TypeError:
            raise UserError(f"{folder / MARKER} is damaged.", remedy) from None
        if marker.kind != self.kind:
            raise UserError(f"{folder} holds llearn's {marker.kind}, not its {self.kind}.", remedy)
        if marker.format != self.format:
            raise UserError(
                f"{folder} is in format {marker.format}, and this llearn knows {self.format}.",
                "Upgrade llearn.",
            )

    @contextmanager
    def claim(self, folder: Path) -> Iterator[None]:
        """Mark a folder as an output of this kind, and lock it until the block ends."""
        self.check(folder)
        with locked(folder, wait=False):
            if not _has_marker(folder):
                write_atomically(folder / MARKER, json.dumps(vars(self)).encode() + b"\n")
            for leftover in folder.rglob(".*.partial"):
                leftover.unlink()
            yield
