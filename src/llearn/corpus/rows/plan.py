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
class Plan:
    """Knows each module by its place in the project.

    A duplicate is only left out for a file that gave a pair. Most do, so the first round leaves
    out every duplicate, and a second takes up those whose original then failed.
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
        place = len(self.to_compile)
        if module.language not in self.compilers:
            language = LANGUAGES[module.language]
            self.compilers[module.language] = language.find_compiler(self.toolchain)
        source = _source_of(module) if self.seen or module.language == CXX else ""
        wanted = self.admit(place, module, source) and self.needs_compiling(place, module)
        if wanted:
            self.headers.add(leading_includes(module, source))
        self.to_compile.append(wanted)

    def admit(self, place: int, module: Module, source: str | None = None) -> bool:
        """Whether a module is no duplicate. If it is none, later ones are compared with it."""
        source = _source_of(module) if source is None else source
        if self.seen and source and (found := self.seen.admit(place, source, module.language)):
            self.duplicates[place] = found
            return False
        return True

    def is_duplicate(self, place: int, module: Module) -> bool:
        """Whether a module is like one that was admitted. It is not admitted itself."""
        if self.seen and (found := self.seen.holds(_source_of(module), module.language)):
            self.duplicates[place] = found
        return place in self.duplicates

    def needs_compiling(self, place: int, module: Module) -> bool:
        """Whether a module has a compiler, and no stored rows that hold. Those that do are kept."""
        compiler = self.compilers[module.language]
        if kept := self.stored.keep(module, compiler):
            self.kept[kept] += 1
            if kept is Kept.FAILURE:
                self.failed.add(place)
            return False
        if compiler is None:
            self.skipped[module.language] += 1
        return compiler is not None

    def take_orphans(self) -> set[int]:
        """Forget the files that failed, and give the places of what was left out for them."""
        orphans = {p for p, found in self.duplicates.items() if found.original in self.failed}
        for place in orphans:
            del self.duplicates[place]
        if self.seen and orphans:
            self.seen.forget(self.failed)
        self.failed.clear()
        return orphans

    def left_out(self) -> dict[str, int]:
        """How many files are in no row, by why."""
        kinds = Counter(f"{found.kind} duplicate" for found in self.duplicates.values())
        return dict(kinds) | {f"no {name} compiler": n for name, n in self.skipped.items()}


def _source_of(module: Module) -> str:
    with contextlib.suppress(OSError):  # It gets its failure when it is compiled.
        return "" if module.refusal else source_text(module.read())
    return ""
