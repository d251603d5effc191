"""Choose the roots of a database's sources: the folders that their paths are relative to.

The compiler may read a root, and the path below it shows in every row. So the sources' common
ancestor is their root only if it is one project's own folder, unlike `/tmp` or a home.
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
    has_generated_sources = any(folder.is_relative_to(build) for folder in folders)
    is_beside_build = ancestor.is_relative_to(repository_of(build) or build.parent)
    if not is_shared(ancestor) and (
        is_beside_build or not has_generated_sources or ancestor in folders
    ):
        return dict.fromkeys(folders, ancestor)
    roots: dict[Path, Path] = {}
    depth = len(ancestor.parts) + 1
    for _, group in itertools.groupby(sorted(folders), key=lambda folder: folder.parts[:depth]):
        branch = list(group)
        roots |= {ancestor: ancestor} if branch == [ancestor] else roots_of(branch, build)
    return roots


def is_shared(folder: Path) -> bool:
    """Whether a folder holds many projects, as a home folder or /tmp does."""
    places = (*map(Path, _SYSTEM_FOLDERS), Path(tempfile.gettempdir()), Path.home())
    return is_home(folder) or any(place.resolve().is_relative_to(folder) for place in places)


def is_home(folder: Path) -> bool:
    """Whether a folder is a home folder, whose name is therefore a user's."""
    return folder == Path.home().resolve() or folder.parent == Path("/home")
