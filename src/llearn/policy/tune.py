"""`llearn policy tune`: search for the best decisions for one project."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from llearn.core import Failure, Jobs, Project, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.store.outputs import check_outputs
from llearn.policy.compile.builder import Builder
from llearn.policy.compile.link import LinkError
from llearn.policy.compile.recorded_links import choose_link
from llearn.policy.compile.units import prepare_units
from llearn.policy.evaluate.baselines import stock_baselines
from llearn.policy.evaluate.comparison import Comparison
from llearn.policy.evaluate.workload import check_command
from llearn.policy.file import Goal
from llearn.policy.plugin import load_plugin
from llearn.policy.search.budget import Budget, Spending
from llearn.policy.search.checkpoint import Checkpoint, search_folder
from llearn.policy.search.objectives.rescoring import Objective
from llearn.policy.search.size_tuning import tune_link_for_size, tune_modules_for_size
from llearn.policy.search.speed import tune_for_speed
from llearn.policy.search.tuning import Tuning
from llearn.policy.speed.building.programs import Programs
from llearn.policy.speed.moves.ranking import TriedMove
from llearn.policy.speed.result import SpeedResult
from llearn.policy.speed.tuning import TimedTuning

_DEFAULT_BUDGETS = frozendict(
    size=Budget(builds=100), speed=Budget(builds=7), clock=Budget(minutes=5)
)


@dataclass
class TuneSummary:
    """What a search found."""

    policy: Path
    comparison: Comparison
    builds: float = 0
    """The processor time that it took, in plain builds."""
    compiles: int = 0
    curve: list[float] = field(default_factory=list)
    """The saving after each round, by the search's own measure."""
    failures: list[Failure] = field(default_factory=list)
    notes: tuple[str, ...] = ()
    is_complete: bool = False
    """Whether the policy is for most of the project's files or, with a link, for all of them."""
    speed: SpeedResult | None = None
    """With a command to run, what was measured. The comparison is then empty."""
    tried: list[TriedMove] = field(default_factory=list)
    """With a command to run, the first trial of each move, from which to train their model."""


def tune_policy(
    project: Project,
    goal: Goal,
    output: str | Path,
    toolchain: Toolchain,
    jobs: Jobs = ALL_CORES,
    *,
    budget: Budget | None = None,
    link: str | None = None,
    program: str | None = None,
    objective: Objective | None = None,
    runs: Sequence[str] = (),
    held_out: str | None = None,
    predictor: Objective | None = None,
    seed: int = 0,
) -> TuneSummary:
    """Write a policy that keeps LLVM's decisions but where others are better.

    `link` is the command that links the program. Without it, a link that `llearn-cc` recorded is
    used, and `program` says which. For speed, `runs` are shell commands to time, with `{program}`
    for the program, and `held_out` is one for the final figure alone. `predictor` may then rule out
    trials before they are run. An interrupted search carries on from its last round.
    """
    _check_options(goal, bool(link or program), bool(objective), runs, held_out)
    inputs_of_the_build, linker = list(project.files()), None
    if goal == "size" or runs:
        project, linker = choose_link(project, link, program, toolchain)
    if runs and not linker:
        raise UserError(
            "--run needs a program, and no link of these sources is recorded.",
            "Add --link with the command that links it, as in 'cc {objects} -lm -o {output}'.",
        )
    summary = TuneSummary(Path(output), Comparison(project.name, goal))
    builder = Builder(toolchain, load_plugin(toolchain))
    spending = Spending(budget or _DEFAULT_BUDGETS["clock" if runs else goal])
    check_outputs(inputs_of_the_build, summary.policy)
    with search_folder(summary.policy) as folder:
        programs = Programs(builder, linker, jobs, folder) if runs and linker else None
        if programs:
            prepared = programs.prepare(project)
        else:
            prepared = prepare_units(project, goal, builder, folder, jobs, linker)
        units, summary.failures, summary.notes = prepared.units, prepared.failures, prepared.notes
        # Without most of its files, a link is of another program, if it works at all.
        if not units or (linker and len(summary.failures) > len(units)):
            return summary
        spending.add([unit.seconds for unit in units])
        inputs = (
            goal,
            linker and linker.command,
            objective is None,
            seed,
            [unit.fingerprint for unit in units],
            *runs,
        )
        checkpoint = Checkpoint(folder, inputs)
        with jobs.in_rounds() as workers:
            tuning = Tuning(
                units,
                builder,
                workers,
                spending,
                checkpoint,
                seed,
                jobs.progress,
                summary.comparison,
            )
            try:
                if programs:
                    timed = TimedTuning(tuning, programs, predictor)
                    plans = timed.run(runs, held_out)
                    summary.speed, summary.tried = timed.result, timed.tried
                elif goal == "speed":
                    plans = tune_for_speed(tuning, objective)
                elif prepared.link:
                    plans = tune_link_for_size(tuning, prepared.link)
                else:
                    plans = tune_modules_for_size(tuning, linker)
            except LinkError as error:
                if not summary.failures:
                    raise
                summary.notes += (f"Some files did not compile. {error.cause}",)
                return summary
        tuning.policy_of(plans).save(summary.policy)
    if goal == "size":
        modules = [unit.module for unit in units]
        summary.comparison.baselines = stock_baselines(modules, linker, toolchain, jobs)
    summary.builds, summary.compiles, summary.curve = (
        spending.builds,
        spending.compiles,
        tuning.curve,
    )
    summary.failures += tuning.failures
    summary.notes += tuple(tuning.notes)
    summary.is_complete = len(summary.failures) <= (0 if linker else len(units))
    return summary


def _check_options(
    goal: Goal, has_link: bool, has_objective: bool, runs: Sequence[str], held_out: str | None
) -> None:
    if isinstance(runs, str):
        raise TypeError("`runs` is a list of commands")
    for command in (*runs, *([] if held_out is None else [held_out])):
        check_command(command)
    if goal == "size" and (runs or held_out or has_objective):
        raise UserError("--run, --held-out and --objective are for speed.", "Change --goal.")
    if goal == "speed" and not runs and (has_link or held_out):
        raise UserError(
            "For speed, --link, --program and --held-out go with a command to tune on.",
            "Add one, as in --run '{program} input.txt'.",
        )
    if runs and has_objective:
        raise UserError("With --run, the objective is run time.", "Drop --objective, or --run.")
    if held_out in runs:
        raise UserError("--held-out is the same as a --run.", "Give it other input.")
