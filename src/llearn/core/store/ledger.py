"""Remember what each module gave, so that a later run redoes only what has changed.

A ledger is a hidden folder with one JSON record for each module:

    {"fingerprint": ..., "includes": [...], "files": [...], "checksums": [...], "facts": {...}}

`includes` are all that its compile read. `files` are the outputs that belong to the module, from
the ledger's parent folder. They are the only files that llearn ever deletes there.
"""

import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llearn.core.errors import UserError
from llearn.core.llvm.compiler import Compiled
from llearn.core.llvm.toolchain import Toolchain
from llearn.core.project.module import Module
from llearn.core.store.files import write_atomically
from llearn.core.store.fingerprint import fingerprint

Facts = dict[str, Any]
_MAX_STEM_CHARACTERS = 120


def file_stem(module: Module) -> str:
    """Name a module's outputs: `src/lapi.c` gives `src--lapi.c`. No two modules share a stem."""
    stem = module.name.replace("/", "--")
    plain = re.fullmatch(r"\w[\w./+#-]*", module.name, re.ASCII)
    if plain and not re.search("--|/-|-/", module.name) and len(stem) <= _MAX_STEM_CHARACTERS:
        return stem
    readable = re.sub(r"[^\w.+#-]|^\.", "_", stem[-_MAX_STEM_CHARACTERS:], flags=re.ASCII)
    return f"{readable}~{hashlib.sha256(ascii(module.name).encode()).hexdigest()[:12]}"


@dataclass(frozen=True)
class Ledger:
    """The records of one output folder. Workers may use it at once, each for its own module."""

    folder: Path
    toolchain: Toolchain
    settings: str = ""
    """Whatever else the outputs depend on."""

    def recall(self, module: Module) -> Facts | None:
        """What a module gave, if nothing has changed since and its files are still there."""
        record = self._read(self._path(module))
        if not record or record["fingerprint"] != self._fingerprint(module, record["includes"]):
            return None
        paths = [self.folder / file for file in record["files"]]
        checksums = [zlib.crc32(path.read_bytes()) for path in paths if path.is_file()]
        return record["facts"] if checksums == record.get("checksums") else None

    def record(
        self, module: Module, compiled: Compiled, files: Mapping[str, bytes], facts: Facts
    ) -> None:
        """Write a module's files and its record, in place of any earlier ones."""
        path = self._path(module)
        # A damaged record no longer says which files are its module's, but their names do.
        is_damaged = path.exists() and not self._read(path)
        self._forget(path)
        for file in files:
            if (self.folder / file).exists() and not is_damaged:
                cause = f"{self.folder / file} is in the way, and llearn did not write it."
                raise UserError(cause, "Move it, or give -o another folder.")
        # The files are claimed first, so that those which a kill leaves behind are known as ours.
        record: Facts = {
            "fingerprint": None,
            "includes": compiled.files,
            "files": list(files),
            "checksums": list(map(zlib.crc32, files.values())),
            "facts": facts,
        }
        write_atomically(path, json.dumps(record).encode())
        for file, content in files.items():
            write_atomically(self.folder / file, content)
        record["fingerprint"] = self._fingerprint(module, compiled.files, compiled.started_ns)
        write_atomically(path, json.dumps(record).encode())

    def forget(self, module: Module) -> None:
        """Delete a module's record and files."""
        self._forget(self._path(module))

    def keep_only(self, modules: Iterable[Module]) -> None:
        """Delete the records and files of all other modules."""
        wanted = {self._path(module) for module in modules}
        for path in set((self.folder / ".ledger").glob("*.json")) - wanted:
            self._forget(path)

    def _path(self, module: Module) -> Path:
        return self.folder / ".ledger" / f"{file_stem(module)}.json"

    def _fingerprint(
        self, module: Module, files: Iterable[str], started_ns: int | None = None
    ) -> str:
        return fingerprint(module, self.toolchain.fingerprint, files, started_ns) + self.settings

    def _forget(self, path: Path) -> None:
        for file in self._read(path).get("files", []):
            if (self.folder / file).resolve().is_relative_to(self.folder.resolve()):
                (self.folder / file).unlink(missing_ok=True)
        path.unlink(missing_ok=True)

    @staticmethod
    def _read(path: Path) -> Facts:
        try:
            record: Facts = json.loads(path.read_bytes())
        except FileNotFoundError, ValueError:
            return {}
        return record
