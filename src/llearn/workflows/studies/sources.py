"""Find the project's files from the paths in debug information, and list their lines."""

import filecmp
import functools
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from llearn.core import Module, Project
from llearn.core.project.reach import Reach

MOST_LINE_CHARACTERS = 240


class SourceFile(NamedTuple):
    """A file of the project."""

    path: str
    """Relative to the root of `reader`."""
    reader: Module
    """A module that may read it."""

    @property
    def location(self) -> Path:
        return self.reader.root / self.path


@dataclass(frozen=True)
class SourceLine:
    """One line, with the share of the time or the cycles that it accounts for."""

    number: int
    text: str
    share: float
    spills: bool = False


class Sources:
    """A project's files. A report gets passed around, so it never shows any other."""

    def __init__(self, project: Project) -> None:
        self._readers = {module.root: module for module in project.modules if module.text is None}
        self._modules = {m.root / m.path: m for m in reversed(project.modules) if m.text is None}
        self._by_base_name: dict[str, list[Module]] = defaultdict(list)
        for path, module in self._modules.items():
            self._by_base_name[path.name].append(module)
        self.find = functools.cache(self._find)

    def module_of(self, path: str) -> Module | None:
        """The module that has a file as its source."""
        file = self.find(path)
        return self._modules.get(file.location) if file else None

    def module_called(self, name: str) -> Module | None:
        """The module whose source has some base name, if only one has."""
        modules = self._by_base_name.get(Path(name).name, [])
        return modules[0] if len(modules) == 1 else None

    def shown(self, path: str) -> str:
        """A path as the report has it: from the root, or else only its last part."""
        file = self.find(path)
        return file.path if file else path.rpartition("/")[2]

    def _find(self, path: str) -> SourceFile | None:
        """A program may have been built from a copy of the project, or on another machine."""
        given = Path(path)
        for root, reader in self._readers.items():
            if given.is_absolute() and given.resolve().is_relative_to(root):
                return _readable(str(given.resolve().relative_to(root)), reader)
        for start in range(1 if given.is_absolute() else 0, len(given.parts)):
            for reader in self._readers.values():
                file = _readable(str(Path(*given.parts[start:])), reader)
                is_there = given.is_absolute() and given.is_file()
                if file and (not is_there or filecmp.cmp(given, file.location, shallow=False)):
                    return file
        return None


def _readable(path: str, reader: Module) -> SourceFile | None:
    return SourceFile(path, reader) if may_show(path, reader) else None


def may_show(path: str, module: Module) -> bool:
    """Whether a file is the project's own and can be read. `#line` can name any file."""
    return Reach().allows((module.root / path).resolve(), module.root) and module.can_read(path)


def listing(
    file: SourceFile,
    numbers: Collection[int],
    shares: Mapping[int, float],
    spilling: Collection[int] = (),
) -> list[SourceLine]:
    """Those lines of a file that it has, in order."""
    text = file.reader.read(file.path).decode("utf-8-sig", "backslashreplace")
    lines = re.split(r"\r\n?|\n", text)
    return [
        SourceLine(n, lines[n - 1][:MOST_LINE_CHARACTERS], shares.get(n, 0), n in spilling)
        for n in sorted(numbers)
        if 1 <= n <= len(lines)
    ]
