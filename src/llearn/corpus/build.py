"""Build a corpus, or bring one up to date.

The input is read twice, and never held. The first pass decides what to compile, in the input's
order, so that the rows do not depend on how many jobs there are. The second compiles. A third is
only needed for the duplicates of files that failed.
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
from llearn.corpus.rows.plan import Plan
from llearn.corpus.rows.stored import Kept, StoredRows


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
    """`build_corpus` as one stage of a job, whose other stages obey the flags' level."""
    with CORPUS_FOLDER.claim(folder), scratch_database() as database:
        update = DatasetUpdate(folder, SCHEMAS)
        stored = StoredRows(update, database, toolchain)
        plan = Plan(toolchain, stored, DuplicateIndex(database) if dedup else None)
        origins = Origins([found.root for found in project.inputs])
        for count, module in enumerate(project, 1):
            plan.consider(module)
            origins.add(module.reach)
            jobs.progress("reading", count, 0)
        compiled = _compile(project, plan, update, jobs)
        update.publish(stored, unsharded=[FAILURES])
        pairs = write_corpus_card(folder, plan.left_out())
        origins.remember(folder)
    reasons = Counter(failure.reason for failure in Corpus(folder).failures())
    duplicates = Counter(found.kind for found in plan.duplicates.values())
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


def _notes(plan: Plan) -> Iterator[str]:
    for name, count in plan.skipped.items():
        files = "file" if count == 1 else "files"
        remedy = LANGUAGES[name].how_to_get
        yield f"Skipped {count:,} {name} {files}, for want of a compiler. {remedy}"
    if unchecked := plan.kept[Kept.UNCHECKED]:
        yield f"Files whose rows may be out of date, for want of a compiler: {unchecked:,}."


def _compile(project: Project, plan: Plan, update: DatasetUpdate, jobs: Jobs) -> int:
    """Add the rows that the plan calls for, and count the files that were compiled."""
    compilers = {name: compiler for name, compiler in plan.compilers.items() if compiler}
    total = sum(plan.to_compile)
    modules = itertools.compress(project, plan.to_compile) if total else iter(())
    places = itertools.compress(itertools.count(), plan.to_compile)
    with contextlib.closing(SharedScratch()) as shared:
        maker = RowMaker(plan.toolchain, compilers, shared, plan.headers.common())
        try:
            with jobs.map(maker, modules, "corpus", total) as results:
                for place, rows in zip(places, results, strict=True):
                    update.add(rows)
                    if FAILURES in rows:
                        plan.failed.add(place)
            return total + _compile_orphans(project, plan, maker, update, jobs)
        except BaseException:
            with contextlib.suppress(OSError):
                update.flush()
            raise


def _compile_orphans(
    project: Project, plan: Plan, maker: RowMaker, update: DatasetUpdate, jobs: Jobs
) -> int:
    """Compile the duplicates of files that failed. Of those that are alike, the first pair stays.

    They are compiled ahead, but judged in order, so the rows do not depend on the jobs.
    """
    if not (orphans := plan.take_orphans()):
        return 0
    waiting: deque[tuple[int, Module]] = deque()

    def candidates() -> Iterator[Module]:
        for place, module in enumerate(project):
            if place not in orphans or plan.is_duplicate(place, module):
                continue
            if plan.needs_compiling(place, module):
                waiting.append((place, module))
                yield module
            elif place not in plan.failed:
                plan.admit(place, module)

    compiled = 0
    with jobs.map(maker, candidates(), "duplicates of failed files") as results:
        for rows in results:
            place, module = waiting.popleft()
            compiled += 1
            is_wanted = (
                not plan.is_duplicate(place, module)
                if FAILURES in rows
                else plan.admit(place, module)
            )
            if is_wanted:
                update.add(rows)
    return compiled
