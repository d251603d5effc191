"""The backend that a developer is working on, read afresh and compared with the index."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from llearn.backend.index.file import Implemented, Index
from llearn.backend.source.catalogue import Catalogue, Classes, Hook
from llearn.backend.source.reading import ParsedFiles, read_target
from llearn.backend.source.targets import Target, normalised_name, target_at, targets_named


def _find_target(name_or_folder: str | Path, index: Index) -> Target:
    """The backend in a folder or, if there is no such folder, the indexed one of that name."""
    if Path(name_or_folder).exists() or "/" in str(name_or_folder):
        return target_at(name_or_folder)
    # GCC's targets sort before LLVM's, so LLVM's is taken if both have the name.
    return target_at(targets_named(str(name_or_folder), index.targets)[-1].folder)


@dataclass(frozen=True)
class Backend:
    """One target's current sources, which may differ from what the index holds of it."""

    target: Target
    parsed: ParsedFiles
    index: Index

    @staticmethod
    def open(folder: str | Path, index: Index) -> Backend:
        """Read the backend in a folder, or the one that the index has by that name."""
        target = _find_target(folder, index)
        return Backend(target, read_target(target), index)

    @property
    def catalogue(self) -> Catalogue:
        """The classes and hooks of the backend's compiler."""
        return self.index.catalogue(self.target.compiler)

    @cached_property
    def classes(self) -> Classes:
        """The backend's own classes."""
        return self.parsed.classes(self.target.compiler)

    @cached_property
    def hooks(self) -> dict[str, dict[str, Hook]]:
        """The hooks that each of the backend's classes inherits, by class and then by method."""
        return {name: self.catalogue.inherited(name, self.classes) for name in self.classes}

    @cached_property
    def defined(self) -> set[tuple[str, str]]:
        """The class and the name of each function that has a body."""
        if self.target.compiler == "GCC":
            return {(c.name, method.name) for c in self.classes.values() for method in c.methods}
        defined = set()
        for file in self.parsed.files.values():
            for function in file.definitions:
                if function.owner and function.owner not in self.classes:
                    # The owner is an alias, which may stand for any class of this file.
                    defined |= {(head.name, function.name) for head in file.classes}
                else:
                    defined.add((function.owner, function.name))
        return defined

    @cached_property
    def roles(self) -> dict[str, str]:
        """For each of the backend's classes, the nearest compiler class that it derives from."""
        return {name: self.catalogue.role_of(name, self.classes) for name in self.classes}

    @cached_property
    def implemented(self) -> Implemented:
        """The hooks that the backend implements."""
        implemented = {(role, "") for role in self.roles.values()}
        for owner, name in self.defined:
            if hook := self.hooks.get(owner, {}).get(name):
                implemented.add((self.roles[owner], hook.name))
        return implemented

    @cached_property
    def token_counts(self) -> Counter[str]:
        """How often each token occurs in the backend's files."""
        return Counter(token for file in self.parsed.files.values() for token in file.source.tokens)

    @cached_property
    def siblings(self) -> dict[str, float]:
        """The compiler's other indexed targets, each with the similarity of its set of hooks."""
        return {
            name: set_similarity(self.implemented, theirs)
            for name, theirs in self.index.implemented(self.target.compiler).items()
            if normalised_name(name) != normalised_name(self.target.name)
        }

    def file_for(self, owner: str) -> str:
        """The file that defines most of a class's out-of-line methods, or else its header."""
        counts = Counter(
            path
            for path, file in self.parsed.files.items()
            for function in file.definitions
            if function.owner == owner and not function.inline
        )
        return max(counts, key=counts.__getitem__, default=self.classes[owner].path)


def set_similarity[Item](first: set[Item], second: set[Item]) -> float:
    """The Jaccard index, smoothed so that it is never 0."""
    return (len(first & second) + 1) / (len(first | second) + 1)
