"""Decide which of the user's files a compiler may read.

It may read a project's folders, except for hidden entries such as `.env` and `.git`, and the paths
that its own flags name. A compilation database that llearn found in a folder is untrusted input, so
the paths in it count only within a `Boundary`.
"""

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_REPOSITORIES = frozenset({".git", ".hg", ".svn", ".jj"})
# Landlock can only allow, so a folder that hides anything takes a rule for each of its other
# entries. Past these numbers, a compile first tries with the part of a folder near its source.
_MOST_RULES, _MOST_ENTRIES_SEEN = 1000, 200_000


@dataclass(frozen=True)
class Boundary:
    """The folder outside which the paths in an untrusted input are not followed."""

    given: Path | None = None
    """The folder that the user named. With none, the input is trusted."""

    @functools.cached_property
    def folder(self) -> Path:
        """The enclosing repository, or else the parent of the folder that was named."""
        if self.given is None:
            return Path("/")
        parent = self.given if self.given.parent == Path("/") else self.given.parent
        return repository_of(self.given) or parent

    def allows(self, path: Path) -> bool:
        """Whether a path, with its links resolved, is within reach."""
        if self.given is None:
            return True
        if not path.is_relative_to(self.folder):
            return False
        if not _REPOSITORIES.isdisjoint(path.relative_to(self.folder).parts):
            return False
        # A project that lies in the home folder has ~/.ssh for a neighbour.
        private = _hidden_entry_of_home(path)
        return private is None or private == _hidden_entry_of_home(self.given)


TRUSTED = Boundary()


@dataclass(frozen=True)
class Reach:
    """What one compile may read beside its root. All paths have their links resolved."""

    folders: tuple[Path, ...] = ()
    """Folders that are readable except for their hidden files and subfolders."""
    named: tuple[Path, ...] = ()
    """Files, and folders that are readable with all that they contain."""

    def __add__(self, other: Reach) -> Reach:
        return Reach(self.folders + other.folders, self.named + other.named)

    @classmethod
    def of(cls, paths: Iterable[Path], root: Path, boundary: Boundary = TRUSTED) -> Reach:
        """What a compile may read because its flags name these paths."""
        folders: list[Path] = []
        named: list[Path] = []
        for path in map(Path.resolve, paths):
            # `--sysroot=/` asks for the system's headers, and not for the whole disk.
            if path in (Path("/"), Path("/usr")) or not boundary.allows(path):
                continue
            if root.is_relative_to(path) or Path.home().resolve().is_relative_to(path):
                # Nearly every build has `-I.`, which must not open hidden folders such as `.git`.
                folders.append(path)
                hidden = (f for f in path.glob(".*") if f.is_file(follow_symlinks=False))
                named += filter(boundary.allows, hidden)
            else:
                named.append(path)
        return cls(tuple(folders), tuple(named))

    def allows(self, file: Path, root: Path) -> bool:
        """Whether a file, with its links resolved, may be read."""
        if any(map(file.is_relative_to, self.named)):
            return True
        return any(
            file.is_relative_to(folder) and not _is_hidden(file.relative_to(folder))
            for folder in (root, *self.folders)
        )

    def rules(self, root: Path, listing: str, near: Path | None = None) -> tuple[list[Path], bool]:
        """List the files and whole folders to allow, and say whether that list is complete.

        If a source is given as `near`, only the part of a very large folder around that source is
        listed. Calls with the same `listing` share their cached scans of the folders.
        """
        rules, is_complete = list(self.named), True
        for folder in dict.fromkeys((root, *self.folders)):
            visible = _visible_parts(folder, listing, near is not None)
            if visible is None and near:
                is_complete = False
                visible = self._rules_near(near, folder, root, listing)
            rules += visible or ()
        return rules, is_complete

    def _rules_near(self, source: Path, folder: Path, root: Path, listing: str) -> list[Path]:
        """The rules for the largest subfolder around a source that is small enough to list."""
        for parent in reversed(source.parents):
            is_readable = parent.is_relative_to(folder) and self.allows(parent, root)
            if is_readable and (visible := _visible_parts(parent, listing, True)):
                return visible
        return [source] if self.allows(source, root) else []


def repository_of(folder: Path) -> Path | None:
    """The top of the working copy that a folder is in."""
    for parent in (folder, *folder.parents):
        if any((parent / name).exists() for name in _REPOSITORIES):
            return parent
    return None


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _hidden_entry_of_home(path: Path) -> str | None:
    home = Path.home().resolve()
    parts = path.relative_to(home).parts if path.is_relative_to(home) else ()
    return parts[0] if parts and parts[0].startswith(".") else None


@functools.lru_cache(maxsize=4096)
def _visible_parts(folder: Path, listing: str, limited: bool) -> list[Path] | None:
    """The fewest files and whole folders that cover everything in a folder that is not hidden.

    If `limited`, the result is None once that takes too many rules or too long a scan.
    """
    visible_entries: dict[str, list[str]] = {}
    with_hidden_entries: set[str] = set()
    rules = seen = 0
    waiting = [str(folder)]
    while waiting:
        current = waiting.pop()
        try:
            with os.scandir(current) as scan:
                children = list(scan)
        except OSError:
            continue
        # A rule for a link would open its target, wherever that is.
        visible = [e for e in children if not e.name.startswith(".") and not e.is_symlink()]
        visible_entries[current] = [entry.path for entry in visible]
        waiting += [entry.path for entry in visible if entry.is_dir()]
        seen += len(children)
        if any(entry.name.startswith(".") for entry in children):
            while current in visible_entries and current not in with_hidden_entries:
                with_hidden_entries.add(current)
                rules += len(visible_entries[current])
                current = os.path.dirname(current)  # noqa: PTH120  Paths would be slow here.
        if limited and (rules > _MOST_RULES or seen > _MOST_ENTRIES_SEEN):
            return None
    if not with_hidden_entries:
        return [folder]
    return [
        Path(path)
        for parent in with_hidden_entries
        for path in visible_entries[parent]
        if path not in with_hidden_entries
    ]
