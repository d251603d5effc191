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
from llearn.policy.search.budget import Budget
from llearn.policy.tune import TuneSummary, tune_policy
from llearn.workflows.studies.findings import Findings
from llearn.workflows.studies.machine_code import RESULTS_VERSION, MachineCodeStage, StudiedModule
from llearn.workflows.studies.report import write_report

STUDY_FOLDER = FolderKind("study", 1)

# A study shows what there is to gain. `policy tune` searches four times as long for size.
_BUDGETS = frozendict(size=Budget(builds=25))


@dataclass(frozen=True)
class Tuned:
    """What a policy for the project saves."""

    policy: Path
    total: ModuleChange
    means: dict[str, Mean]
    is_complete: bool
    """The same as `TuneSummary.is_complete`."""

    @property
    def main_saving(self) -> tuple[float, str]:
        """The share that the policy saves of what its goal measures, and that measure's name."""
        if spill_cost := self.means.get("spill_cost"):
            return spill_cost.saving, "spill and copy cost"
        return self.total.allocated.saving, "bytes"


@dataclass(frozen=True)
class StudySummary:
    """What a study left in its folder."""

    folder: Path
    report: Path
    modules: int
    pairs: dict[str, int]
    """The number of files that gave a pair at both levels, by language."""
    functions: int
    blocks: int
    cpu: str
    traces: int
    decisions: int
    failures: list[Failure]
    notes: tuple[str, ...]
    tuned: Tuned | None

    def succeeded(self, *, wanted_policy: bool) -> bool:
        """Whether some file gave a pair and, if a policy was asked for, its tuning was complete."""
        if wanted_policy and not (self.tuned and self.tuned.is_complete):
            return False
        return bool(self.pairs)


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
        modules_for(project, tune)  # This refuses -O0, before any time is spent.
    plugin = load_plugin(toolchain)
    with STUDY_FOLDER.claim(folder):
        report = folder / "report.html"
        # The report is written last, so that a folder that has one is whole.
        report.unlink(missing_ok=True)
        (folder / "traces").mkdir(exist_ok=True)
        corpus = update_corpus(project, folder / "corpus", toolchain, jobs, dedup=False)
        paired = _modules_that_compile(project, Corpus(corpus.folder))
        ledger = Ledger(folder, toolchain, f"{plugin.library.stem} {RESULTS_VERSION}")
        ledger.keep_only(paired)
        findings = Findings()
        stage = MachineCodeStage(ledger, plugin)
        modules = _for_llvm(paired, Corpus(corpus.folder))
        with jobs.map(stage, modules, "machine code", len(paired)) as results:
            write_table(_predicted(results, model, findings), folder / "blocks.parquet")
        failures = [*Corpus(corpus.folder).failures(), *findings.failures]
        tuned = None
        if tune:
            tuning = tune_policy(
                project,
                tune,
                folder / "policy.json",
                toolchain,
                jobs,
                budget=_BUDGETS.get(tune),
                link=link,
            )
            known = {failure.path for failure in failures}
            failures += [failure for failure in tuning.failures if failure.path not in known]
            if tuning.comparison.has_results:
                tuned = tuning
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
        _saving_of(tuned) if tuned else None,
    )


def _saving_of(tuning: TuneSummary) -> Tuned:
    comparison = tuning.comparison
    return Tuned(tuning.policy, comparison.total, comparison.means(), tuning.is_complete)


def _modules_that_compile(project: Project, corpus: Corpus) -> list[Module]:
    """The modules that gave pairs, with the repairs that the corpus has already found."""
    repairs = {row["module"]: row["repairs"] for row in corpus.pairs(columns=["module", "repairs"])}
    return [m.repaired(repairs[m.name]) for m in project.modules if m.name in repairs]


def _for_llvm(paired: list[Module], corpus: Corpus) -> Iterator[Module]:
    """The modules to compile to machine code: C and C++ as they are, and others as IR.

    Other languages' compilers cannot load the plugin, so their IR for speed goes through llc.
    """
    yield from (module for module in paired if module.language in (C, CXX))
    others = {module.name: module for module in paired if module.language not in (C, CXX)}
    languages = {module.language for module in others.values()}
    for row in corpus.pairs(columns=["module", "IR_Original"], languages=languages):
        module, text = others[row["module"]], row["IR_Original"].encode()
        level = (module.level,) if module.level else ()
        yield replace(module, language=LLVM_IR, flags=level, repairs=(), text=text, tree=None)


def _predicted(
    results: Iterator[StudiedModule], model: Model, findings: Findings
) -> Iterator[pa.Table]:
    """Predict each module's blocks while later ones compile, and add them to the findings."""
    waiting: deque[StudiedModule] = deque()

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
