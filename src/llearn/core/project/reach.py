"""Which of the user's files a compiler may read.

It may read a project's folders but for what is hidden in them, such as `.env` and `.git`, and the
folders that its own flags name. A database that llearn found in a folder is part of the input, so
it only gets what lies within a `Boundary`.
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
    """How far the paths in an input may lead."""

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
    """Readable but for their hidden files and folders."""
    named: tuple[Path, ...] = ()
    """Files, and folders that are readable whole."""

    def __add__(self, other: Reach) -> Reach:
        return Reach(self.folders + other.folders, self.named + other.named)

    @classmethod
    def of(cls, paths: Iterable[Path], root: Path, boundary: Boundary = TRUSTED) -> Reach:
        """The reach that flags give by naming some paths."""
        folders: list[Path] = []
        named: list[Path] = []
        for path in map(Path.resolve, paths):
            # `--sysroot=/` asks for the system's headers, and not for the whole disk.
            if path in (Path("/"), Path("/usr")) or not boundary.allows(path):
                continue
            if root.is_relative_to(path) or Path.home().is_relative_to(path):
                # Nearly every build has `-I.`, and none means `.git` by it.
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
        inside = (file.relative_to(f) for f in (root, *self.folders) if file.is_relative_to(f))
        return any(not any(part.startswith(".") for part in path.parts) for path in inside)

    def rules(self, root: Path, listing: str, near: Path | None = None) -> tuple[list[Path], bool]:
        """The files and whole folders to allow, and whether they are all that may be read.

        Given a source to be `near`, much of a large folder is left out. Calls with the same
        `listing` share what they have seen of the folders.
        """
        rules, is_complete = list(self.named), True
        for folder in dict.fromkeys((root, *self.folders)):
            visible = _visible_parts(folder, listing, near is not None)
            if visible is None and near:
                is_complete = False
                inner = (f for f in reversed(near.parents) if f.is_relative_to(folder))
                parts = (_visible_parts(f, listing, True) for f in inner if self.allows(f, root))
                visible = next(filter(None, parts), [near] if self.allows(near, root) else [])
            rules += visible or ()
        return rules, is_complete


def repository_of(folder: Path) -> Path | None:
    """The top of the working copy that a folder is in."""
    tops = (f for f in (folder, *folder.parents) if any((f / r).exists() for r in _REPOSITORIES))
    return next(tops, None)


def _hidden_entry_of_home(path: Path) -> str | None:
    home = Path.home().resolve()
    parts = path.relative_to(home).parts if path.is_relative_to(home) else ()
    return parts[0] if parts and parts[0].startswith(".") else None


@functools.lru_cache(maxsize=4096)
def _visible_parts(folder: Path, listing: str, limited: bool) -> list[Path] | None:
    """The fewest files and whole folders that hold all that is not hidden. None if too many."""
    entries: dict[str, list[str]] = {}
    hiding: set[str] = set()
    rules = seen = 0
    waiting = [str(folder)]
    while waiting:
        current = waiting.pop()
        try:
            with os.scandir(current) as scan:
                found = list(scan)
        except OSError:
            continue
        # A rule for a link would open its target, wherever that is.
        visible = [e for e in found if not e.name.startswith(".") and not e.is_symlink()]
        entries[current] = [entry.path for entry in visible]
        waiting += [entry.path for entry in visible if entry.is_dir()]
        seen += len(found)
        if any(entry.name.startswith(".") for entry in found):
            while current in entries and current not in hiding:
                hiding.add(current)
                rules += len(entries[current])
                current = os.path.dirname(current)  # noqa: PTH120  Paths would be slow here.
        if limited and (rules > _MOST_RULES or seen > _MOST_ENTRIES_SEEN):
            return None
    if not hiding:
        return [folder]
    return [Path(path) for parent in hiding for path in entries[parent] if path not in hiding]
