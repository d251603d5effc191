"""`llearn study`."""

from pathlib import Path

from llearn.cli import output as out
from llearn.cli.options import DEFAULT_COMPILING, Compiling, Cpu, Json, Output, jobs_with_progress


def study(
    path: Path,
    /,
    *,
    output: Output,
    cpu: Cpu = None,
    as_json: Json = False,
    compiling: Compiling = DEFAULT_COMPILING,
) -> int:
    """Turn a codebase into IR pairs, costed blocks, decision traces and a report.

    Parameters
    ----------
    path
        A folder, a source file or a compile_commands.json.
    output
        The folder to write. An earlier study there is brought up to date.
    """
    project, toolchain = compiling.project(path), compiling.toolchain()
    from llearn import blocks, workflows

    model = blocks.find_model(cpu, toolchain)
    with jobs_with_progress(compiling.jobs) as jobs:
        summary = workflows.study(project, output, toolchain, jobs, model=model)
    out.note(*summary.notes)
    out.note_failures(summary.failures, output / "failures.parquet")
    paired = sum(summary.pairs.values())
    if as_json:
        out.say_json(summary)
    else:
        functions = out.counted(summary.functions, "function")
        rows = [
            (
                f"{output / 'corpus'}/",
                f"pairs for {paired:,} of {out.counted(summary.modules, 'file')}",
            ),
            (
                str(output / "blocks.parquet"),
                f"{out.counted(summary.blocks, 'block')} in {functions}, costed for {summary.cpu}",
            ),
            (
                f"{output / 'traces'}/",
                f"{out.counted(summary.decisions, 'decision')} in {out.counted(summary.traces, 'log')}",
            ),
            (str(summary.report), "open this one"),
        ]
        out.say_table(rows, "<<")
    return 0 if paired else 1
