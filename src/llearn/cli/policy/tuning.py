"""`llearn policy tune`, `train`, `eval`, `check` and `flags`."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from llearn.cli import output as out
from llearn.cli.options import (
    DEFAULT_COMPILING,
    Cluster,
    Compiling,
    Cpu,
    Json,
    Llvm,
    Output,
    Seed,
    jobs_with_progress,
)
from llearn.cli.policy import printing
from llearn.core import UserError, find_toolchain
from llearn.core.project.languages import CXX, LLVM_IR, C
lazy from llearn.policy import (
    Budget,
    check_policy,
    evaluate_policy,
    train_policy,
    tune_policy,
    write_comparisons,
    write_training,
)
lazy from llearn.policy.compile.launch import policy_flags, policy_link_flags, quietly
lazy from llearn.policy.pages import write_speed
lazy from llearn.workflows.cycles import Cycles

LANGUAGES = (C, CXX, LLVM_IR)
Goal = Annotated[Literal["size", "speed"], Parameter(help="What to make smaller or cheaper.")]
Page = Annotated[Path | None, Parameter(name="--html", help="An HTML page to write.")]
Link = Annotated[
    str | None,
    Parameter(help="The command that links the program, as in 'cc {objects} -lm -o {output}'."),
]
Program = Annotated[
    str | None, Parameter(help="Which of the links that llearn-cc recorded, by its output's name.")
]

Commands = Annotated[list[str] | None, Parameter(negative=())]


@Parameter(name="*", group="Budget")
@dataclass(frozen=True)
class Limit:
    """When to stop."""

    builds: float | None = None
    """Stop after the processor time of so many plain builds. For tune: 100, or 7 for speed."""
    minutes: float | None = None
    """Stop after so long. For tune with --run: 5. For train: 30, or 10 for speed."""
    compiles: int | None = None
    """Stop after compiling so many modules. With this, a seed always gives the same policy."""

    def budget(self) -> Budget:
        """The same, for the Python API."""
        return Budget(**vars(self))


_NO_LIMIT = Limit()


def tune(
    path: Path,
    /,
    *,
    goal: Goal,
    output: Output,
    link: Link = None,
    program: Program = None,
    run: Commands = None,
    held_out: str | None = None,
    objective: Literal["score", "cycles"] | None = None,
    cpu: Cpu = None,
    html: Page = None,
    limit: Limit = _NO_LIMIT,
    seed: Seed = 0,
    cluster: Cluster = None,
    as_json: Json = False,
    compiling: Compiling = DEFAULT_COMPILING,
) -> int:
    """Search for better decisions for this code, and write them as a policy for llearn-cc.

    Parameters
    ----------
    path
        A compile_commands.json, a folder or a source file.
    output
        The policy to write.
    run
        For speed, a shell command to time, as in '{program} input.txt'. Repeat it for several.
    held_out
        A command with other input, which is only timed for the final figure.
    objective
        For speed without --run: LLVM's score, the default, or the predictor's cycles for --cpu.
    """

    project, toolchain = compiling.project(path, languages=LANGUAGES), compiling.toolchain()
    if run and objective:
        raise UserError("With --run, the objective is run time.", "Drop --objective, or --run.")
    cycles = Cycles(toolchain, cpu)
    with jobs_with_progress(compiling.jobs, cluster) as jobs:
        summary = tune_policy(
            project,
            goal,
            output,
            toolchain,
            jobs,
            budget=limit.budget(),
            link=link,
            program=program,
            objective=cycles.checked() if objective == "cycles" else None,
            runs=run or (),
            held_out=held_out,
            predictor=cycles,
            seed=seed,
        )
    out.note(*summary.notes)
    out.note_failures(summary.failures)
    found = summary.comparison
    if found.has_results and html:
        write_comparisons([found], html, toolchain, summary.curve)
    if summary.speed and html:
        write_speed(found.project, summary.speed, html, summary.curve)
    if as_json:
        fields = {key: value for key, value in vars(summary).items() if key != "tried"}
        out.say_json(fields | {"comparison": printing.described(found)})
    elif summary.speed:
        printing.say_speed(summary.speed, output)
    elif found.has_results:
        printing.say_comparison(found)
        spent = f"{summary.compiles:,} compiles, as long as {summary.builds:.1f} builds"
        out.say(f"\n{output}: found with {spent}.")
        out.say(f"Build with LLEARN_POLICY={shlex.quote(str(output.resolve()))} and llearn-cc.")
    return 0 if summary.is_complete else 1


def train(
    *paths: Path,
    goal: Goal,
    output: Output,
    link: Link = None,
    html: Page = None,
    limit: Limit = _NO_LIMIT,
    seed: Seed = 0,
    cluster: Cluster = None,
    as_json: Json = False,
    compiling: Compiling = DEFAULT_COMPILING,
) -> int:
    """Learn a policy for code that it has not seen.

    Parameters
    ----------
    paths
        Projects or corpora to learn from.
    output
        The policy to write.
    """

    projects, toolchain = compiling.projects(paths, LANGUAGES), compiling.toolchain()
    with jobs_with_progress(compiling.jobs, cluster) as jobs:
        links = [link] * len(projects)
        summary = train_policy(
            projects, goal, output, toolchain, jobs, budget=limit.budget(), links=links, seed=seed
        )
    out.note(*summary.notes)
    out.note_failures(summary.failures)
    if summary.modules and html:
        write_training(summary, html)
    if as_json:
        out.say_json({key: value for key, value in vars(summary).items() if key != "proposals"})
    elif summary.modules:
        kind = "tried move" if goal == "size" else "spilling function"
        examples, modules = (
            out.counted(summary.examples, kind),
            out.counted(summary.modules, "module"),
        )
        out.say(
            f"{output}: trained on {examples} in {modules}. Judge it with `llearn policy eval`."
        )
    return 0 if summary.is_complete else 1


def evaluate(
    *paths: Path,
    policy: str,
    link: Link = None,
    program: Program = None,
    run: str | None = None,
    html: Page = None,
    seed: Seed = 0,
    cluster: Cluster = None,
    as_json: Json = False,
    compiling: Compiling = DEFAULT_COMPILING,
) -> int:
    """Compare a policy with LLVM's default.

    Parameters
    ----------
    paths
        Projects. Those that the policy was trained on are left out of the means.
    policy
        A policy's file, or size or speed for a shipped one.
    run
        With a link, a command to time and count, as in '{program} input.txt'.
    """

    projects, toolchain = compiling.projects(paths, LANGUAGES), compiling.toolchain()
    with jobs_with_progress(compiling.jobs, cluster) as jobs:
        summary = evaluate_policy(
            projects, policy, toolchain, jobs, link=link, program=program, run=run, seed=seed
        )
    out.note(
        *summary.notes, *(f"The policy was trained or tuned on {name}." for name in summary.seen)
    )
    out.note_failures(summary.failures)
    out.note(*summary.problems)
    if summary.projects and html:
        write_comparisons(summary.projects, html, toolchain)
    if as_json:
        out.say_json(vars(summary) | {"projects": list(map(printing.described, summary.projects))})
    elif summary.projects:
        for found in summary.projects:
            out.say(found.project)
            printing.say_comparison(found)
            out.say()
        if len(summary.projects) > 1:
            out.say(
                "Over the projects that were held out:"
                if len(summary.seen) < len(summary.projects)
                else "In all:"
            )
            printing.say_means(summary.means)
        out.say(f"Compiling took {1 - summary.compile_seconds.saving:.2f} times as long.")
        if summary.runs:
            printing.say_runs(summary.runs)
    return 1 if summary.problems else 0


def check(
    path: Path,
    /,
    *,
    policy: str,
    at_least: Annotated[float, Parameter(validator=Number(gte=0, lte=100))] = 0,
    as_json: Json = False,
    compiling: Compiling = DEFAULT_COMPILING,
) -> int:
    """Say how much of a tuned policy still applies to the code. This makes no machine code.

    Parameters
    ----------
    path
        A compile_commands.json, a folder or a source file.
    policy
        The policy's file.
    at_least
        End with status 1 if under this percentage of the policy's functions are unchanged.
    """
    project, toolchain = compiling.project(path, languages=LANGUAGES), compiling.toolchain()
    with jobs_with_progress(compiling.jobs) as jobs:
        summary = check_policy(project, policy, toolchain, jobs)
    out.note(*summary.notes)
    out.note_failures(summary.failures)
    if as_json:
        out.say_json(summary)
    else:
        printing.say_check(summary)
    return 1 if summary.failures or 100 * summary.share < at_least else 0


def flags(
    name: str | None = None,
    /,
    *,
    policy: str | None = None,
    link: bool = False,
    llvm: Llvm = None,
    as_json: Json = False,
) -> int:
    """Print the flags with which plain clang applies a policy, for any build system.

    Parameters
    ----------
    name
        A policy's file, or size or speed. By default, LLEARN_POLICY.
    policy
        The same, as an option.
    link
        Print the flags for a link with LTO, and not those for a compile.
    """

    if not (chosen := name or policy or os.environ.get("LLEARN_POLICY")):
        raise UserError("No policy was named.", "Name a file, or size or speed.")
    toolchain = find_toolchain(llvm)
    flags_of = policy_link_flags if link else policy_flags
    words = [*quietly(toolchain.host_flags), *flags_of(chosen, toolchain)]
    if as_json:
        out.say_json({"clang": toolchain.tool("clang"), "flags": words})
    else:
        out.note(f"These are for {toolchain.tool('clang')}.")
        out.say(shlex.join(words))
    return 0
