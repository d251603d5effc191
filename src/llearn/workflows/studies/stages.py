"""The main job: a codebase in, and its pairs, blocks, traces and report out."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from llearn.blocks import Model, Predictor, find_model
from llearn.blocks.extract.extraction import BLOCK_SCHEMA
from llearn.blocks.io.tables import write_table
from llearn.blocks.predict.tables import with_predictions
from llearn.core import Failure, Jobs, Module, Project, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.project.languages import CXX, LLVM_IR, C
from llearn.core.store.failures import write_failures
from llearn.core.store.files import FolderKind
from llearn.core.store.ledger import Ledger
from llearn.core.store.outputs import check_outputs
from llearn.corpus import Corpus
from llearn.corpus.build import update_corpus
from llearn.policy.compile.units import modules_for
from llearn.policy.evaluate.comparison import Mean, ModuleChange
from llearn.policy.file import Goal
from llearn.policy.plugin import load_plugin
from llearn.policy.tune import tune_policy
from llearn.workflows.studies.findings import Findings
from llearn.workflows.studies.machine_code import MachineCode, MachineCodeStage
from llearn.workflows.studies.report import write_report

STUDY_FOLDER = FolderKind("study", 1)


@dataclass(frozen=True)
class Tuned:
    """What a policy for the project saves."""

    policy: Path
    total: ModuleChange
    means: dict[str, Mean]
    is_complete: bool
    """As for `TuneSummary`."""


@dataclass(frozen=True)
class StudySummary:
    """What a study left in its folder."""

    folder: Path
    report: Path
    modules: int
    pairs: dict[str, int]
    """Files that gave a pair at both levels, by language."""
    functions: int
    blocks: int
    cpu: str
    traces: int
    decisions: int
    failures: list[Failure]
    notes: tuple[str, ...]
    tuned: Tuned | None


def study(
    project: Project,
    output: str | Path,
    toolchain: Toolchain,
    jobs: Jobs = ALL_CORES,
    *,
    model: Model | None = None,
    tune: Goal | None = None,
    link: str | None = None,
) -> StudySummary:
    """Write `corpus/`, `blocks.parquet`, `traces/`, `failures.parquet` and `report.html`.

    In a folder that an earlier study wrote, only what has changed is compiled again. With
    `tune`, `policy.json` is searched for too, as by `tune_policy`.
    """
    folder, model = Path(output), model or find_model()
    check_outputs(project.files(), folder)
    STUDY_FOLDER.check(folder)
    if link and tune != "size":
        raise UserError("--link is for --tune size.", "Add that, or drop --link.")
    if tune and not project.llvm_modules():
        raise UserError("--tune is for C and C++, and there is none.", "Drop it.")
    if tune:
        modules_for(project, tune)  # It refuses -O0, and had better do so before the work.
    plugin = load_plugin(toolchain)
    with STUDY_FOLDER.claim(folder):
        report = folder / "report.html"
        # The report is written last, so that a folder that has one is whole.
        report.unlink(missing_ok=True)
        (folder / "traces").mkdir(exist_ok=True)
        corpus = update_corpus(project, folder / "corpus", toolchain, jobs, dedup=False)
        paired = _modules_that_compile(project, Corpus(corpus.folder))
        ledger = Ledger(folder, toolchain, plugin.library.stem)
        ledger.keep_only(paired)
        findings = Findings()
        stage, modules = MachineCodeStage(ledger, plugin), _for_llvm(paired, Corpus(corpus.folder))
        with jobs.map(stage, modules, "machine code", len(paired)) as results:
            write_table(_predicted(results, model, findings), folder / "blocks.parquet")
        failures = [*Corpus(corpus.folder).failures(), *findings.failures]
        tuned = tune and tune_policy(
            project, tune, folder / "policy.json", toolchain, jobs, link=link
        )
        if tuned:
            known = {failure.path for failure in failures}
            failures += [failure for failure in tuned.failures if failure.path not in known]
        tuned = tuned if tuned and tuned.comparison.modules else None
        write_failures(failures, folder / "failures.parquet")
        notes = corpus.notes + project.level_notes()
        write_report(report, project, corpus, findings, failures, toolchain, model, notes, tuned)
    return StudySummary(
        folder,
        report,
        len(project.modules),
        corpus.pairs,
        findings.functions,
        findings.blocks,
        model.cpu,
        findings.traces,
        findings.decisions,
        failures,
        notes,
        Tuned(tuned.policy, tuned.comparison.total, tuned.comparison.means(), tuned.is_complete)
        if tuned
        else None,
    )


def _modules_that_compile(project: Project, corpus: Corpus) -> list[Module]:
    """The modules that gave pairs, with the repairs that the corpus has already found."""
    repairs = {row["module"]: row["repairs"] for row in corpus.pairs(columns=["module", "repairs"])}
    return [m.repaired(repairs[m.name]) for m in project.modules if m.name in repairs]


def _for_llvm(paired: list[Module], corpus: Corpus) -> Iterator[Module]:
    """Only clang loads the plugin, so in other languages the IR for speed stands in."""
    yield from (module for module in paired if module.language in (C, CXX))
    others = {module.name: module for module in paired if module.language not in (C, CXX)}
    languages = {module.language for module in others.values()}
    for row in corpus.pairs(columns=["module", "IR_Original"], languages=languages):
        module, text = others[row["module"]], row["IR_Original"].encode()
        level = (module.level,) if module.level else ()
        yield replace(module, language=LLVM_IR, flags=level, repairs=(), text=text, tree=None)


def _predicted(
    results: Iterator[MachineCode], model: Model, findings: Findings
) -> Iterator[pa.Table]:
    """Predict each module's blocks while later ones compile, and tell the findings."""
    waiting: deque[MachineCode] = deque()

    def blocks() -> Iterator[pa.Table]:
        for code in results:
            waiting.append(code)
            yield code.blocks
        # With no module at all, the table still gets its columns.
        yield BLOCK_SCHEMA.empty_table()

    for table, _ in with_predictions(blocks(), Predictor(model), Jobs(1)):
        if waiting:
            findings.add(waiting.popleft(), table)
        yield table
