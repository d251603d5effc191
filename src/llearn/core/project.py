"""Turn the path that a user gives into modules."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llearn.core.database import DATABASE_NAME, read_database
from llearn.core.errors import UserError
from llearn.core.flags import group_flags, relevant_flags
from llearn.core.module import CXX, DEFAULT_LEVEL, LANGUAGE_OF_SUFFIX, C, Module
from llearn.core.process import DEFAULT_LIMITS, Limits
from llearn.core.tree import SourceTree

_WHAT_TO_GIVE = f"Give a source file, a folder of them, or a {DATABASE_NAME}."


@dataclass(frozen=True)
class Project:
    """A codebase, as translation units."""

    root: Path
    """The folder given or, for a database, its sources' common ancestor."""
    modules: tuple[Module, ...]
    notes: tuple[str, ...] = ()
    """What the user should know about how the input was read."""

    @classmethod
    def open(
        cls,
        *paths: str | Path,
        flags: Sequence[str] = (),
        languages: Collection[str] | None = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> "Project":
        """Read source files, folders and compilation databases.

        `flags` go after each module's own, and their paths start from the working folder.
        """
        if not paths:
            raise UserError("No input was named.", _WHAT_TO_GIVE)
        inputs = [_locate(Path(path), languages or (C, CXX)) for path in paths]
        root = Path(os.path.commonpath([found.root for found in inputs]))
        extra = relevant_flags(group_flags(flags, Path.cwd()), Path.cwd(), root)
        seen: Counter[str] = Counter()
        modules = []
        for module in (module for found in inputs for module in found.seen_from(root)):
            seen[module.path] += 1
            all_flags = module.flags + extra
            modules.append(
                replace(module, flags=all_flags, occurrence=seen[module.path], limits=limits)
            )
        return cls(root, tuple(modules), tuple(note for found in inputs for note in found.notes))

    @property
    def name(self) -> str:
        """The root's name, or its parent's if it is only called `src`."""
        return (self.root.parent if self.root.name in ("src", "lib", "source") else self.root).name

    def seen_from(self, root: Path) -> Sequence[Module]:
        """The modules, as they are in a project whose root is this one's or above it."""
        if root == self.root:
            return self.modules
        below = self.root.relative_to(root)
        trees = {module.tree for module in self.modules if module.tree}
        tree = SourceTree(root, [str(below / path) for t in trees for path in t.files])
        return [
            replace(
                module,
                root=root,
                path=str(below / module.path),
                flags=relevant_flags(module.flags, self.root, root),
                tree=module.tree and tree,
            )
            for module in self.modules
        ]

    def level_notes(self) -> tuple[str, ...]:
        """Say for how many modules the optimisation level is ours and not the project's."""
        unnamed = sum(module.level is None for module in self.modules)
        if not unnamed:
            return ()
        which = "" if unnamed == len(self.modules) else f" for {unnamed} of the files"
        return (f"No optimisation level is named{which}, so machine code is {DEFAULT_LEVEL}.",)


def _locate(path: Path, languages: Collection[str]) -> Project:
    if not path.exists():
        raise UserError(f"{path} does not exist.", _WHAT_TO_GIVE)
    if path.is_file() and path.suffix.lower() == ".json":
        return _from_database(path, None)
    if (path / DATABASE_NAME).is_file():
        return _from_database(path / DATABASE_NAME, path.resolve())
    if path.is_dir():
        tree = SourceTree.scan(path.resolve())
    else:
        tree = SourceTree(path.parent.resolve(), [path.name])
    modules = tuple(
        Module(tree.root, file, language, tree.include_flags(file), tree=tree)
        for file in tree.files
        if (language := LANGUAGE_OF_SUFFIX.get(Path(file).suffix)) and language in languages
    )
    if not modules:
        verb = "holds" if path.is_dir() else "is"
        raise UserError(f"{path} {verb} no {' or '.join(languages)} source file.", _WHAT_TO_GIVE)
    notes = tuple(
        f"Flags were guessed. For the build's own, give {path / file}."
        for file in tree.files
        if file.endswith(f"/{DATABASE_NAME}")
    )
    return Project(tree.root, modules, notes[:1])


def _from_database(database: Path, folder: Path | None) -> Project:
    everything = read_database(database)
    entries = [entry for entry in everything if entry.language]
    if not entries:
        raise UserError(
            f"{database} lists no C or C++ file.",
            "Make it again from a clean build: `make clean`, then `bear -- make`.",
        )
    if not any(entry.source.exists() for entry in entries):
        raise UserError(
            f"None of the files that {database} lists exists, such as {entries[0].source}.",
            "If the project has moved, make the database again where it now is.",
        )
    root = Path(os.path.commonpath([entry.source.parent for entry in entries]))
    if folder and root.is_relative_to(folder):
        root = folder
    modules = tuple(
        Module(
            root,
            str(entry.source.relative_to(root)),
            entry.language,
            relevant_flags(entry.flags, entry.folder, root),
        )
        for entry in entries
        if entry.language
    )
    others = len(everything) - len(entries)
    notes = (f"Entries left out as neither C nor C++: {others}.",) if others else ()
    return Project(root, modules, notes)
