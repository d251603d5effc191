"""Record what a compile's result was made from, so that a later run can tell if it still holds.

Both incremental stores, the ledger and the corpus, keep a `Provenance` for each module.
"""

import functools
import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from llearn import __version__
from llearn.core.flags.reduce import named_paths
from llearn.core.project.module import Module

_PROBE = re.compile(rb'__has_(?:include|include_next|embed)\s*\(\s*[<"]([^>"\n]+)')
_SYSTEM_SEARCH_PATH = ("/usr/local/include", "/usr/include")
_SHADOWING_DEPTH = 3
_LARGEST_HEADER_BYTES = 16 << 20
type _Stamp = tuple[int, int, int, int]


class _Content(NamedTuple):
    digest: bytes
    probed: frozenset[str] = frozenset()
    """The components of the paths that the file tests with `__has_include` and the like."""


@dataclass(frozen=True)
class Provenance:
    """What one module's stored result was made from."""

    fingerprint: str
    files: tuple[str, ...]
    """The files that the compile read beside its source: absolute, or from the module's root."""

    @classmethod
    def of(
        cls, module: Module, tools: str, files: Iterable[str], started_ns: int | None = None
    ) -> Self:
        """Describe a compile that read `files`. `tools` names its compilers and their settings."""
        files = tuple(files)
        settings = f"{tools} {module.limits.confined}"
        if module.repairs or module.licence:
            # These do not change the code, but they are stored with it.
            settings += ascii((module.repairs, module.licence))
        return cls(fingerprint(module, settings, files, started_ns), files)

    def holds_for(self, module: Module, tools: str) -> bool:
        """Whether compiling the module with these tools would give the stored result again."""
        return self == Provenance.of(module, tools, self.files)


def fingerprint(
    module: Module, compilers: str, files: Iterable[str], started_ns: int | None = None
) -> str:
    """Digest a module's source and flags, the `files` its compile read, and those its flags name.

    If one of those files changed after the compile started, at `started_ns`, then no later call
    gives the same digest.
    """
    recipe = (__version__, compilers, module.name, module.language, module.flags, module.refusal)
    digest = hashlib.sha256(ascii(recipe).encode())
    # A digest gives away a short secret, so it covers only what the compiler may read.
    named = [str(path) for path in named_paths(module.flags, module.root) if module.may_read(path)]
    # `-fprofile-use=FOLDER` stands for this file.
    profiles = (f"{folder}/default.profdata" for folder in named)
    readable_profiles = [path for path in profiles if module.may_read(Path(path))]
    read = [os.path.join(module.root, file) for file in files]
    if module.text is not None:
        digest.update(hashlib.sha256(module.text).digest())
    elif module.may_read(module.root / module.path):
        read.append(os.path.join(module.root, module.path))

    names = {part for path in read for part in path.split("/")}
    for path in (*read, *named, *readable_profiles):
        stamp = _stamp(path, stat.S_IFREG)
        content = _content(path, stamp) if stamp else _Content(b"no file")
        digest.update(content.digest)
        names |= content.probed
        if stamp and started_ns and stamp[-1] > started_ns:
            digest.update(b"changed while it was compiled")

    project_folders = (os.path.dirname(path) for path in read if path.startswith(f"{module.root}/"))
    for folder in dict.fromkeys((*project_folders, *named, *_SYSTEM_SEARCH_PATH)):
        digest.update(ascii(list(_shadowing_files(folder, names, _SHADOWING_DEPTH))).encode())
    return digest.hexdigest()[:32]


def _shadowing_files(folder: str, names: set[str], depth: int) -> Iterator[str]:
    """The files in a searched folder that a compile could find in place of those that it read."""
    stamp = _stamp(folder, stat.S_IFDIR)
    entries = _entries(folder, stamp) if stamp else {}
    for name in sorted(entries.keys() & names):
        if not entries[name]:
            yield name
        elif depth:
            yield from (
                f"{name}/{n}" for n in _shadowing_files(f"{folder}/{name}", names, depth - 1)
            )


def _stamp(path: str, kind: int) -> _Stamp | None:
    """A path's inode, size, mtime and ctime, or None unless it is of this `S_IF` kind."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    if stat.S_IFMT(status.st_mode) != kind:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.lru_cache(maxsize=1 << 15)
def _content(path: str, stamp: _Stamp) -> _Content:
    try:
        with open(path, "rb") as file:
            probes = _PROBE.findall(file.read(_LARGEST_HEADER_BYTES))
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return _Content(b"unreadable")
    return _Content(digest, frozenset(p for probe in probes for p in os.fsdecode(probe).split("/")))


@functools.lru_cache(maxsize=1 << 12)
def _entries(folder: str, stamp: _Stamp) -> dict[str, bool]:
    """Map the name of each entry in a folder to whether it is a folder itself."""
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry.is_dir() for entry in entries}
    except OSError:
        return {}
