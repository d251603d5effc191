"""`llearn study`."""

import textwrap
from pathlib import Path
from typing import Literal

from llearn.cli import output as out
from llearn.cli.options import DEFAULT_COMPILING, Compiling, Cpu, Json, Output, jobs_with_progress
from llearn.cli.policy.printing import say_speed
from llearn.cli.policy.tuning import Link
lazy from llearn import workflows
lazy from llearn.blocks import find_model

_FUNCTIONS_SHOWN, _ADVICE_SHOWN, _MOST_NAME_CHARACTERS = 5, 3, 70


def study(
    path: Path,
    /,
    *,
    output: Output,
    run: str | None = None,
    profile: Path | None = None,
    cpu: Cpu = None,
    tune: Literal["size", "speed"] | None = None,
    link: Link = None,
    minutes: float | None = None,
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
    run
        A shell command that runs your program. It is sampled, to show where the time goes.
    profile
        A file from `perf record`, in place of --run.
    tune
        Also search for a policy, and report what it saves. For speed, it is timed by --run.
    minutes
        How long to tune for. Against the clock, that is 2.
    """
    project, toolchain = compiling.project(path), compiling.toolchain()
    model = find_model(cpu, toolchain)
    with jobs_with_progress(compiling.jobs) as jobs:
        summary = workflows.study(
            project,
            output,
            toolchain,
            jobs,
            model=model,
            tune=tune,
            link=link,
            run=run,
            profile=profile,
            minutes=minutes,
        )
    out.note(*summary.notes)
    out.note_failures(summary.faults, output / "failures.parquet")
    if as_json:
        out.say_json(summary)
    else:
        _say_hot_spots(summary)
        if summary.tuned and summary.tuned.speed:
            say_speed(summary.tuned.speed, summary.tuned.policy)
            out.say()
        _say_contents(summary)
    return 0 if summary.succeeded(wanted_policy=tune is not None) else 1


def _say_hot_spots(summary: workflows.StudySummary) -> None:
    if summary.ranking == "guess" and summary.cpu:
        out.note("Nothing was run, so the report's ranking is a guess. Add --run 'COMMAND'.")
    functions = summary.hot_spots.functions[:_FUNCTIONS_SHOWN]
    if functions:
        rows = [(f"{f.share:.1%}", f.name[:_MOST_NAME_CHARACTERS], f.where) for f in functions]
        out.say_table(rows, "><<")
        out.say()
    for advice in summary.hot_spots.advice[:_ADVICE_SHOWN]:
        out.say(f"{advice.where}: {advice.title}")
        text = f"{advice.reason} {advice.change}"
        if forecast := advice.forecast:
            text += f" Predicted {forecast.condition}: {forecast.speedup:.1f} times as fast."
        out.say(textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="    "))
        out.say()


def _say_contents(summary: workflows.StudySummary) -> None:
    folder = summary.folder
    files = out.counted(summary.modules, "file")
    blocks = out.counted(summary.blocks, "block")
    functions = out.counted(summary.functions, "function")
    if summary.flash is not None:
        functions += f"; {summary.flash:,} bytes of flash and {summary.ram:,} of RAM in all"
    decisions = out.counted(summary.decisions, "decision")
    logs = out.counted(summary.traces, "log")
    rows = [
        (f"{folder}/corpus/", f"pairs for {sum(summary.pairs.values()):,} of {files}"),
        (f"{folder}/functions.parquet", functions),
        (
            f"{folder}/blocks.parquet",
            f"{blocks}, costed for {summary.cpu}"
            if summary.cpu
            else "empty: there is no x86-64 code",
        ),
        (f"{folder}/traces/", f"{decisions} in {logs}"),
    ]
    if tuned := summary.tuned:
        share, measure = tuned.main_saving
        rows.append((str(tuned.policy), f"saves {share:.1%} of the {measure}"))
    rows.append((str(summary.report), "open this one"))
    out.say_table(rows, "<<")
