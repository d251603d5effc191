"""Decide which modules a build compiles: not duplicates, and not those whose rows still hold."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field

from llearn.core import Module, Toolchain
from llearn.core.project.languages import CXX
from llearn.corpus.compile.headers import HeaderCensus, leading_includes
from llearn.corpus.compile.language import Compiler
from llearn.corpus.languages import LANGUAGES
from llearn.corpus.rows.duplicates import Duplicate, DuplicateIndex
from llearn.corpus.rows.pairs import source_text
from llearn.corpus.rows.stored import Kept, StoredRows


@dataclass
class BuildPlan:
    """Which modules to compile. Each is identified by its position in the project.

    A duplicate is left out only if its original gives a pair. Most do, so the first round leaves
    out every duplicate, and a second round compiles those whose original failed.
    """

    toolchain: Toolchain
    stored: StoredRows
    seen: DuplicateIndex | None
    to_compile: bytearray = field(default_factory=bytearray)
    """For each module, whether the first round compiles it."""
    compilers: dict[str, Compiler | None] = field(default_factory=dict)
    headers: HeaderCensus = field(default_factory=HeaderCensus)
    duplicates: dict[int, Duplicate] = field(default_factory=dict)
    failed: set[int] = field(default_factory=set)
    skipped: Counter[str] = field(default_factory=Counter)
    kept: Counter[Kept] = field(default_factory=Counter)

    def consider(self, module: Module) -> None:
        """Plan the first round for the project's next module."""
        position = len(self.to_compile)
        if module.language not in self.compilers:
            language = LANGUAGES[module.language]
            self.compilers[module.language] = language.find_compiler(self.toolchain)
        source = _source_of(module) if self.seen or module.language == CXX else ""
        wanted = self.admit(position, module, source) and self.needs_compiling(position, module)
        if wanted:
            self.headers.add(leading_includes(module, source))
        self.to_compile.append(wanted)

    def admit(self, position: int, module: Module, source: str | None = None) -> bool:
        """Add a module to the index of duplicates and return True, unless it is a duplicate."""
        source = _source_of(module) if source is None else source
        if (
            self.seen
            and source
            and (duplicate := self.seen.admit(position, source, module.language))
        ):
            self.duplicates[position] = duplicate
            return False
        return True

    def is_duplicate(self, position: int, module: Module) -> bool:
        """Whether a module duplicates an admitted one. The module is not added to the index."""
        if self.seen and (duplicate := self.seen.find(_source_of(module), module.language)):
            self.duplicates[position] = duplicate
        return position in self.duplicates

    def needs_compiling(self, position: int, module: Module) -> bool:
        """Whether a module can and must be compiled. If its rows are up to date, keep them."""
        compiler = self.compilers[module.language]
        if kept := self.stored.keep(module, compiler):
            self.kept[kept] += 1
            if kept is Kept.FAILURE:
                self.failed.add(position)
            return False
        if compiler is None:
            self.skipped[module.language] += 1
        return compiler is not None

    def take_duplicates_of_failures(self) -> set[int]:
        """Forget the files that failed, and return the positions of their duplicates."""
        positions = {
            position
            for position, duplicate in self.duplicates.items()
            if duplicate.original in self.failed
        }
        for position in positions:
            del self.duplicates[position]
        if self.seen and positions:
            self.seen.forget(self.failed)
        self.failed.clear()
        return positions

    def left_out(self) -> dict[str, int]:
        """How many files are in no row, by reason."""
        kinds = Counter(f"{duplicate.kind} duplicate" for duplicate in self.duplicates.values())
        return dict(kinds) | {f"no {name} compiler": count for name, count in self.skipped.items()}


def _source_of(module: Module) -> str:
    with contextlib.suppress(OSError):  # It gets its failure when it is compiled.
        return "" if module.refusal else source_text(module.read())
    return ""
