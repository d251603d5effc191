"""Choose the roots of a database's sources: the folders that their paths start from.

A root is readable by the compiler, and what lies below it shows in every row. So it is the
sources' common ancestor only where that is one project's own folder.
"""

import itertools
import os
import tempfile
from collections.abc import Collection
from pathlib import Path

from llearn.core.project.reach import repository_of

_SYSTEM_FOLDERS = ("/usr", "/usr/local", "/opt", "/var", "/var/tmp", "/tmp", "/mnt", "/home")


def roots_of(folders: Collection[Path], build: Path) -> dict[Path, Path]:
    """Map the folders of sources to their roots. `build` is the folder of their database."""
    ancestor = Path(os.path.commonpath(folders))
    is_generated = any(folder.is_relative_to(build) for folder in folders)
    is_beside_build = ancestor.is_relative_to(repository_of(build) or build.parent)
    if not is_shared(ancestor) and (is_beside_build or not is_generated or ancestor in folders):
        return dict.fromkeys(folders, ancestor)
    roots: dict[Path, Path] = {}
    depth = len(ancestor.parts) + 1
    for _, group in itertools.groupby(sorted(folders), key=lambda folder: folder.parts[:depth]):
        own = list(group)
        roots |= {ancestor: ancestor} if own == [ancestor] else roots_of(own, build)
    return roots


def is_shared(folder: Path) -> bool:
    """Whether a folder holds many projects, as a home folder or /tmp does."""
    places = (*map(Path, _SYSTEM_FOLDERS), Path(tempfile.gettempdir()), Path.home())
    return is_home(folder) or any(place.resolve().is_relative_to(folder) for place in places)


def is_home(folder: Path) -> bool:
    """Whether a folder is called after a user."""
    return folder == Path.home().resolve() or folder.parent == Path("/home")
