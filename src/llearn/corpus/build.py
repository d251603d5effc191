"""Build a corpus, or bring one up to date.

The input is read twice, and never held. The first pass decides what to compile, in the input's
order, so that the rows do not depend on how many jobs there are. The second compiles.
"""

import contextlib
import functools
import itertools
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from llearn.core import Jobs, Module, Project, Toolchain
from llearn.core.dataset import DatasetUpdate
from llearn.core.jobs import ALL_CORES
from llearn.core.module import CXX
from llearn.core.sqlite import scratch_database
from llearn.corpus.card import write_card
from llearn.corpus.duplicates import DuplicateIndex
from llearn.corpus.headers import HeaderCensus, leading_includes
from llearn.corpus.language import Compiler
from llearn.corpus.languages import LANGUAGES
from llearn.corpus.layout import CORPUS_FOLDER, FAILURES, SCHEMAS, Corpus
from llearn.corpus.origins import remember_roots
from llearn.corpus.pairs import RowMaker, fingerprint, source_text
from llearn.corpus.shared import SharedScratch
from llearn.corpus.stored import StoredRows


@dataclass(frozen=True)
class CorpusSummary:
    """What a build left in its folder. All figures count files."""

    folder: Path
    pairs: dict[str, int]
    """Those that gave a pair at both levels, by language."""
    failures: dict[str, int]
    """Those that gave none, by reason. `Corpus.failures` has each."""
    duplicates: dict[str, int]
    """Those left out as `exact` or `near` duplicates."""
    skipped: dict[str, int]
    """Those left out for want of a compiler, by language."""
    compiled: int
    reused: int
    """Those that had not changed since an earlier run."""
    notes: tuple[str, ...]


def build_corpus(
    project: Project,
    output: str | Path,
    toolchain: Toolchain,
    jobs: Jobs = ALL_CORES,
    *,
    dedup: bool = True,
) -> CorpusSummary:
    """Write a project's source/IR pairs to a folder, compiling only what it does not yet hold."""
    folder = Path(output)
    with CORPUS_FOLDER.claim(folder), scratch_database() as database:
        update = DatasetUpdate(folder, SCHEMAS)
        stored = StoredRows(update, database)
        plan = _Plan(toolchain, stored, DuplicateIndex(database) if dedup else None)
        for count, module in enumerate(project, 1):
            plan.consider(module)
            jobs.progress("reading", count, 0)
        _compile(project, plan, update, jobs)
        update.publish(stored, unsharded=[FAILURES])
        pairs = write_card(folder, plan.left_out())
        remember_roots(folder, [found.root for found in project.inputs])
    reasons = Counter(failure.reason for failure in Corpus(folder).failures())
    missing = (
        f"Skipped {count:,} {name} file{'s' * (count > 1)}, for want of a compiler. "
        + LANGUAGES[name].how_to_get
        for name, count in plan.skipped.items()
    )
    return CorpusSummary(
        folder,
        pairs,
        dict(reasons.most_common()),
        {kind: plan.duplicates[kind] for kind in ("exact", "near")},
        dict(plan.skipped),
        sum(plan.to_compile),
        plan.reused,
        (*project.notes, *missing),
    )


@dataclass
class _Plan:
    toolchain: Toolchain
    stored: StoredRows
    seen: DuplicateIndex | None
    to_compile: bytearray = field(default_factory=bytearray)
    """For each module, whether to compile it."""
    compilers: dict[str, Compiler | None] = field(default_factory=dict)
    headers: HeaderCensus = field(default_factory=HeaderCensus)
    duplicates: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    reused: int = 0

    def consider(self, module: Module) -> None:
        self.to_compile.append(self._needs_compiling(module))

    def left_out(self) -> dict[str, int]:
        skipped = {f"no {name} compiler": count for name, count in self.skipped.items()}
        return {f"{kind} duplicate": count for kind, count in self.duplicates.items()} | skipped

    def _needs_compiling(self, module: Module) -> bool:
        if module.language not in self.compilers:
            self.compilers[module.language] = LANGUAGES[module.language].find_compiler(
                self.toolchain
            )
        compiler, source = self.compilers[module.language], None
        if self.seen or module.language == CXX:
            with contextlib.suppress(OSError):  # It gets its failure when it is compiled.
                source = source_text(module.read())
        if self.seen and source and (kind := self.seen.kind_of_duplicate(source, module.language)):
            self.duplicates[kind] += 1
            return False
        # Rows that a compiler made stay, also once that compiler is gone.
        now = None
        if compiler:
            now = functools.partial(
                fingerprint, module, compiler=compiler, toolchain=self.toolchain
            )
        if self.stored.keep(module, now):
            self.reused += 1
            return False
        if compiler is None:
            self.skipped[module.language] += 1
            return False
        self.headers.add(leading_includes(module, source or ""))
        return True


def _compile(project: Project, plan: _Plan, update: DatasetUpdate, jobs: Jobs) -> None:
    compilers = {name: compiler for name, compiler in plan.compilers.items() if compiler}
    total = sum(plan.to_compile)
    modules = itertools.compress(project, plan.to_compile) if total else iter(())
    with contextlib.closing(SharedScratch()) as shared:
        maker = RowMaker(plan.toolchain, compilers, shared, plan.headers.common())
        with jobs.map(maker, modules, "corpus", total) as results:
            try:
                for rows in results:
                    update.add(rows)
            except BaseException:
                with contextlib.suppress(OSError):
                    update.flush()
                raise
