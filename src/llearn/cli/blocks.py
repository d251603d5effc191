"""`llearn blocks`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from llearn.cli import output as out
from llearn.cli.options import (
    DEFAULT_COMPILING,
    Compiling,
    Cpu,
    JobCount,
    Json,
    Llvm,
    OptionalOutput,
    Output,
    jobs_with_progress,
)
from llearn.core.module import CXX, LLVM_IR, C

app = App("blocks", help="Cut x86-64 code into basic blocks, and predict their cycles.")
Input = Annotated[str, Parameter(name="INPUT", allow_leading_hyphen=True)]
MemoryChoice = Literal["distinct", "bhive"]


def respell_mca_options(words: Sequence[str]) -> list[str]:
    return list(words)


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
        The table to write: .csv, .tsv, .jsonl or .parquet.
    """
    from llearn.blocks.extract import extract_binary, extract_blocks, is_binary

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
    return 1 if summary.failures and not summary.blocks else 0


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
    loop
        Run every block as a loop. Otherwise only one that ends in a backward branch is.
    memory
        distinct, the default: different pointers point apart. bhive: as in BHive's harness.
    function
        Take only this function of an ELF file.
    """
    from llearn.blocks import Predictor, find_model, predict_table, read_blocks
    from llearn.cli.predictions import show_predictions

    predictor = Predictor(find_model(cpu, llvm), memory=memory, loop=loop)
    parts = read_blocks(source, function=function, llvm=llvm)
    if output is None:
        return show_predictions(parts, predictor, jobs, as_json)
    with jobs_with_progress(jobs) as workers:
        summary = predict_table(parts, output, predictor, workers)
    for error, count in summary.errors.most_common(5):
        out.note(f"{out.counted(count, 'row')} failed: {error}")
    if as_json:
        out.say_json(summary)
    else:
        blocks = out.counted(summary.predicted, "block")
        out.say(f"{output}: {blocks} for {predictor.model.cpu}, memory {memory}")
    return 0 if summary.predicted else 1
