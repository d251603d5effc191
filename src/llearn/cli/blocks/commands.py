"""The `llearn blocks` group, with its commands `extract`, `predict` and `eval`."""

from pathlib import Path

from cyclopts import App

from llearn.cli import output as out
from llearn.cli.blocks import measuring
from llearn.cli.options import (
    DEFAULT_COMPILING,
    Compiling,
    Cpu,
    Input,
    JobCount,
    Json,
    Llvm,
    MemoryChoice,
    OptionalOutput,
    Output,
    jobs_of,
    jobs_with_progress,
)
from llearn.core import UserError, find_toolchain
from llearn.core.project.languages import CXX, LLVM_IR, C
lazy from llearn.blocks import Labels, Predictor, find_model, predict_table, read_blocks
lazy from llearn.blocks.evaluation import scores
lazy from llearn.blocks.extract.extraction import extract_binary, extract_blocks, is_binary
lazy from llearn.blocks.model.correction import Setting
lazy from llearn.blocks.predict.rows import PredictedRows
lazy from llearn.cli.blocks import printing

app = App("blocks", help="Cut x86-64 code into basic blocks, and predict or measure their cycles.")
app.command(measuring.measure)
app.command(measuring.fit)


@app.command
def extract(
    path: Path,
    /,
    *,
    output: Output,
    as_json: Json = False,
    compiling: Compiling = DEFAULT_COMPILING,
) -> int:
    """Write a table of basic blocks, each with its function, bytes, text and frequency.

    Parameters
    ----------
    path
        A folder, a compile_commands.json, a source or IR file, or an ELF file or archive.
    output
        The table to write: .csv, .tsv, .jsonl or .parquet. A name without a suffix becomes a
        Hugging Face data set of the distinct blocks, in the layout of skl_x86.
    """
    if is_binary(path):
        summary = extract_binary(path, output)
    else:
        project = compiling.project(path, languages=(C, CXX, LLVM_IR))
        with jobs_with_progress(compiling.jobs) as jobs:
            summary = extract_blocks(project, output, compiling.toolchain(), jobs)
    out.note(*summary.notes)
    out.note_failures(summary.failures)
    if as_json:
        out.say_json(summary)
    else:
        out.say(f"{output}: {out.counted(summary.blocks, 'block')}")
    return 0 if summary.blocks else 1


@app.command
def predict(
    source: Input = "-",
    /,
    *,
    output: OptionalOutput = None,
    cpu: Cpu = None,
    loop: bool = False,
    memory: MemoryChoice = "distinct",
    function: str | None = None,
    paths: bool = False,
    max_paths: int = 16,
    explain: bool = False,
    jobs: JobCount = None,
    llvm: Llvm = None,
    as_json: Json = False,
) -> int:
    """Predict the cycles that blocks take when they run over and over.

    Parameters
    ----------
    source
        Assembly, hex, a table or an ELF file. By default, standard input.
    output
        A table to write, with the input's rows and columns and cycles for 100 iterations.
        Or an .html page that explains the blocks.
    loop
        Run every block as a loop. Otherwise only one that ends in a backward branch is.
    memory
        distinct, the default: different pointers point apart. bhive: as in BHive's harness.
    function
        Take only this function of an ELF file.
    paths
        Give a row for each path round each loop, in place of one for each basic block.
    max_paths
        The most paths to keep for one loop, 16 by default.
    explain
        Explain every block. One on its own always is, as are the paths of one loop.
    """
    predictor = Predictor(find_model(cpu, llvm), memory=memory, loop=loop)
    out.note(*predictor.model.notes())
    parts = read_blocks(
        source, function=function, llvm=llvm, paths=paths, max_paths=max_paths, predictor=predictor
    )
    if output is None or output.suffix.lower() == ".html":
        parts.looks_for_loops = output is None and not as_json
        explain_all = explain or output is not None
        rows = PredictedRows(parts, predictor, jobs_of(jobs), explain_all=explain_all)
        _show(rows, output, as_json)
        if parts.has_split_loops:
            out.say(printing.SPLIT_LOOPS)
        out.note(*sorted(parts.notes))
        if rows.failed:
            out.note(f"{out.counted(rows.failed, 'row')} failed.")
        return 0 if rows.predicted else 1
    with jobs_with_progress(jobs) as workers:
        summary = predict_table(parts, output, predictor, workers)
    out.note(*sorted(parts.notes))
    out.note_errors(summary.errors)
    if as_json:
        out.say_json({"cpu": predictor.model.cpu, "memory": memory, **vars(summary)})
    else:
        blocks = out.counted(summary.predicted, "path" if paths else "block")
        details = f"{summary.loops:,} as loops"
        if summary.not_fitted:
            details += f", {summary.not_fitted:,} not fitted"
        out.say(f"{output}: {blocks} for {predictor.model.cpu}, memory {memory} ({details})")
    return 0 if summary.predicted else 1


def _show(rows: PredictedRows, page: Path | None, as_json: bool) -> None:
    """Show predictions on an HTML page if one is named, and otherwise on standard output."""
    if page:
        printing.note_unexplained_rows(rows.write_page(page))
        if as_json:
            out.say_json({"page": page})
        else:
            out.say(str(page))
    elif as_json:
        printing.say_predictions_json(rows)
    else:
        printing.say_predictions(rows)


@app.command(name="eval")
def evaluate(
    labels: Path,
    /,
    *,
    cpu: Cpu = None,
    output: OptionalOutput = None,
    held_out: bool = False,
    loop: bool = False,
    memory: MemoryChoice = "bhive",
    jobs: JobCount = None,
    llvm: Llvm = None,
    as_json: Json = False,
) -> int:
    """Score a model against measured blocks, beside llvm-mca on the same rows.

    Parameters
    ----------
    labels
        A table of blocks with a cycles column, such as BHive's.
    output
        An .html page to write, with plots.
    held_out
        Score only the tenth of the blocks that no model is fitted on.
    loop
        The labels are of loops, where the table does not say.
    memory
        How the labels were measured, where the table does not say. By default, bhive.
    """
    if output and output.suffix.lower() != ".html":
        raise UserError(f"{output} is not the name of a page.", "End it in .html.")
    parts = read_blocks(labels, llvm=llvm)
    rows = Labels.from_tables(parts, Setting(memory, loop))
    if held_out:
        rows = rows[rows.held_out()]
    out.note(*sorted(parts.notes))
    model, toolchain = find_model(cpu, llvm), None
    try:
        toolchain = find_toolchain(llvm)
    except UserError as error:
        out.note(f"llvm-mca is left out. {error}")
    with jobs_with_progress(jobs) as workers:
        evaluation = scores.evaluate(rows, model, toolchain, workers)
    out.note(*model.notes(), *evaluation.notes)
    if output:
        scores.write_evaluation(evaluation, output)
    if as_json:
        out.say_json(evaluation.figures())
    else:
        printing.say_scores(evaluation)
    return 0
