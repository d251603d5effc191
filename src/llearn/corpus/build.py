"""Build a corpus, or bring one up to date.

The input is read twice, and never held in memory. The first pass decides what to compile, in the
input's order, so that the rows do not depend on the number of jobs. The second compiles. A third
pass is needed only for the duplicates of files that failed.
"""

import contextlib
import itertools
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from llearn.core import Jobs, Module, Project, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.store.dataset import DatasetUpdate
from llearn.core.store.outputs import check_outputs
from llearn.core.store.sqlite import scratch_database
from llearn.corpus.card import write_corpus_card
from llearn.corpus.compile.shared import SharedScratch
from llearn.corpus.languages import LANGUAGES
from llearn.corpus.layout import CORPUS_FOLDER, FAILURES, SCHEMAS, Corpus
from llearn.corpus.rows.duplicates import DuplicateIndex
from llearn.corpus.rows.origins import Origins
from llearn.corpus.rows.pairs import RowMaker
from llearn.corpus.rows.plan import BuildPlan
from llearn.corpus.rows.stored import Kept, StoredRows


@dataclass(frozen=True)
class CorpusSummary:
    """What a build left in its folder. All figures count files."""

    folder: Path
    pairs: dict[str, int]
    """The files that gave a pair at both levels, by language."""
    failures: dict[str, int]
    """The files that gave no pair, by reason. `Corpus.failures` lists them."""
    duplicates: dict[str, int]
    """The files left out as `exact` or `near` duplicates."""
    skipped: dict[str, int]
    """The files left out because their language has no compiler here, by language."""
    compiled: int
    reused: int
    """The files whose rows from an earlier run were still up to date."""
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
    for argument in project.flags.arguments:
        if not argument.option.groups.isdisjoint({"O", "g"}):
            raise UserError(
                f"--flags holds {argument.words[0]}, but every pair is compiled for speed and for"
                " size, without debug information.",
                "Drop it from --flags.",
            )
    check_outputs(project.files(), Path(output))
    return update_corpus(project, Path(output), toolchain, jobs, dedup=dedup)


def update_corpus(
    project: Project, folder: Path, toolchain: Toolchain, jobs: Jobs, *, dedup: bool
) -> CorpusSummary:
    """Build a corpus as one stage of a study.

    Unlike `build_corpus`, this accepts `-O` and `-g` flags, since the study's other stages obey
    them.
    """
    with CORPUS_FOLDER.claim(folder), scratch_database() as database:
        update = DatasetUpdate(folder, SCHEMAS)
        stored = StoredRows(update, database, toolchain)
        plan = BuildPlan(toolchain, stored, DuplicateIndex(database) if dedup else None)
        origins = Origins([part.root for part in project.inputs])
        for count, module in enumerate(project, 1):
            plan.consider(module)
            origins.add(module.reach)
            jobs.progress("reading", count, 0)
        compiled = _compile(project, plan, update, jobs)
        update.publish(stored, unsharded=[FAILURES])
        pairs = write_corpus_card(folder, plan.left_out())
        origins.remember(folder)
    reasons = Counter(failure.reason for failure in Corpus(folder).failures())
    duplicates = Counter(duplicate.kind for duplicate in plan.duplicates.values())
    return CorpusSummary(
        folder,
        pairs,
        dict(reasons.most_common()),
        {"exact": duplicates["exact"], "near": duplicates["near"]},
        dict(plan.skipped),
        compiled,
        plan.kept.total(),
        (*project.notes, *_notes(plan)),
    )


def _notes(plan: BuildPlan) -> Iterator[str]:
    for name, count in plan.skipped.items():
        files = "file" if count == 1 else "files"
        remedy = LANGUAGES[name].how_to_get
        yield f"Skipped {count:,} {name} {files}, for want of a compiler. {remedy}"
    if unchecked := plan.kept[Kept.UNCHECKED]:
        yield f"Files whose rows may be out of date, for want of a compiler: {unchecked:,}."


def _compile(project: Project, plan: BuildPlan, update: DatasetUpdate, jobs: Jobs) -> int:
    """Add the rows that the plan calls for, and count the files that were compiled."""
    compilers = {name: compiler for name, compiler in plan.compilers.items() if compiler}
    total = sum(plan.to_compile)
    modules = itertools.compress(project, plan.to_compile) if total else iter(())
    positions = itertools.compress(itertools.count(), plan.to_compile)
    with contextlib.closing(SharedScratch()) as shared:
        maker = RowMaker(plan.toolchain, compilers, shared, plan.headers.common())
        try:
            with jobs.map(maker, modules, "corpus", total) as results:
                for position, rows in zip(positions, results, strict=True):
                    update.add(rows)
                    if FAILURES in rows:
                        plan.failed.add(position)
            return total + _compile_stand_ins(project, plan, maker, update, jobs)
        except BaseException:
            # Save the finished rows, so that the next run need not compile them again.
            with contextlib.suppress(OSError):
                update.flush()
            raise


def _compile_stand_ins(
    project: Project, plan: BuildPlan, maker: RowMaker, update: DatasetUpdate, jobs: Jobs
) -> int:
    """Compile the duplicates of files that failed, and keep the first of each that gives a pair.

    Workers compile ahead, but results are judged in order, so the rows do not depend on the number
    of jobs.
    """
    if not (stand_ins := plan.take_duplicates_of_failures()):
        return 0
    waiting: deque[tuple[int, Module]] = deque()

    def candidates() -> Iterator[Module]:
        for position, module in enumerate(project):
            if position not in stand_ins or plan.is_duplicate(position, module):
                continue
            if plan.needs_compiling(position, module):
                waiting.append((position, module))
                yield module
            elif position not in plan.failed:
                plan.admit(position, module)

    compiled = 0
    with jobs.map(maker, candidates(), "duplicates of failed files") as results:
        for rows in results:
            position, module = waiting.popleft()
            compiled += 1
            if FAILURES in rows:
                is_wanted = not plan.is_duplicate(position, module)
            else:
                is_wanted = plan.admit(position, module)
            if is_wanted:
                update.add(rows)
    return compiled
