"""`llearn policy train`: learn a policy for code that it has not seen."""

from collections.abc import Sequence
from pathlib import Path

from llearn.core import Jobs, Project, Toolchain
from llearn.core.jobs import ALL_CORES
from llearn.core.store.outputs import check_outputs
from llearn.policy.compile.builder import Builder
from llearn.policy.compile.units import prepare_units
from llearn.policy.file import Goal, Policy, source_digests
from llearn.policy.learn.size import train_for_size
from llearn.policy.learn.speed import train_for_speed
from llearn.policy.learn.training import Training, TrainSummary
from llearn.policy.plugin import load_plugin
from llearn.policy.search.budget import Budget, Spending
from llearn.policy.search.checkpoint import Checkpoint, search_folder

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
    seed: int = 0,
) -> TrainSummary:
    """Write a policy. An interrupted run carries on from its last round."""
    summary = TrainSummary(Path(output), goal)
    builder = Builder(toolchain, load_plugin(toolchain))
    spending = Spending(budget or _DEFAULT_BUDGETS[goal])
    check_outputs((file for project in projects for file in project.files()), summary.policy)
    with search_folder(summary.policy) as folder:
        by_project = []
        for number, project in enumerate(projects):
            prepared = prepare_units(project, goal, builder, folder / str(number), jobs)
            by_project.append(prepared.units)
            summary.failures += prepared.failures
            summary.notes = tuple(dict.fromkeys(summary.notes + prepared.notes))
        if not (units := [unit for own in by_project for unit in own]):
            return summary
        summary.modules = len(units)
        spending.plain_seconds = _BUILD_OVER_BITCODE_SECONDS * sum(unit.seconds for unit in units)
        checkpoint = Checkpoint(folder, (goal, seed, [unit.fingerprint for unit in units]))
        with jobs.in_rounds() as workers:
            training = Training(
                builder, workers, spending, checkpoint, seed, jobs.progress, summary
            )
            plan = (
                train_for_size(by_project, training)
                if goal == "size"
                else train_for_speed(units, training)
            )
        provenance = {
            "examples": summary.examples,
            "sources": source_digests(unit.module for unit in units),
            "trained_on": [project.name for project in projects],
        }
        Policy(goal, toolchain.version, [plan], provenance).save(summary.policy)
    return summary
