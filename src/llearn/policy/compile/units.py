"""Get a project's modules ready for a goal: give them a level, and compile them to bitcode."""

import functools
from dataclasses import dataclass
from pathlib import Path

from llearn.core import Failure, Jobs, Module, Project, UserError
from llearn.core.llvm.repairs import dropped_flag_notes
from llearn.policy.compile.builder import Builder, Unit
from llearn.policy.file import LEVELS, Goal


@dataclass(frozen=True)
class PreparedProject:
    """A project's units, and the modules that gave none."""

    units: list[Unit]
    failures: list[Failure]
    notes: tuple[str, ...]


def modules_for(project: Project, goal: Goal) -> list[Module]:
    """A project's modules at their own level, or else the goal's."""
    modules = [module.with_default_level(LEVELS[goal]) for module in project.llvm_modules()]
    if all(module.level == "-O0" for module in modules):
        cause = "The project is built at -O0, where LLVM makes none of these decisions."
        raise UserError(cause, f"Add --flags={LEVELS[goal]}, and build with that too.")
    return modules


def prepare_units(
    project: Project, goal: Goal, builder: Builder, folder: Path, jobs: Jobs
) -> PreparedProject:
    """Compile a project to bitcode: for size from before inlining, and for speed from after it."""
    folder.mkdir(exist_ok=True)
    prepare = functools.partial(builder.prepare, folder=folder, optimised=goal == "speed")
    outcomes = jobs.run(prepare, modules_for(project, goal), "bitcode")
    units = [outcome for outcome in outcomes if isinstance(outcome, Unit)]
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    dropped = dropped_flag_notes(unit.module.repairs for unit in units)
    return PreparedProject(
        units, failures, project.notes + project.level_notes(LEVELS[goal]) + dropped
    )
