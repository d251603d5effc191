"""Digest all that a compile's result depends on, so that a later run can tell if it still holds."""

import functools
import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from llearn import __version__
from llearn.core.flags.reduce import named_paths
from llearn.core.project.module import Module

_PROBE = re.compile(rb'__has_(?:include|include_next|embed)\s*\(\s*[<"]([^>"\n]+)')
_SYSTEM_SEARCH_PATH = ("/usr/local/include", "/usr/include")
_DEEPEST_SHADOW = 3
_LARGEST_HEADER_BYTES = 16 << 20
_Stamp = tuple[int, int, int, int]


class _Content(NamedTuple):
    digest: bytes
    probed: frozenset[str] = frozenset()
    """The parts of the paths whose existence it tests."""


def fingerprint(
    module: Module, compilers: str, files: Iterable[str], started_ns: int | None = None
) -> str:
    """Digest a module, its flags, the files that its compile read, and the files they name.

    If one has changed since the compile `started`, no later call gives the same digest.
    """
    recipe = (__version__, compilers, module.name, module.language, module.flags, module.refusal)
    digest = hashlib.sha256(ascii(recipe).encode())
    # A digest gives away a short secret, so it covers only what the compiler may read.
    named = [str(path) for path in named_paths(module.flags, module.root) if module.may_read(path)]
    read = [os.path.join(module.root, file) for file in files]
    if module.text is not None:
        digest.update(hashlib.sha256(module.text).digest())
    elif module.may_read(module.root / module.path):
        read.append(os.path.join(module.root, module.path))
    names = {part for path in read for part in path.split("/")}
    # `-fprofile-use=FOLDER` stands for this file.
    for path in (*read, *named, *(f"{folder}/default.profdata" for folder in named)):
        stamp = _stamp(path, stat.S_IFREG)
        content = _content(path, stamp) if stamp else _Content(b"no file")
        digest.update(content.digest)
        names |= content.probed
        if stamp and started_ns and stamp[-1] > started_ns:
            digest.update(b"changed while it was compiled")
    own = (os.path.dirname(path) for path in read if path.startswith(f"{module.root}/"))
    for folder in dict.fromkeys((*own, *named, *_SYSTEM_SEARCH_PATH)):
        digest.update(ascii(list(_namesakes(folder, names, _DEEPEST_SHADOW))).encode())
    return digest.hexdigest()[:32]


def _namesakes(folder: str, names: set[str], depth: int) -> Iterator[str]:
    """The files in a searched folder that a compile could find in place of those that it read."""
    stamp = _stamp(folder, stat.S_IFDIR)
    entries = _entries(folder, stamp) if stamp else {}
    for name in sorted(entries.keys() & names):
        if not entries[name]:
            yield name
        elif depth:
            yield from (f"{name}/{n}" for n in _namesakes(f"{folder}/{name}", names, depth - 1))


def _stamp(path: str, kind: int) -> _Stamp | None:
    """What changes whenever a file or folder does. It ends with the time of that change."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    if stat.S_IFMT(found.st_mode) != kind:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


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
    """A folder's names, each with whether it is a folder's."""
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry.is_dir() for entry in entries}
    except OSError:
        return {}
