"""`llearn policy`."""

from pathlib import Path
from typing import Any, Literal

from cyclopts import App

from llearn.cli import output as out
from llearn.cli.options import (
    DEFAULT_COMPILING,
    Compiling,
    Json,
    OptionalOutput,
    Output,
    jobs_with_progress,
)
from llearn.cli.policy import tuning
from llearn.core import UserError
lazy from llearn.policy import Log, LoggedFunction, read_log, trace_project, write_log

app = App("policy", help="Record the compiler's decisions, and find or learn better ones.")
app.command(tuning.tune)
app.command(tuning.train)
app.command(tuning.evaluate, name="eval")
app.command(tuning.check)
app.command(tuning.flags)
_FUNCTIONS_SHOWN = 30


@app.command
def trace(
    path: Path,
    /,
    *,
    output: Output,
    advisor: Literal["priority", "eviction", "inlining"] = "priority",
    policy: str | None = None,
    keep_objects: bool = False,
    link: tuning.Link = None,
    program: tuning.Program = None,
    as_json: Json = False,
    compiling: Compiling = DEFAULT_COMPILING,
) -> int:
    """Log every decision of one of LLVM's advisors, with its features and a reward.

    Parameters
    ----------
    path
        A folder, a compile_commands.json, a source, .ll or .bc file, or ml-compiler-opt's corpus.
    output
        The folder to write, with one log for each module.
    advisor
        Whose decisions to log.
    policy
        A policy to decide by, in place of LLVM's default.
    keep_objects
        Also write each module's object.
    """
    project = compiling.project(path, languages=tuning.LANGUAGES)
    toolchain = compiling.toolchain()

    with jobs_with_progress(compiling.jobs) as jobs:
        summary = trace_project(
            project,
            output,
            toolchain,
            jobs,
            advisor=advisor,
            policy=policy,
            keep_objects=keep_objects,
            link=link,
            program=program,
        )
    out.note(*summary.notes)
    out.note_failures(summary.failures, output / "failures.parquet")
    if as_json:
        out.say_json(summary)
    else:
        decisions = out.counted(summary.decisions, f"{advisor} decision")
        functions, logs = (
            out.counted(summary.functions, "function"),
            out.counted(summary.logs, "log"),
        )
        out.say(f"{output}: {decisions} in {functions}, in {logs}")
    return 0 if summary.logs else 1


@app.command
def show(
    log: Path,
    /,
    *,
    output: OptionalOutput = None,
    function: str | None = None,
    as_json: Json = False,
) -> int:
    """Summarise a training log, list one function's decisions, or convert or plot it.

    Parameters
    ----------
    log
        LLVM's binary log, what its log_reader.py prints, a SequenceExample as text, or Parquet.
    output
        The same log to write as .log, .txt, .pbtxt or .parquet. Or an .html page of plots.
    function
        List this function's decisions.
    """

    whole = read_log(log)
    functions = [f for f in whole.functions if function in (None, f.name)]
    if function is not None and not functions:
        raise UserError(f"{log} has no function {function}.", "Leave --function out to list them.")
    if output:
        write_log(Log(functions, whole.header), output, log.name)
        out.say_json({"output": output}) if as_json else out.say(str(output))
    elif as_json:
        described = [
            {"name": f.name, "reward": f.reward, "decisions": f.decisions()} for f in functions
        ]
        out.say_json({"functions": described})
    elif function is None:
        _summarise(functions)
    else:
        decisions = [decision for found in functions for decision in found.decisions()]
        rows = [(str(n), *map(_cell, d.values())) for n, d in enumerate(decisions)]
        names = ("#", *(decisions[0] if decisions else ()))
        out.say_table([names, *rows], ">" * len(names))
    return 0


def _summarise(functions: list[LoggedFunction]) -> None:

    log = Log(functions)
    decisions = out.counted(log.decision_count, "decision")
    out.say(f"{decisions} in {out.counted(len(functions), 'function')}")
    if not log.decision_count:
        return
    ranked = sorted(functions, key=lambda function: -(function.reward or 0))
    rows = [(f"{len(f):,}", _cell(f.reward), f.name) for f in ranked[:_FUNCTIONS_SHOWN]]
    if more := ranked[_FUNCTIONS_SHOWN:]:
        rows.append((f"{sum(map(len, more)):,}", "", f"in {len(more):,} more"))
    out.say()
    out.say_table([("decisions", "reward", "function"), *rows], ">><")
    out.say()
    ranges = [(name, *map(_cell, figures)) for name, figures in log.ranges().items()]
    out.say_table([("tensor", "least", "median", "most"), *ranges], "<>>>")


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.6g}"
    return "" if value is None else str(value)
