"""`llearn study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from llearn.cli import output as out
from llearn.cli.options import DEFAULT_COMPILING, Compiling, Cpu, Json, Output, jobs_with_progress
from llearn.cli.policy.tuning import Link

if TYPE_CHECKING:
    from llearn.workflows import StudySummary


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
    from llearn import blocks, workflows

    model = blocks.find_model(cpu, toolchain)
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
    is_tuned = not tune or (summary.tuned and summary.tuned.is_complete)
    return 0 if summary.pairs and is_tuned else 1


def _say_contents(summary: StudySummary) -> None:
    folder, files = summary.folder, out.counted(summary.modules, "file")
    blocks, functions = (
        out.counted(summary.blocks, "block"),
        out.counted(summary.functions, "function"),
    )
    decisions, logs = out.counted(summary.decisions, "decision"), out.counted(summary.traces, "log")
    rows = [
        (f"{folder}/corpus/", f"pairs for {sum(summary.pairs.values()):,} of {files}"),
        (f"{folder}/blocks.parquet", f"{blocks} in {functions}, costed for {summary.cpu}"),
        (f"{folder}/traces/", f"{decisions} in {logs}"),
    ]
    if tuned := summary.tuned:
        cost = tuned.means.get("spill_cost")
        saving, what = (cost, "spill and copy cost") if cost else (tuned.total.allocated, "bytes")
        rows.append((str(tuned.policy), f"saves {saving.saving:.1%} of the {what}"))
    rows.append((str(summary.report), "open this one"))
    out.say_table(rows, "<<")
