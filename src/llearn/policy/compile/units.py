"""Get a project's modules ready for a goal: give them a level, and compile them to bitcode."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

from llearn.core import Failure, Jobs, Module, Project, UserError
from llearn.core.llvm.repairs import dropped_flag_notes
from llearn.policy.compile.builder import Builder, Unit
from llearn.policy.compile.link import Linker
from llearn.policy.compile.lto import LinkUnit, compile_for_link, lto_kind
from llearn.policy.file import LEVELS, Goal


@dataclass(frozen=True)
class PreparedProject:
    """A project's units, and the modules that gave none."""

    units: list[Unit]
    failures: list[Failure]
    notes: tuple[str, ...]
    link: LinkUnit | None = None
    """Under LTO, the link that makes the machine code."""

    @classmethod
    def of(
        cls, project: Project, goal: Goal, outcomes: list[Unit | Failure], lto_notes: list[str]
    ) -> PreparedProject:
        units = [outcome for outcome in outcomes if isinstance(outcome, Unit)]
        failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
        dropped = dropped_flag_notes(unit.module.repairs_beside_lto for unit in units)
        notes = (*project.notes, *project.level_notes(LEVELS[goal]), *lto_notes, *dropped)
        return cls(units, failures, notes)


def modules_for(project: Project, goal: Goal) -> list[Module]:
    """A project's modules at their own level, or else the goal's."""
    modules = [module.with_default_level(LEVELS[goal]) for module in project.llvm_modules()]
    if all(module.level == "-O0" for module in modules):
        cause = "The project is built at -O0, where LLVM makes none of these decisions."
        raise UserError(cause, f"Add --flags={LEVELS[goal]}, and build with that too.")
    return modules


def prepare_units(
    project: Project,
    goal: Goal,
    builder: Builder,
    folder: Path,
    jobs: Jobs,
    linker: Linker | None = None,
    policy: Path | None = None,
) -> PreparedProject:
    """Compile a project to bitcode: for size from before inlining, and for speed from after it.

    If its link does LTO, the bitcode is what the link takes, and is made under any policy given.
    """
    folder.mkdir(exist_ok=True)
    modules = modules_for(project, goal)
    kind, lto_notes = lto_kind(modules, linker)
    if kind:
        outcomes = compile_for_link(modules, kind, builder, folder, jobs, policy)
    else:
        prepare = functools.partial(builder.prepare, folder=folder, optimised=goal == "speed")
        outcomes = jobs.run(prepare, modules, "bitcode")
    prepared = PreparedProject.of(project, goal, outcomes, lto_notes)
    inputs = tuple(unit.bitcode for unit in prepared.units)
    return replace(
        prepared, link=LinkUnit(builder, linker, kind, inputs) if kind and linker else None
    )
