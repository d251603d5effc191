"""Vary which calls are inlined: all of a callee's, those in one caller, or a single one."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace

from llearn.policy.plan import EVERY, Plan
from llearn.policy.plugin.report import CallSite, Report
from llearn.policy.search.knobs import Proposal
from llearn.policy.search.objectives.size import Program, reachable

# In bytes: how much code inlining all calls may copy, and the largest callee to try call by call.
_MOST_COPIED, _MORE_FOR_EACH_CALL, _LARGEST_TO_SPLIT = 400, 20, 120
_MOST_CALLS_TO_SPLIT = 6


class InliningMove(NamedTuple):
    """Another rule for the calls of a callee, in one caller or in `EVERY` one."""

    callee: str
    caller: str
    rule: str

    @property
    def option(self) -> str:
        return self.rule

    def applied_to(self, plan: Plan) -> Plan:
        others = {} if self.caller == EVERY else plan.inline.get(self.callee, {})
        return replace(plan, inline=plan.inline | {self.callee: others | {self.caller: self.rule}})

    def affected(self, before: Program, after: Program) -> set[str]:
        """LLVM's own decisions may change with it, so that other callees appear or vanish."""
        hosts = reachable(self.changed_callers(before), before.inlined_into, after.inlined_into)
        callees = {
            name
            for name in before.sizes.keys() ^ after.sizes.keys()
            if not hosts.isdisjoint([*before.calls_of.get(name, ()), *after.calls_of.get(name, ())])
        }
        return hosts | callees | {self.callee}

    def features(self, report: Report) -> list[float] | None:
        return report.callee_features.get(self.callee)

    def changed_callers(self, program: Program) -> list[str]:
        """The functions in which the rule changes the decision for some call."""
        return [
            caller
            for caller, sites in program.calls_of.get(self.callee, {}).items()
            if self.caller in (EVERY, caller)
            and _rule_of(sites) != self.rule.ljust(len(sites), self.rule[-1])[: len(sites)]
        ]


class InliningKnob:
    """Proposes each move once, the likeliest to save bytes first."""

    name: ClassVar[str] = "inlining"
    is_fine_grained: ClassVar[bool] = False

    def __init__(self, *, whole_callees_only: bool = False) -> None:
        """A trained model decides all calls of a callee alike, and only learns from such moves."""
        self._whole_callees_only = whole_callees_only
        self._tried: set[InliningMove] = set()

    def propose(self, program: Program, plan: Plan, claimed: set[str]) -> Iterator[Proposal]:
        ranked = list(_whole_callee_moves(program))
        if not self._whole_callees_only:
            ranked += _single_caller_moves(program)
        for _, move in sorted(ranked, reverse=True):
            if move in self._tried or move.callee in claimed or move.caller in claimed:
                continue
            callers = move.changed_callers(program)
            hosts = reachable(callers, program.inlined_into)
            is_in_the_program = any(program.sizes[name] for name in hosts)
            if is_in_the_program and claimed.isdisjoint(hosts):
                self._tried.add(move)
                yield Proposal(move, hosts | {move.callee}, set(callers))

    def state(self) -> Any:
        return sorted(self._tried)

    def resume(self, state: Any) -> None:
        self._tried = {InliningMove(*move) for move in state}


def _whole_callee_moves(program: Program) -> Iterator[tuple[float, InliningMove]]:
    """Moves for all calls of a callee, each with its rank. They give most of the gain."""
    for callee, callers in program.calls_of.items():
        size = program.sizes[callee]
        sites = [site for in_caller in callers.values() for site in in_caller]
        inlined = sum(site.inlined for site in sites)
        kept = len(sites) - inlined
        if kept and size * (kept - 1) < _MOST_COPIED + _MORE_FOR_EACH_CALL * kept:
            yield 3 + 1 / (1 + size * kept / 100), InliningMove(callee, EVERY, "1")
        if inlined:
            rank = 2 + 1 / (1 + 1 / inlined)
            # A callee that is in the program anyway costs nothing more to call.
            yield rank + 1 if size else rank, InliningMove(callee, EVERY, "0")


def _single_caller_moves(program: Program) -> Iterator[tuple[float, InliningMove]]:
    """Moves for the calls of a small callee in one caller, and then for each call on its own."""
    for callee, callers in program.calls_of.items():
        if not 0 < program.sizes[callee] < _LARGEST_TO_SPLIT:
            continue
        rank = 1 / (1 + program.sizes[callee] / 40)
        for caller, sites in callers.items():
            current = _rule_of(sites)
            for rule in "01":
                if set(current) != {rule}:
                    yield 1 + rank, InliningMove(callee, caller, rule)
            if 1 < len(sites) <= _MOST_CALLS_TO_SPLIT:
                for place, site in enumerate(sites):
                    flipped = current[:place] + decision(not site.inlined) + current[place + 1 :]
                    yield rank, InliningMove(callee, caller, flipped)


def decision(inlined: bool) -> str:
    """The character of a rule that inlines a call, or keeps it."""
    return "1" if inlined else "0"


def _rule_of(sites: list[CallSite]) -> str:
    return "".join(decision(site.inlined) for site in sites)
