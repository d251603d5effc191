"""`llearn study`."""

from pathlib import Path
from typing import Literal

from llearn.cli import output as out
from llearn.cli.options import DEFAULT_COMPILING, Compiling, Cpu, Json, Output, jobs_with_progress
from llearn.cli.policy.tuning import Link
lazy from llearn import workflows
lazy from llearn.blocks import find_model


def study(
    path: Path,
    /,
    *,
    output: Output,
    cpu: Cpu = None,
    tune: Literal["size", "speed"] | None = None,
    link: Link = None,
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
    tune
        Also search for a policy, and report what it saves.
    """
    project, toolchain = compiling.project(path), compiling.toolchain()
    model = find_model(cpu, toolchain)
    with jobs_with_progress(compiling.jobs) as jobs:
        summary = workflows.study(
            project, output, toolchain, jobs, model=model, tune=tune, link=link
        )
    out.note(*summary.notes)
    out.note_failures(summary.failures, output / "failures.parquet")
    if as_json:
        out.say_json(summary)
    else:
        _say_contents(summary)
    return 0 if summary.succeeded(wanted_policy=tune is not None) else 1


def _say_contents(summary: workflows.StudySummary) -> None:
    folder = summary.folder
    files = out.counted(summary.modules, "file")
    blocks = out.counted(summary.blocks, "block")
    functions = out.counted(summary.functions, "function")
    decisions = out.counted(summary.decisions, "decision")
    logs = out.counted(summary.traces, "log")
    rows = [
        (f"{folder}/corpus/", f"pairs for {sum(summary.pairs.values()):,} of {files}"),
        (f"{folder}/blocks.parquet", f"{blocks} in {functions}, costed for {summary.cpu}"),
        (f"{folder}/traces/", f"{decisions} in {logs}"),
    ]
    if tuned := summary.tuned:
        share, measure = tuned.main_saving
        rows.append((str(tuned.policy), f"saves {share:.1%} of the {measure}"))
    rows.append((str(summary.report), "open this one"))
    out.say_table(rows, "<<")
