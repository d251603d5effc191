"""A folder of sources without a build system: what it holds, and where its headers are."""

import bisect
import functools
import os
import posixpath
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_INCLUDE = re.compile(
    rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*(?:include|import)[ \t]*(["<])([^">\n]+)[">]', re.M
)
_SCANNED_BYTES = 16 << 20
_FILES_WORTH_SENDING = 200
_SIDE_PROJECT = re.compile(r"(.*/)?(contrib|examples?|samples?|tests?|ports?|platforms?)/[^/]+")


class SourceTree:
    """An index of the files under a root. All its paths are relative to that root."""

    def __init__(self, root: Path, files: list[str]) -> None:
        self.root = root
        self.files = files
        self._includes: dict[str, list[tuple[bool, str]]] = {}
        self._identity = secrets.token_hex(8)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle a large tree as its root alone, which each worker of a cluster scans once."""
        if len(self.files) < _FILES_WORTH_SENDING:
            return SourceTree, (self.root, self.files)
        return _scan_once, (self.root, self._identity)

    def __contains__(self, path: str) -> bool:
        index = bisect.bisect_left(self.files, path)
        return index < len(self.files) and self.files[index] == path

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for path in self.files:
            by_name[posixpath.basename(path)].append(path)
        return by_name

    def read(self, path: str) -> bytes:
        """The start of a file, or nothing if it cannot be read."""
        try:
            # Not blocking, since the name may be a pipe's.
            descriptor = os.open(self.root / path, os.O_RDONLY | os.O_NONBLOCK)
            with os.fdopen(descriptor, "rb") as file:
                return file.read(min(os.fstat(descriptor).st_size, _SCANNED_BYTES)) or b""
        except OSError:
            return b""

    @classmethod
    def scan(cls, root: Path) -> SourceTree:
        """Index a folder, except for hidden entries and the test programs that CMake leaves."""
        files = []
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = [s for s in subfolders if not s.startswith(".") and s != "CMakeFiles"]
            prefix = f"{Path(folder).relative_to(root)}/".removeprefix("./")
            files += [prefix + name for name in names if not name.startswith(".")]
        return cls(root, sorted(files))

    def folders_holding(self, header: str, near: str) -> list[str]:
        """The folders from which `#include "header"` resolves, best guess for `near` first."""
        ending = f"/{posixpath.normpath(header)}"
        folders = [
            f"./{path}".removesuffix(ending).removeprefix("./")
            for path in self._by_name.get(posixpath.basename(header), [])
            if f"/{path}".endswith(ending)
        ]
        return sorted(folders, key=lambda folder: _distance(folder, near))

    def include_flags(self, source: str) -> tuple[str, ...]:
        """The search paths that lead a source file to the tree's own headers.

        Waiting for clang to miss a header is not enough. Where the system has a library
        installed, clang would take that copy's headers for the project's, and say nothing.
        """
        flags: dict[str, None] = {}
        waiting, seen = [source], {source}
        while waiting:
            includer = waiting.pop()
            if includer != source and includer not in self._includes:
                self._includes[includer] = self._includes_of(includer)
            for quoted, header in self._includes.get(includer) or self._includes_of(includer):
                flag, path = self._resolve(header, includer, quoted)
                if flag:
                    flags[flag] = None
                if path and path not in seen:
                    seen.add(path)
                    waiting.append(path)
        return tuple(flags)

    def _resolve(self, header: str, includer: str, quoted: bool) -> tuple[str, str]:
        """Find a header: the flag that it needs, if any, and its path, if it is in the tree."""
        if not quoted:
            # Elsewhere, a file called time.h is rarely what <time.h> means.
            folders = [str(parent / "include") for parent in PurePosixPath(includer).parents]
            return next(self._matches("-I", folders, header), ("", ""))
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), header))
        if beside in self:
            return "", beside
        folders = self.folders_holding(header, includer)
        return next(self._matches("-iquote", folders, header), ("", ""))

    def _matches(self, option: str, folders: list[str], header: str) -> Iterator[tuple[str, str]]:
        for folder in folders:
            if (path := posixpath.normpath(f"{folder}/{header}")) in self:
                yield search_flag(option, folder), path

    def _includes_of(self, path: str) -> list[tuple[bool, str]]:
        """The headers that a file includes, each after whether its name is in quotes."""
        directives = _INCLUDE.findall(self.read(path))
        return [(mark == b'"', os.fsdecode(name)) for mark, name in directives]


def search_flag(option: str, folder: str) -> str:
    """Spell a search path so that clang cannot take it for an option or a response file."""
    folder = f"./{folder}" if folder.startswith(("@", "=", "-", "$")) else folder
    return f"{option}\n{folder}" if "\n" in folder else option + folder


@functools.lru_cache(maxsize=8)
def _scan_once(root: Path, identity: str) -> SourceTree:
    return SourceTree.scan(root)


def _distance(folder: str, source: str) -> tuple[bool, int, int]:
    """Order folders by the steps up from a source file that reach them, then the steps down.

    Other examples, ports and tests come last, however near: they often have their own variant of a
    header.
    """
    side_project = _SIDE_PROJECT.match(folder)
    is_foreign = bool(side_project and not source.startswith(f"{side_project[0]}/"))
    steps = posixpath.relpath(f"/{folder}", f"/{posixpath.dirname(source)}").split("/")
    return is_foreign, steps.count(".."), len(steps)
