"""Cache each module's outputs in an output folder, so that a rerun compiles only what changed.

A ledger is the hidden subfolder `.ledger`, with one JSON record for each module:

    {"fingerprint": ..., "includes": [...], "files": [...], "checksums": [...], "facts": {...}}

`fingerprint` and `includes` are the compile's `Provenance`. `files` are the module's outputs,
relative to the output folder, and are the only files that llearn ever deletes there. `facts` is
the `CachedResult`.
"""

import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from llearn.core.errors import UserError
from llearn.core.llvm.compiler import Compiled
from llearn.core.llvm.toolchain import Toolchain
from llearn.core.project.module import Module
from llearn.core.store.files import write_atomically
from llearn.core.store.fingerprint import Provenance

type CachedResult = dict[str, Any]
"""Whatever a stage wants back on a rerun beside its files, as values that JSON can hold."""

_MAX_STEM_CHARACTERS = 120


def file_stem(module: Module) -> str:
    """Name a module's outputs: `src/lapi.c` gives `src--lapi.c`. No two modules share a stem."""
    stem = module.name.replace("/", "--")
    is_plain = re.fullmatch(r"\w[\w./+#-]*", module.name, re.ASCII)
    is_ambiguous = re.search("--|/-|-/", module.name)
    if is_plain and not is_ambiguous and len(stem) <= _MAX_STEM_CHARACTERS:
        return stem
    readable = re.sub(r"[^\w.+#-]|^\.", "_", stem[-_MAX_STEM_CHARACTERS:], flags=re.ASCII)
    return f"{readable}~{hashlib.sha256(ascii(module.name).encode()).hexdigest()[:12]}"


@dataclass
class _Record:
    fingerprint: str | None
    """None until all the module's files are written."""
    includes: tuple[str, ...]
    files: list[str]
    facts: CachedResult
    checksums: list[int] | None = None


@dataclass(frozen=True)
class Ledger:
    """The records of one output folder. Workers may use it at once, each for its own module."""

    folder: Path
    toolchain: Toolchain
    settings: str = ""
    """What the outputs depend on beside the module and the toolchain."""

    def recall(self, module: Module) -> CachedResult | None:
        """A module's cached result, or None if its inputs or its output files have changed."""
        record = _read_record(self._path(module))
        if record is None or record.fingerprint is None:
            return None
        if not Provenance(record.fingerprint, record.includes).holds_for(module, self._tools):
            return None
        paths = [self.folder / file for file in record.files]
        checksums = [zlib.crc32(path.read_bytes()) for path in paths if path.is_file()]
        return record.facts if checksums == record.checksums else None

    def record(
        self, module: Module, compiled: Compiled, files: Mapping[str, bytes], facts: CachedResult
    ) -> None:
        """Write a module's files and cache its result, in place of any earlier ones."""
        path = self._path(module)
        # A damaged record no longer says which files are its module's, but their names do.
        is_damaged = path.exists() and _read_record(path) is None
        self._forget(path)
        for file in files:
            if (self.folder / file).exists() and not is_damaged:
                cause = f"{self.folder / file} is in the way, and llearn did not write it."
                raise UserError(cause, "Move it, or give -o another folder.")
        # The record goes first, so that files which a kill leaves behind are known as llearn's.
        checksums = [zlib.crc32(content) for content in files.values()]
        record = _Record(None, compiled.files, list(files), facts, checksums)
        _write_record(path, record)
        for file, content in files.items():
            write_atomically(self.folder / file, content)
        provenance = Provenance.of(module, self._tools, compiled.files, compiled.started_ns)
        record.fingerprint = provenance.fingerprint
        _write_record(path, record)

    def forget(self, module: Module) -> None:
        """Delete a module's record and files."""
        self._forget(self._path(module))

    def keep_only(self, modules: Iterable[Module]) -> None:
        """Delete the records and files of all other modules."""
        wanted = {self._path(module) for module in modules}
        for path in set((self.folder / ".ledger").glob("*.json")) - wanted:
            self._forget(path)

    @property
    def _tools(self) -> str:
        return f"{self.toolchain.fingerprint} {self.settings}"

    def _path(self, module: Module) -> Path:
        return self.folder / ".ledger" / f"{file_stem(module)}.json"

    def _forget(self, path: Path) -> None:
        if record := _read_record(path):
            for file in record.files:
                if (self.folder / file).resolve().is_relative_to(self.folder.resolve()):
                    (self.folder / file).unlink(missing_ok=True)
        path.unlink(missing_ok=True)


# msgspec's own JSON cannot hold infinities, or the surrogates in file names that are not UTF-8.
def _read_record(path: Path) -> _Record | None:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), _Record)
    except FileNotFoundError, ValueError, msgspec.ValidationError:
        return None


def _write_record(path: Path, record: _Record) -> None:
    write_atomically(path, json.dumps(vars(record)).encode())
