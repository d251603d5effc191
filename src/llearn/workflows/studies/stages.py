"""The main job: a codebase in, and its pairs, blocks, traces and report out."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from llearn.blocks import Model, Predictor, find_model
from llearn.blocks.io.tables import write_table
from llearn.blocks.predict.tables import with_predictions
from llearn.core import Jobs, Module, Project, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.process.run import scratch_folder
from llearn.core.project.languages import CXX, LLVM_IR, C
from llearn.core.store.failures import write_failures
from llearn.core.store.files import FolderKind
from llearn.core.store.ledger import Ledger
from llearn.core.store.outputs import check_outputs
from llearn.corpus import Corpus
from llearn.corpus.build import update_corpus
from llearn.policy.file import Goal
from llearn.policy.plugin import load_plugin
from llearn.workflows.studies.findings import Findings
from llearn.workflows.studies.function_table import FunctionTable
from llearn.workflows.studies.heat.functions import stem_of
from llearn.workflows.studies.machine_code import RESULTS_VERSION, MachineCodeStage, StudiedModule
from llearn.workflows.studies.page.report import Report
from llearn.workflows.studies.shares import BlockShares
from llearn.workflows.studies.sources import Sources
from llearn.workflows.studies.summary import StudySummary, Tuned
from llearn.workflows.studies.timing import Measurement, TimingStage, measure
from llearn.workflows.studies.tuning import NOT_TIMED, TuningStage

STUDY_FOLDER = FolderKind("study", 1)


def study(
    project: Project,
    output: str | Path,
    toolchain: Toolchain,
    jobs: Jobs = ALL_CORES,
    *,
    model: Model | None = None,
    tune: Goal | None = None,
    link: str | None = None,
    run: str | None = None,
    profile: str | Path | None = None,
    minutes: float | None = None,
) -> StudySummary:
    """Write `corpus/`, `traces/`, the tables of blocks, functions and failures, and `report.html`.

    `run` is a shell command to sample, and `profile` a file from `perf record`. With `tune`,
    `policy.json` is searched for too, as by `tune_policy`: for speed, by the time that `run` takes.
    In a folder that an earlier study wrote, only what has changed is compiled again.
    """
    folder, model = Path(output), model or find_model()
    recording = Path(profile) if profile else None
    check_outputs(project.files(), folder)
    STUDY_FOLDER.check(folder)
    if run is not None and recording:
        raise UserError("--run and --profile both say what to measure.", "Drop one of them.")
    tuning = TuningStage(project, tune, link, run, minutes, toolchain, jobs)
    tuning.check()
    plugin = load_plugin(toolchain)
    with ExitStack() as stack:
        # The run comes first, to have the machine to itself, and so that a bad one costs nothing.
        command = tuning.command_to_sample(stack.enter_context(scratch_folder()))
        measurement = measure(command, recording, toolchain, jobs, shown=run)
        timed = tuning.command_to_time(measurement.recording if measurement else None)
        stack.enter_context(STUDY_FOLDER.claim(folder))
        page, policy = folder / "report.html", folder / "policy.json"
        by_clock = tuning.search_by_clock(policy, timed) if timed else NOT_TIMED
        tuned = None if isinstance(by_clock, str) else by_clock
        # The report is written last, so that a folder that has one is whole.
        page.unlink(missing_ok=True)
        (folder / "traces").mkdir(exist_ok=True)
        corpus = update_corpus(project, folder / "corpus", toolchain, jobs, dedup=False)
        paired = _modules_that_compile(project, Corpus(corpus.folder))
        ledger = Ledger(folder, toolchain, f"{plugin.library.stem} {RESULTS_VERSION}")
        ledger.keep_only(paired)
        sources, predictor = Sources(project), Predictor(model)
        findings, functions = _new_findings(paired, measurement), FunctionTable()
        shares = BlockShares(measurement.heat if measurement else None, sources, toolchain)
        modules = _for_llvm(paired, Corpus(corpus.folder))
        stage = MachineCodeStage(ledger, plugin)
        with jobs.map(stage, modules, "machine code", len(paired)) as results:
            tables = _block_tables(results, predictor, findings, functions, shares)
            findings.blocks = write_table(tables, folder / "blocks.parquet")
        by_name = {module.name: module for module in paired}
        timing = TimingStage(by_name, sources, predictor, toolchain, jobs)(findings, measurement)
        function_count = len(functions)
        if measurement:
            functions.add_run(measurement.heat, sources)
        functions.write(folder / "functions.parquet", toolchain)
        failures = [*Corpus(corpus.folder).failures(), *findings.failures]
        if tune and not tuned:
            tuned = tuning.search(policy)
        known = {failure.path for failure in failures}
        failures += [each for each in (tuned.failures if tuned else ()) if each.path not in known]
        tuned = tuned if tuned and (tuned.speed or tuned.comparison.has_results) else None
        write_failures(failures, folder / "failures.parquet")
        used_model = model if findings.blocks else None
        notes = (*timing.notes, *corpus.notes, *project.level_notes())
        notes += tuple(used_model.notes()) if used_model else ()
        if tuned and tune == "speed" and run is not None:
            notes = tuple(
                dict.fromkeys(
                    notes + ((by_clock,) if isinstance(by_clock, str) else by_clock.notes)
                )
            )
        Report(
            project, corpus, findings, function_count, timing, tuned, failures, notes, used_model
        ).write(page, toolchain)
    size = findings.size
    return StudySummary(
        folder=folder,
        report=page,
        modules=len(project.modules),
        pairs=corpus.pairs,
        functions=function_count,
        blocks=findings.blocks,
        cpu=used_model.cpu if used_model else None,
        traces=findings.traces,
        decisions=findings.decisions,
        failures=failures,
        notes=notes,
        tuned=Tuned.of(tuned) if tuned else None,
        ranking=findings.ranking,
        run=timing.run,
        hot_spots=timing.hot_spots,
        flash=size.flash if size.has_sizes else None,
        ram=size.ram if size.has_sizes else None,
    )


def _new_findings(modules: list[Module], measurement: Measurement | None) -> Findings:
    if measurement:
        ran = (function for function in measurement.heat.functions if function.share)
        return Findings("measured", {stem_of(function.symbol) for function in ran})
    return Findings("profile" if any(module.has_profile for module in modules) else "guess")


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


def _block_tables(
    results: Iterator[StudiedModule],
    predictor: Predictor,
    findings: Findings,
    functions: FunctionTable,
    shares: BlockShares,
) -> Iterator[pa.Table]:
    """Predict each module's blocks while later ones compile, and add them to the findings."""

    def predicted(blocks: pa.Table) -> pa.Table:
        ((table, _),) = with_predictions([blocks], predictor, Jobs(1))
        return table

    for code in results:
        table = predicted(code.blocks)
        functions.add(code, findings.add(code, table))
        yield shares.added_to(table, code)
    # With no module at all, this still gives the table its columns.
    for blocks, block_shares in shares.rest():
        yield predicted(blocks).append_column("share", block_shares)
