"""Search for the best decisions for one project."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from llearn.core import Failure, Jobs, Module, Project, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.llvm.compiler import Action
from llearn.core.store.outputs import check_outputs
from llearn.policy.compile.link import Linker, LinkError
from llearn.policy.compile.objects import Elf
from llearn.policy.compile.units import Build, Builder, Unit, prepare_units
from llearn.policy.evaluate.comparison import Comparison, ModuleChange, Pair
from llearn.policy.file import Goal, Plan, Policy, Recipe, source_digests
from llearn.policy.plugin import load_plugin
from llearn.policy.search.budget import Budget, Spending, Workspace, workspace_for
from llearn.policy.search.size.search import SizeSearch
from llearn.policy.search.speed.search import FINALISTS, Climb, SpeedSearch
from llearn.policy.search.speed.trials import subjects_of

_DEFAULT_BUILDS = {"size": 25, "speed": 7}
# The size search ends once so many rounds have saved less than this share.
_PATIENCE, _LEAST_PROGRESS = 12, 0.0003


class Objective(Protocol):
    """A cost for each function of an object, by which to judge in place of LLVM's score."""

    @property
    def action(self) -> Action:
        """What the object has to be compiled with."""

    def __call__(self, content: bytes, module: Module) -> dict[str, float]: ...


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


@dataclass(frozen=True)
class _Tuning:
    units: list[Unit]
    builder: Builder
    workspace: Workspace
    jobs: Jobs
    spending: Spending
    seed: int
    key: object
    summary: TuneSummary
    progress: Callable[[str, int, int], None]

    def build_all(self, work: Callable[[Unit, Plan], Build], plans: Sequence[Plan]) -> list[Build]:
        builds = self.jobs.run(
            functools.partial(_spread, work), list(zip(self.units, plans, strict=True))
        )
        self.spending.add([build.seconds for build in builds])
        return builds

    def end_round(self, saving: float, state: dict[str, object]) -> None:
        self.summary.curve.append(saving)
        state |= {"spent": self.spending.totals(), "curve": self.summary.curve}
        self.workspace.remember(self.key, state)
        self.progress(f"tune: {saving:.2%} saved", min(round(100 * self.spending.share), 99), 100)

    def resume(self, search: SizeSearch | SpeedSearch) -> bool:
        if state := self.workspace.recall(self.key):
            search.resume(state)
            self.spending.resume(state["spent"])
            self.summary.curve = state["curve"]
            self.summary.notes += (f"Carried on after round {len(state['curve'])}.",)
        return bool(state)

    def policy(self, goal: Goal, plans: Sequence[Plan]) -> Policy:
        """Every module gets a plan, so that none takes that of another file of its name."""
        named = [
            unit.identity | {k: v for k, v in plan.items() if v}
            for unit, plan in zip(self.units, plans, strict=True)
        ]
        return Policy(
            goal,
            self.builder.toolchain.version,
            named,
            {
                "tuned_on": self.summary.comparison.project,
                "sources": source_digests(unit.module for unit in self.units),
            },
        )


def tune_policy(
    project: Project,
    goal: Goal,
    output: str | Path,
    toolchain: Toolchain,
    jobs: Jobs = ALL_CORES,
    *,
    budget: Budget | None = None,
    link: str | None = None,
    objective: Objective | None = None,
    seed: int = 0,
) -> TuneSummary:
    """Write a policy that keeps LLVM's decisions but where others are better.

    An interrupted search carries on from its last round.
    """
    if (link and goal != "size") or (objective and goal != "speed"):
        raise UserError(
            "--link is for size, and --objective for speed.", "Drop one, or change --goal."
        )
    linker = Linker(link) if link else None
    summary = TuneSummary(Path(output), Comparison(project.name, goal))
    builder = Builder(toolchain, load_plugin(toolchain))
    spending = Spending((budget or Budget()).or_else(Budget(builds=_DEFAULT_BUILDS[goal])))
    check_outputs(project.files(), summary.policy)
    with workspace_for(summary.policy) as workspace:
        prepared = prepare_units(project, goal, builder, workspace.folder, jobs)
        summary.failures, summary.notes = prepared.failures, prepared.notes
        # Without most of its files, a link is of another program, if it works at all.
        if not prepared.units or (linker and len(prepared.failures) > len(prepared.units)):
            return summary
        spending.add([unit.seconds for unit in prepared.units])
        key = (goal, link, objective is None, seed, [unit.fingerprint for unit in prepared.units])
        with jobs.in_rounds() as rounds:
            tuning = _Tuning(
                prepared.units,
                builder,
                workspace,
                rounds,
                spending,
                seed,
                key,
                summary,
                jobs.progress,
            )
            try:
                policy = (
                    _for_size(tuning, linker) if goal == "size" else _for_speed(tuning, objective)
                )
            except LinkError as error:
                if not summary.failures:
                    raise
                summary.notes += (f"Some files did not compile. {error.cause}",)
                return summary
        policy.save(summary.policy)
    summary.builds, summary.compiles = spending.builds, spending.compiles
    tolerated = 0 if linker else len(prepared.units)
    summary.is_complete = len(summary.failures) <= tolerated
    return summary


def _spread(work: Callable[[Unit, Plan], Build], task: tuple[Unit, Plan]) -> Build:
    return work(*task)


def _from_source(builder: Builder, policy: Plan | Path, unit: Unit, _: Plan) -> Build:
    build = builder.build(unit.module, policy)
    if failure := build.compiled.failure:
        raise UserError(f"{failure.path} does not compile: {failure.headline}.", "Leave it out.")
    return build


def _for_size(t: _Tuning, linker: Linker | None) -> Policy:
    nothing: list[Plan] = [{}] * len(t.units)

    def linked(builds: list[Build]) -> bytes:
        objects = [build.output for build in builds]
        return linker.link(objects, t.workspace.folder / ".link").read_bytes() if linker else b""

    plain = t.build_all(functools.partial(_from_source, t.builder, {}), nothing)
    # The plugin knows a module when its optimiser starts, which it did not for the bitcode.
    t.units[:] = [
        replace(u, identity=b.report.identity) for u, b in zip(t.units, plain, strict=True)
    ]
    t.spending.plain_seconds = sum(build.seconds for build in plain)
    plain_program = linked(plain)
    search = SizeSearch(t.units, t.builder, t.jobs, t.spending, t.seed)
    if linker:
        search.follow(Elf(plain_program))
    first = search.first_program
    if not t.resume(search):
        search.consult(Policy.load("size").plans[0])
    curve = t.summary.curve
    spare = 2 * t.spending.share_of(plain)  # For the last check, and the last build.
    while t.spending.share + spare < 1 and search.step():
        t.end_round(search.saving(), search.state())
        if len(curve) > _PATIENCE and curve[-1] - curve[-1 - _PATIENCE] < _LEAST_PROGRESS:
            break
    search.check()
    plans, draft = search.plans(), t.workspace.folder / ".policy"
    t.policy("size", plans).save(draft)
    tuned = t.build_all(functools.partial(_from_source, t.builder, draft), nothing)
    views = list(search.best_program.views)

    def undo(number: int) -> None:
        plans[number], tuned[number], views[number] = {}, plain[number], first.views[number]

    for number in range(len(plans)):
        if first.stands_alone(number) and _total([tuned[number]]) >= _total([plain[number]]):
            undo(number)
    program, comparison = linked(tuned), t.summary.comparison
    if (
        Elf(program).size() >= Elf(plain_program).size()
        if linker
        else _total(tuned) > _total(plain)
    ):
        program = plain_program
        for number in range(len(plans)):
            undo(number)
    for unit, before, after in zip(t.units, plain, tuned, strict=True):
        comparison.add(unit.module.name, before, after)
    comparison.linked = (
        ModuleChange.of("linked program", plain_program, program) if linker else None
    )
    both = {u.module.name: pair for u, *pair in zip(t.units, first.views, views, strict=True)}
    comparison.functions = [
        replace(f, allocated=Pair(*(view.size_of(f.name) for view in both[f.module])))
        for f in comparison.functions
    ]
    return t.policy("size", plans)


def _total(builds: list[Build]) -> int:
    return sum(Elf(build.output).size().allocated for build in builds)


def _for_speed(t: _Tuning, objective: Objective | None) -> Policy:
    plain = t.build_all(t.builder.rebuild, [{}] * len(t.units))
    # Going by way of bitcode starts clang twice.
    t.spending.plain_seconds = 0.85 * sum(
        u.seconds + b.seconds for u, b in zip(t.units, plain, strict=True)
    )
    trained = Policy.load("speed").plans[0]["allocate"]["*"]
    search = SpeedSearch(
        subjects_of(t.units, plain), t.builder, t.jobs, t.spending, trained, t.seed
    )
    t.resume(search)
    while search.step(t.spending.share_of(plain) * (2 + FINALISTS if objective else 1)):
        t.end_round(search.saving(), search.state())
    if objective:
        chosen = _judged(t, search.climbs, objective)
    else:
        chosen = [
            {f: c.ranking[0][1] for f, c in own.items() if c.ranking[0][1]} for own in search.climbs
        ]
    tuned = t.build_all(t.builder.rebuild, [{"allocate": own} for own in chosen])
    for unit, own, before, after in zip(t.units, chosen, plain, tuned, strict=True):
        if not (before.output and after.output):
            own.clear()
            t.summary.failures += filter(None, [before.compiled.failure])
        if before.output:
            t.summary.comparison.add(unit.module.name, before, after if after.output else before)
    return t.policy("speed", [{"allocate": own} for own in chosen])


def _judged(
    t: _Tuning, climbs: list[dict[str, Climb]], objective: Objective
) -> list[dict[str, Recipe]]:
    """Compile each function's best recipes to the end, and take the objective's favourite."""
    best: list[dict[str, tuple[float, Recipe]]] = [{} for _ in climbs]
    for place in range(-1, FINALISTS):
        recipes = [
            {
                f: c.ranking[place][1] if place >= 0 else {}
                for f, c in own.items()
                if place < len(c.ranking)
            }
            for own in climbs
        ]
        work = functools.partial(t.builder.rebuild, action=objective.action)
        builds = t.build_all(work, [{"allocate": own} for own in recipes])
        for unit, own, build, so_far in zip(t.units, recipes, builds, best, strict=True):
            costs = objective(build.output, unit.module) if own and build.output else {}
            for name in own.keys() & costs.keys():
                if place < 0 or costs[name] < so_far.get(name, (0,))[0]:
                    so_far[name] = costs[name], own[name]
    return [{name: recipe for name, (_, recipe) in own.items() if recipe} for own in best]
