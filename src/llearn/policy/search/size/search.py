"""Search for inlining decisions and allocation recipes that make a program smaller.

Each round compiles many moves at once, which reach different functions, and keeps those whose
functions shrank. Moves are not quite independent, so now and then the kept ones are compiled on
their own, and the smallest such build is the result.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from llearn.core import Jobs
from llearn.core.llvm.compiler import Action
from llearn.policy.compile.objects import Elf
from llearn.policy.compile.units import Builder, Report, Unit
from llearn.policy.file import Plan, Rules
from llearn.policy.search.budget import Spending
from llearn.policy.search.size.moves import (
    ALL,
    SWITCHES,
    Decisions,
    Flip,
    Reallocation,
    changed_callers,
    flips,
    names_in,
    reach,
    reallocation,
    worth_allocating,
)
from llearn.policy.search.size.program import Program, View, closure

_SECTIONS = Action("policy", ("-ffunction-sections", "-fdata-sections", "-funique-section-names"))
_ROUNDS_BETWEEN_CHECKS = 12
_MOST_REALLOCATIONS = 60

Move = Flip | Reallocation


@dataclass(frozen=True)
class Outcome:
    """What a move did, with what the plugin knew when it was made."""

    move: Move
    change: int
    facts: list[list[float]]
    """From each module that has the function."""


def compile_view(builder: Builder, task: tuple[Unit, Plan]) -> tuple[View | None, Report, float]:
    """Compile a unit under a plan. There is no view if that fails."""
    build = builder.rebuild(*task, _SECTIONS)
    view = View(Elf(build.output).atoms(), dict(build.report.sites)) if build.output else None
    return view, build.report, build.seconds


class SizeSearch:
    """The state of a search."""

    def __init__(
        self,
        units: Sequence[Unit],
        builder: Builder,
        jobs: Jobs,
        spending: Spending,
        seed: int,
        *,
        teaches: bool = False,
    ) -> None:
        """One that `teaches` makes only the moves that a model could, and notes their facts."""
        self._teaches = teaches
        self._units, self._builder, self._jobs = units, builder, jobs
        self._spending, self._seed = spending, seed
        self._names: list[set[str]] = [set() for _ in units]
        self._tried: set[Flip] = set()
        self._tries: Counter[str] = Counter()
        self._unchecked: set[int] = set()
        self._rounds = 0
        self.decisions = self.best = Decisions()
        self.reports: dict[int, Report] = {}
        self.program = Program([View({}, {})] * len(units))
        self.program = self._compile(range(len(units)), self.decisions)
        self.first_program = self.best_program = self.program

    def follow(self, linked: Elf) -> None:
        """Count only what this link of the default build would keep."""
        self.program = self.program.as_linked(linked)
        self.first_program = self.best_program = self.program

    def consult(self, trained: Plan) -> None:
        """Start from what a trained policy would do."""
        tasks = [(unit, trained) for unit in self._units]
        found = self._jobs.run(functools.partial(compile_view, self._builder), tasks)
        self._spending.add([seconds for *_, seconds in found])
        rules: Rules = {}
        for _, report, _ in found:
            sites = (site for own in report.sites.values() for site in own)
            rules |= {s.callee: {ALL: "01"[s.inlined]} for s in sites if s.inlined != s.default}
        recipes = {
            name: recipe for _, report, _ in found for name, recipe in report.recipes.items()
        }
        self.start_from(Decisions(rules, recipes))

    def start_from(self, decisions: Decisions) -> None:
        """Take these decisions, if they are better than those so far."""
        earlier = self.decisions, self.program
        self.decisions, self._unchecked = decisions, set(range(len(self._units)))
        self.check()
        if self.best is not decisions:
            self.decisions, self.program = earlier

    def step(self) -> list[Outcome]:
        """Run one round. It gives nothing once there is nothing left to try."""
        moves, modules = self._choose()
        if not moves:
            return []
        before = self.program
        after = self._compile(modules, self.decisions.after(moves))
        reaches = self._reaches(moves, before, after)
        shared = Counter(name for names in reaches.values() for name in names)
        outcomes, kept, undone = [], [], set[str]()
        for number, move in enumerate(moves):
            names = reaches[number]
            change = sum(after.sizes[name] - before.sizes[name] for name in names)
            if isinstance(move, Reallocation) and shared[move.function] > 1:
                continue
            outcomes.append(Outcome(move, change, self._facts(move, modules)))
            kept += [move] * (change < 0)
            undone |= set() if change < 0 else names
        self.decisions = self.decisions.after(kept)
        views = [
            new.keeping(old, undone) if new is not old else old
            for new, old in zip(after.views, before.views, strict=True)
        ]
        self.program = Program(views, before.roots)
        self._unchecked.update(modules)
        self._rounds += 1
        if self._rounds % _ROUNDS_BETWEEN_CHECKS == 0:
            self.check()
        return outcomes

    def check(self) -> None:
        """Compile the decisions as they stand."""
        self.program = self._compile(sorted(self._unchecked), self.decisions)
        self._unchecked.clear()
        if self.program.sizes.total() < self.best_program.sizes.total():
            self.best, self.best_program = self.decisions, self.program

    def saving(self) -> float:
        """The share of bytes that the decisions so far are thought to save."""
        return 1 - self.program.sizes.total() / (self.first_program.sizes.total() or 1)

    def plans(self) -> list[Plan]:
        """The best decisions, for each unit."""
        return [self.best.plan_for(names) for names in self._names]

    def state(self) -> dict[str, Any]:
        """What it takes to carry on, as JSON."""
        return {
            "decisions": vars(self.decisions),
            "tried": sorted(self._tried),
            "tries": self._tries,
        }

    def resume(self, state: dict[str, Any]) -> None:
        """Carry on from a `state`."""
        self._tried, self._tries = {Flip(*f) for f in state["tried"]}, Counter(state["tries"])
        self.start_from(Decisions(**state["decisions"]))

    def _choose(self) -> tuple[list[Move], list[int]]:
        """Moves that reach different functions, and the modules that have those."""
        program, taken = self.program, set[str]()
        moves: list[Move] = []
        fresh = ((promise, flip) for promise, flip in flips(program) if flip not in self._tried)
        fresh = (pair for pair in fresh if pair[1].caller == ALL or not self._teaches)
        # The first switch gains most, and changes what inlining is worth. So it goes first.
        for _, flip in sorted(fresh, reverse=True) if self._tries else ():
            if flip.callee in taken or flip.caller in taken:
                continue
            if (names := reach(flip, program)) and taken.isdisjoint(names):
                moves.append(flip)
                taken |= names
                self._tried.add(flip)
        changed = {
            name
            for flip in moves
            if isinstance(flip, Flip)
            for name in changed_callers(flip, program)
        }
        most = len(SWITCHES) if self._teaches else _MOST_REALLOCATIONS
        for name in worth_allocating(program):
            if name not in taken and self._tries[name] < most:
                current = self.decisions.recipes.get(name, {})
                moves.append(reallocation(name, current, self._tries, self._seed))
                self._tries[name] += 1
                changed.add(name)
        return moves, [m for m, names in enumerate(self._names) if not changed.isdisjoint(names)]

    def _reaches(self, moves: list[Move], before: Program, after: Program) -> dict[int, set[str]]:
        """What each move turned out to reach: LLVM's own decisions may have changed with it."""
        came_or_went = before.sizes.keys() ^ after.sizes.keys()
        reaches = {}
        for number, move in enumerate(moves):
            if isinstance(move, Reallocation):
                reaches[number] = {move.function}
                continue
            names = closure(changed_callers(move, before), before.hosts, after.hosts)
            callees = (
                n
                for n in came_or_went
                if not names.isdisjoint([*before.calls.get(n, ()), *after.calls.get(n, ())])
            )
            reaches[number] = names | {move.callee, *callees}
        return reaches

    def _facts(self, move: Move, modules: list[int]) -> list[list[float]]:
        tables = (
            self.reports[m].callee_facts
            if isinstance(move, Flip)
            else self.reports[m].function_facts
            for m in modules
            if self._teaches
        )
        return [table[move[0]] for table in tables if move[0] in table]

    def _compile(self, modules: Iterable[int], decisions: Decisions) -> Program:
        views = list(self.program.views)
        # The largest go first, so that the workers finish together.
        order = sorted(modules, key=lambda module: -len(self._names[module]))
        extra = {"describe": 1} if self._teaches else {}
        tasks = [(self._units[m], decisions.plan_for(self._names[m]) | extra) for m in order]
        found = self._jobs.run(functools.partial(compile_view, self._builder), tasks)
        for module, (view, report, _) in zip(order, found, strict=True):
            views[module], self.reports[module] = view or views[module], report
            self._names[module] |= names_in(views[module])
        self._spending.add([seconds for *_, seconds in found])
        return Program(views, self.program.roots)
