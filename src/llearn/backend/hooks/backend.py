"""A backend that someone is working on, beside what the index knows of the others."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from llearn.backend.index.file import Index
from llearn.backend.source.hooks import Catalogue, Class, Hook
from llearn.backend.source.reading import Reading, read_target
from llearn.backend.source.targets import Target, key_of, named, target_at


@dataclass(frozen=True)
class Backend:
    """One target's sources as they are now."""

    target: Target
    reading: Reading
    index: Index

    @staticmethod
    def open(folder: str | Path, index: Index) -> Backend:
        """Read the backend in a folder, or the one that the index has by that name."""
        is_name = not Path(folder).exists() and "/" not in str(folder)
        target = target_at(named(str(folder), index.targets)[-1].folder if is_name else folder)
        return Backend(target, read_target(target), index)

    @property
    def catalogue(self) -> Catalogue:
        """Its compiler's hooks."""
        return self.index.catalogue(self.target.compiler)

    @cached_property
    def classes(self) -> dict[str, Class]:
        """Its classes."""
        return self.reading.classes(self.target.compiler)

    @cached_property
    def hooks(self) -> dict[str, dict[str, Hook]]:
        """What each of its classes inherits, by method."""
        return {name: self.catalogue.inherited(name, self.classes) for name in self.classes}

    @cached_property
    def defined(self) -> set[tuple[str, str]]:
        """Each method that has a body, with its class."""
        if self.target.compiler == "GCC":
            return {(c.name, method.name) for c in self.classes.values() for method in c.methods}
        found = set()
        for file in self.reading.files.values():
            for f in (f for f in file.functions if f.defined):
                # An owner that is no class is another name for one of the file's.
                is_alias = f.owner and f.owner not in self.classes
                found |= (
                    {(c.name, f.name) for c in file.classes} if is_alias else {(f.owner, f.name)}
                )
        return found

    @cached_property
    def roles(self) -> dict[str, str]:
        """For each of its classes, the nearest of the compiler's."""
        return {name: self.catalogue.role_of(name, self.classes) for name in self.classes}

    @cached_property
    def implemented(self) -> set[tuple[str, str]]:
        """The hooks that it defines, in the form of `Index.implemented`."""
        found = ((owner, self.hooks.get(owner, {}).get(name)) for owner, name in self.defined)
        hooks = {(self.roles[owner], hook.name) for owner, hook in found if hook}
        return hooks | {(role, "") for role in self.roles.values()}

    @cached_property
    def words(self) -> Counter[str]:
        """How often it uses each token."""
        return Counter(
            token for file in self.reading.files.values() for token in file.source.tokens
        )

    @cached_property
    def siblings(self) -> dict[str, float]:
        """The other targets, each with how alike their hooks are, from 0 to 1."""
        ours = self.implemented
        return {
            name: (len(ours & theirs) + 1) / (len(ours | theirs) + 1)
            for name, theirs in self.index.implemented(self.target.compiler).items()
            if key_of(name) != key_of(self.target.name)
        }

    def file_for(self, owner: str) -> str:
        """Where most of a class's methods are defined."""
        places = Counter(
            path
            for path, file in self.reading.files.items()
            for f in file.functions
            if f.owner == owner and f.defined and not f.inline
        )
        return max(places, key=places.__getitem__, default=self.classes[owner].path)
