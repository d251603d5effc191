"""A search that tries a batch of moves in each compile.

Each round takes moves from the knobs that affect different functions, compiles them all at once,
and keeps those whose functions shrank. Moves are not quite independent, so now and then the kept
ones are compiled without the others, and the smallest such build is the result.
"""

import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from llearn.core import Jobs
from llearn.policy.choices import OUTLINE_BY_BYTES
from llearn.policy.compile.objects import Elf
from llearn.policy.plan import EVERY, Experiment, Plan
from llearn.policy.plugin.report import Report
from llearn.policy.search.budget import Spending
from llearn.policy.search.knobs import Knob, Move, Proposal
from llearn.policy.search.objectives.size import ModuleCode, Program
from llearn.policy.search.subject import SizedBuild, Subject
from llearn.policy.search.trials import RecipeTrials

_ROUNDS_BETWEEN_CHECKS = 8


@dataclass(frozen=True)
class MoveResult:
    """What a move did to the program's size."""

    move: Move
    change: int
    features: list[list[float]]
    """If the search reports features, those of the move in each module that has its function."""


class BatchSearch:
    """The state of a search. It has one plan for the whole program, and a part for each unit."""

    def __init__(
        self,
        subject: Subject,
        knobs: Sequence[Knob],
        jobs: Jobs,
        spending: Spending,
        *,
        reports_features: bool = False,
    ) -> None:
        self._subject, self._knobs, self._reports_features = subject, knobs, reports_features
        self._jobs, self._spending = jobs, spending
        self._all = range(len(subject.units))
        self._names: list[set[str]] = [set() for _ in self._all]
        self._reports: dict[int, Report] = {}
        self._unchecked: set[int] = set()
        self._rounds, self._has_failed = 0, False
        self._plan = self.best_plan = subject.start
        self._program = Program([ModuleCode({}, {})] * len(self._all))
        self._program = self._compile(self._all, self._plan)
        if subject.plain_program:
            self._program = self._program.as_linked(Elf(subject.plain_program))
        self.first_program = self.best_program = self._program
        self.plain_bytes = subject.plain_bytes or self._program.sizes.total() or 1

    def build_all(self, plan: Plan, keep_in: Path | None = None) -> list[SizedBuild]:
        """Build every unit under its part of a plan, without changing the search's state."""
        return self._build(self._all, plan, keep_in)

    def size_under(self, plan: Plan) -> int | None:
        """The program's bytes under a plan, or None if it does not build."""
        size = self._compile(self._all, plan).sizes.total()
        return None if self._has_failed else size

    def start_from(self, plan: Plan) -> Program:
        """Build under a plan and give the program. The search carries on from it if it is best."""
        if plan == self.best_plan:
            return self.best_program
        earlier = self._plan, self._program
        self._plan, self._unchecked = plan, set(self._all)
        self.check()
        program = self._program
        if self.best_plan is not plan:
            self._plan, self._program = earlier
        return program

    def recipe_trials(self, folder: Path, *, estimates_outlining: bool = False) -> RecipeTrials:
        """Optimise under the best plan, and write into it the recipes that its models choose."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        builds = self.build_all(self.best_plan, folder)
        reports = [build.report for build in builds]
        predicted = {n: r for report in reports for n, r in report.predicted_recipes.items()}
        recipes = predicted | self.best_plan.allocate
        self.best_plan = replace(self.best_plan, allocate=recipes, choose_recipe=[], add_choices=[])
        self._plan, self._program = self.best_plan, self.best_program
        subject, folded = self._subject, builds[0].folded
        if subject.plain_program:
            folded = Elf(subject.plain_program).folded_functions()
        return RecipeTrials(
            [bitcode for report in reports for bitcode in report.bitcode],
            self.best_program,
            folded,
            subject.builder,
            self._jobs,
            self._spending,
            subject.limits,
            is_linked=subject.is_linked,
            experiment=Experiment(
                options=tuple(set(self.best_plan.options) & {OUTLINE_BY_BYTES}),
                only_listed=True,
                report_outlinable=estimates_outlining,
            ),
        )

    def step(self) -> list[MoveResult]:
        """Run one round. It gives nothing once there is nothing left to try."""
        proposals = self._proposals()
        recompiled = {name for _, proposal in proposals for name in proposal.recompiled}
        modules = [n for n, names in enumerate(self._names) if not recompiled.isdisjoint(names)]
        if not proposals:
            return []
        before = self._program
        after = self._compile(modules, _with_moves(self._plan, (p.move for _, p in proposals)))
        affected = [proposal.move.affected(before, after) for _, proposal in proposals]
        moves_on = Counter(name for names in affected for name in names)
        results, reverted = [], set[str]()
        for (knob, proposal), names in zip(proposals, affected, strict=True):
            if knob.is_fine_grained and any(moves_on[name] > 1 for name in names):
                continue
            change = sum(after.sizes[name] - before.sizes[name] for name in names)
            results.append(
                MoveResult(proposal.move, change, self._features(proposal.move, modules))
            )
            if change >= 0:
                reverted |= names
        self._plan = _with_moves(self._plan, (r.move for r in results if r.change < 0))
        pairs = zip(after.modules, before.modules, strict=True)
        estimate = [old if new is old else new.reverting(reverted, old) for new, old in pairs]
        self._program = Program(estimate, before.roots)
        self._unchecked.update(modules)
        self._rounds += 1
        if self._rounds % _ROUNDS_BETWEEN_CHECKS == 0:
            self.check()
        return results

    def check(self) -> None:
        """Compile the plan as it stands, in place of the estimate that the rounds have made."""
        self._program = self._compile(sorted(self._unchecked), self._plan)
        self._unchecked.clear()
        if self._program.sizes.total() < self.best_program.sizes.total() and not self._has_failed:
            self.best_plan, self.best_program = self._plan, self._program

    def saving(self) -> float:
        """The share of bytes that the plan so far is estimated to save."""
        return 1 - self._program.sizes.total() / self.plain_bytes

    def best_plans(self) -> list[Plan]:
        """Each unit's part of the best plan that has been checked."""
        return [_part_for(self.best_plan, names) for names in self._names]

    def state(self) -> dict[str, Any]:
        """What it takes to carry on after an interruption, as JSON."""
        knobs = {knob.name: knob.state() for knob in self._knobs}
        return {"plan": msgspec.to_builtins(self._plan), "knobs": knobs}

    def resume(self, state: dict[str, Any]) -> None:
        """Carry on from a `state`."""
        for knob in self._knobs:
            knob.resume(state["knobs"][knob.name])
        self.start_from(msgspec.convert(state["plan"], Plan))

    def _proposals(self) -> list[tuple[Knob, Proposal]]:
        proposals, claimed = [], set[str]()
        for knob in self._knobs:
            for proposal in knob.propose(self._program, self._plan, claimed):
                proposals.append((knob, proposal))
                claimed |= proposal.claimed
        return proposals

    def _features(self, move: Move, modules: list[int]) -> list[list[float]]:
        in_each = (move.features(self._reports[module]) for module in modules)
        return [features for features in in_each if features] if self._reports_features else []

    def _compile(self, modules: Iterable[int], plan: Plan) -> Program:
        """The current program, with some modules compiled under a plan. One that fails stays."""
        # The largest go first, so that the workers finish together.
        order = sorted(modules, key=lambda module: -len(self._names[module]))
        builds = self._build(order, plan, None)
        self._has_failed = not all(build.code for build in builds)
        code = list(self._program.modules)
        for module, build in zip(order, builds, strict=True):
            code[module], self._reports[module] = build.code or code[module], build.report
            self._names[module] |= code[module].names()
        return Program(code, self._program.roots)

    def _build(self, modules: Sequence[int], plan: Plan, keep_in: Path | None) -> list[SizedBuild]:
        tasks = []
        for module in modules:
            part = msgspec.structs.asdict(_part_for(plan, self._names[module]))
            experiment = Experiment(**part, report_features=self._reports_features)
            tasks.append((module, experiment, keep_in))
        builds = self._jobs.run(self._subject.build, tasks)
        self._spending.add([build.seconds for build in builds])
        return builds


def _with_moves(plan: Plan, moves: Iterable[Move]) -> Plan:
    for move in moves:
        plan = move.applied_to(plan)
    return plan


def _part_for(plan: Plan, functions: set[str]) -> Plan:
    """The part of a program's plan that concerns a module with these functions."""
    callers = functions | {EVERY}
    inline = {
        callee: {caller: rule for caller, rule in plan.inline[callee].items() if caller in callers}
        for callee in plan.inline.keys() & functions
    }
    allocate = {name: plan.allocate[name] for name in plan.allocate.keys() & functions}
    omit = {name: plan.omit[name] for name in plan.omit.keys() & functions}
    return replace(plan, inline=inline, allocate=allocate, omit=omit)
