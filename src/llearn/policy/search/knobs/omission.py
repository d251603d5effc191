"""Vary which of the optimiser's passes a function does without."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace

from llearn.policy.choices import OMISSIONS
from llearn.policy.plan import Plan
from llearn.policy.plugin.report import Report
from llearn.policy.search.knobs import Proposal
from llearn.policy.search.objectives.size import Program

_SMALLEST_FUNCTION_BYTES = 64


class OmissionMove(NamedTuple):
    """One more pass to leave out of a function."""

    function: str
    option: str
    """The pass."""

    def applied_to(self, plan: Plan) -> Plan:
        passes = (*plan.omit.get(self.function, ()), self.option)
        return replace(plan, omit=plan.omit | {self.function: passes})

    def affected(self, before: Program, after: Program) -> set[str]:
        return {self.function}

    def features(self, report: Report) -> list[float] | None:
        return report.function_features.get(self.function)


class OmissionKnob:
    """Proposes each pass once for each function."""

    name: ClassVar[str] = "omission"
    is_fine_grained: ClassVar[bool] = True

    def __init__(self) -> None:
        self._tries: Counter[str] = Counter()

    def propose(self, program: Program, plan: Plan, claimed: set[str]) -> Iterator[Proposal]:
        for function in program.functions:
            tries = self._tries[function]
            is_large_enough = program.sizes[function] >= _SMALLEST_FUNCTION_BYTES
            if is_large_enough and function not in claimed and tries < len(OMISSIONS):
                self._tries[function] += 1
                yield Proposal(OmissionMove(function, OMISSIONS[tries]), {function}, {function})

    def state(self) -> Any:
        return self._tries

    def resume(self, state: Any) -> None:
        self._tries = Counter(state)
