"""Train a policy for code that it has not seen."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from llearn.core import Failure, Jobs, Project, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.store.outputs import check_outputs
from llearn.policy.compile.units import Builder, Unit, prepare_units
from llearn.policy.evaluate.comparison import curve_plot
from llearn.policy.file import Goal, Plan, Policy, source_digests
from llearn.policy.observe.logs import Function
from llearn.policy.plugin import Advisor, load_plugin
from llearn.policy.search.budget import Budget, Spending, Workspace, workspace_for
from llearn.policy.search.size.learning import Examples, examples_in, learn
from llearn.policy.search.size.search import SizeSearch
from llearn.policy.search.speed.cloning import clone_eviction, clone_priority
from llearn.policy.search.speed.evolution import Evolution
from llearn.policy.search.speed.trials import Subject, subjects_of

_DEFAULT_MINUTES = {"size": 30, "speed": 10}
_MOST_SIZE_ROUNDS = 9
_MOST_GENERATIONS = 200
_MOST_TRACED = 60


@dataclass
class TrainSummary:
    """What a policy was trained on."""

    policy: Path
    goal: Goal
    modules: int = 0
    examples: int = 0
    """For size, moves that were tried. For speed, functions that spill."""
    agreement: dict[str, float] = field(default_factory=dict)
    """How often each clone decides as LLVM does, before it is improved."""
    curve: list[float] = field(default_factory=list)
    """The saving after each round: of the search for size, and of the policy for speed."""
    failures: list[Failure] = field(default_factory=list)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Training:
    builder: Builder
    workspace: Workspace
    jobs: Jobs
    rounds: Jobs
    spending: Spending
    seed: int
    key: object
    summary: TrainSummary

    def report(self) -> None:
        self.jobs.progress("train", min(round(100 * self.spending.share), 99), 100)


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
    spending = Spending((budget or Budget()).or_else(Budget(minutes=_DEFAULT_MINUTES[goal])))
    check_outputs((file for project in projects for file in project.files()), summary.policy)
    with workspace_for(summary.policy) as workspace:
        groups = []
        for number, project in enumerate(projects):
            prepared = prepare_units(project, goal, builder, workspace.folder / str(number), jobs)
            groups.append(prepared.units)
            summary.failures += prepared.failures
            summary.notes = tuple(dict.fromkeys(summary.notes + prepared.notes))
        units = [unit for group in groups for unit in group]
        summary.modules, spending.plain_seconds = len(units), 1.5 * sum(u.seconds for u in units)
        if not units:
            return summary
        key = (goal, seed, [unit.fingerprint for unit in units])
        with jobs.in_rounds() as rounds:
            training = _Training(builder, workspace, jobs, rounds, spending, seed, key, summary)
            plan = _for_size(groups, training) if goal == "size" else _for_speed(units, training)
        provenance: dict[str, Any] = {
            "trained_on": [project.name for project in projects],
            "examples": summary.examples,
        }
        provenance["sources"] = source_digests(unit.module for unit in units)
        Policy(goal, toolchain.version, [plan], provenance).save(summary.policy)
    return summary


def write_training(summary: TrainSummary, path: Path) -> None:
    """Write an HTML page with the learning curve."""
    from llearn.core.report import write_page

    plot = curve_plot(summary.curve, "round" if summary.goal == "size" else "generation")
    write_page(path, "llearn.policy", "training.html", summary=summary, plot=plot)


def _for_size(groups: list[list[Unit]], t: _Training) -> Plan:
    """Search each project on its own, since they share no functions, whatever their names."""
    done: list[Examples] = (t.workspace.recall(t.key) or {}).get("examples", [])
    for number, units in list(enumerate(groups))[len(done) :]:
        search = SizeSearch(units, t.builder, t.rounds, t.spending, t.seed, teaches=True)
        outcomes = []
        for _ in range(_MOST_SIZE_ROUNDS):
            outcomes += (found := search.step())
            t.summary.curve.append(search.saving())
            t.jobs.progress("train", number, len(groups))
            if not found or t.spending.share > (number + 1) / len(groups):
                break
        done.append(examples_in(outcomes))
        t.workspace.remember(t.key, {"examples": done})
    examples = {option: [row for part in done for row in part[option]] for option in done[0]}
    t.summary.examples = sum(map(len, examples.values()))
    plan = learn(examples, t.seed)
    if not any(plan.values()):
        raise UserError(
            "This code has too few functions to learn from.", "Give more, or use `tune`."
        )
    return plan


def _for_speed(units: list[Unit], t: _Training) -> Plan:
    plain = t.rounds.run(functools.partial(t.builder.rebuild, plan={}), units)
    subjects = [subject for subject in subjects_of(units, plain, focused=False) if subject.defaults]
    t.summary.examples = sum(len(subject.defaults) for subject in subjects)
    if not subjects:
        raise UserError(
            "No function in this code spills, so there is nothing to learn.", "Give more code."
        )
    state = t.workspace.recall(t.key) or _cloned(subjects, t)
    evolution, t.summary.agreement = Evolution.from_state(state["evolution"]), state["agreement"]
    t.spending.resume(state["spent"])
    while t.spending.share < 1 and len(evolution.curve) < _MOST_GENERATIONS:
        evolution.step(subjects, t.builder, t.rounds, t.spending, t.seed)
        t.workspace.remember(
            t.key, state | {"evolution": evolution.state(), "spent": t.spending.totals()}
        )
        t.report()
    t.summary.curve = [-float(np.expm1(change)) for change in evolution.curve]
    return {"allocate": {"*": evolution.recipe()}}


def _cloned(subjects: list[Subject], t: _Training) -> dict[str, Any]:
    chance = np.random.default_rng(t.seed)
    units = [subjects[n].unit for n in chance.permutation(len(subjects))[:_MOST_TRACED]]

    def traced(advisor: Advisor) -> list[Function]:
        logs = t.rounds.run(functools.partial(_trace, t.builder, advisor), units)
        return [function for log in logs for function in log]

    priority = clone_priority(traced("priority"), chance)
    eviction = clone_eviction(traced("eviction"), chance)
    t.spending.add([])
    return {
        "evolution": Evolution.from_clones(priority, eviction).state(),
        "agreement": {"priority": priority.agreement, "eviction": eviction.agreement},
        "spent": t.spending.totals(),
    }


def _trace(builder: Builder, advisor: Advisor, unit: Unit) -> list[Function]:
    build = builder.rebuild(unit, {}, log=advisor)
    return build.log.functions if build.log else []
