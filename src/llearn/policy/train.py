"""`llearn policy train`: learn a policy for code that it has not seen."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llearn.core import Jobs, Project, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.store.outputs import check_outputs
from llearn.policy.compile.builder import Builder
from llearn.policy.compile.recorded_links import choose_link
from llearn.policy.compile.units import PreparedProject, prepare_units
from llearn.policy.file import Goal, Policy, source_digests
from llearn.policy.learn.size import train_for_size
from llearn.policy.learn.speed import train_for_speed
from llearn.policy.learn.training import Training, TrainSummary
from llearn.policy.plugin import load_plugin
from llearn.policy.search.budget import Budget, Spending
from llearn.policy.search.checkpoint import Checkpoint, search_folder
from llearn.policy.search.subject import Subject

_DEFAULT_BUDGETS = frozendict(size=Budget(minutes=30), speed=Budget(minutes=10))
# Training makes no plain build, so a budget in builds takes one to cost this much bitcode.
_BUILD_OVER_BITCODE_SECONDS = 1.5


def train_policy(
    projects: Sequence[Project],
    goal: Goal,
    output: str | Path,
    toolchain: Toolchain,
    jobs: Jobs = ALL_CORES,
    *,
    budget: Budget | None = None,
    links: Sequence[str | None] = (),
    seed: int = 0,
) -> TrainSummary:
    """Write a policy. An interrupted run carries on from its last round.

    For size, a project that is built with LTO is trained on through its link: the command at its
    place in `links`, or else the one that `llearn-cc` recorded.
    """
    if any(links) and goal != "size":
        raise UserError("--link is for size.", "Drop it, or change --goal.")
    summary = TrainSummary(Path(output), goal)
    builder = Builder(toolchain, load_plugin(toolchain))
    spending = Spending(budget or _DEFAULT_BUDGETS[goal])
    check_outputs((file for project in projects for file in project.files()), summary.policy)
    with search_folder(summary.policy) as folder:
        by_project = []
        for number, (project, link) in enumerate(itertools.zip_longest(projects, links)):
            linked, linker = project, None
            if goal == "size" and (link or any(module.lto for module in project.llvm_modules())):
                linked, linker = choose_link(project, link, None, toolchain)
            prepared = prepare_units(linked, goal, builder, folder / str(number), jobs, linker)
            if prepared.units and not (prepared.link and prepared.failures):
                by_project.append(prepared)
            summary.failures += prepared.failures
            summary.notes = tuple(dict.fromkeys(summary.notes + prepared.notes))
        if not (units := [unit for own in by_project for unit in own.units]):
            return summary
        summary.modules = len(units)
        spending.plain_seconds = _BUILD_OVER_BITCODE_SECONDS * sum(unit.seconds for unit in units)
        checkpoint = Checkpoint(folder, (goal, seed, [unit.fingerprint for unit in units]))
        with jobs.in_rounds() as workers:
            training = Training(
                builder, workers, spending, checkpoint, seed, jobs.progress, summary
            )
            if goal == "size":
                plans = train_for_size([_subject(own, builder) for own in by_project], training)
            else:
                plans = [train_for_speed(units, training)]
        provenance = {
            "examples": summary.examples,
            "sources": source_digests(unit.module for unit in units),
            "trained_on": list(dict.fromkeys(project.name for project in projects)),
        }
        Policy(goal, toolchain.version, plans, provenance).save(summary.policy)
    return summary


def _subject(prepared: PreparedProject, builder: Builder) -> Subject:
    if prepared.link:
        return Subject.of_link(prepared.link, prepared.units)
    # The policy is for programs that will be linked, though these modules are not.
    return replace(Subject.of_modules(builder, prepared.units, b""), is_linked=True)
