"""`llearn corpus`."""

from pathlib import Path

from cyclopts import App

from llearn.cli import output as out
from llearn.cli.options import DEFAULT_COMPILING, Compiling, Json, Output, jobs_with_progress

app = App("corpus", help="Make data sets of source code beside its LLVM IR.")


@app.command
def build(
    *paths: Path,
    output: Output,
    as_json: Json = False,
    compiling: Compiling = DEFAULT_COMPILING,
) -> int:
    """Compile each file for speed and for size, into a data set in SLTrans's layout.

    Parameters
    ----------
    paths
        Folders, source files or compile_commands.json files.
    output
        The folder to write. An earlier corpus there is resumed or brought up to date.
    """
    project, toolchain = compiling.project(*paths), compiling.toolchain()
    from llearn.corpus import build_corpus

    with jobs_with_progress(compiling.jobs) as jobs:
        summary = build_corpus(project, output, toolchain, jobs)
    out.note(*summary.notes)
    out.note_failures(summary.failures, output / "failures.parquet")
    if as_json:
        out.say_json(summary)
    else:
        pairs = ", ".join(f"{count:,} {language}" for language, count in summary.pairs.items())
        unchanged = f" ({summary.reused:,} unchanged)" * bool(summary.reused)
        out.say(f"{output}: pairs at both levels for {pairs or 'no'} files{unchanged}")
    return 0 if summary.pairs else 1
