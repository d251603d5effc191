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
    """Spell out the bytes of a file's name that are not UTF-8, so that a table can hold it."""
    return os.fsencode(name).decode(errors="backslashreplace")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which replaces `path` once the block ends well."""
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
    """Keep other llearn processes out of a folder, which is made if need be."""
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
    """One kind of output folder, at the version of its format that we write."""

    kind: str
    format: int

    def check(self, folder: Path) -> None:
        """Refuse a folder unless it is absent, empty or ours."""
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
            found = FolderKind(**json.loads((folder / MARKER).read_bytes()))
        except ValueError, TypeError:
            raise UserError(f"{folder / MARKER} is damaged.", remedy) from None
        if found.kind != self.kind:
            raise UserError(f"{folder} holds llearn's {found.kind}, not its {self.kind}.", remedy)
        if found.format != self.format:
            raise UserError(
                f"{folder} is in format {found.format}, and this llearn knows {self.format}.",
                "Upgrade llearn.",
            )

    @contextmanager
    def claim(self, folder: Path) -> Iterator[None]:
        """Make a folder ours, and be its only writer until the block ends."""
        self.check(folder)
        with locked(folder, wait=False):
            if not _has_marker(folder):
                write_atomically(folder / MARKER, json.dumps(vars(self)).encode() + b"\n")
            for left_by_a_kill in folder.rglob(".*.partial"):
                left_by_a_kill.unlink()
            yield
