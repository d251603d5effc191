"""Vary a function's recipe: switch a setting of its code, or allocate in another order."""

import random
from collections import Counter
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace

from llearn.policy.plan import LLVMS_OWN, Plan, Recipe
from llearn.policy.plugin.report import Report
from llearn.policy.search.knobs import Proposal
from llearn.policy.search.knobs.recipes import random_order
from llearn.policy.search.objectives.size import Program

SWITCHES = ("frame_pointer", "plain_code")
"""The fields of a recipe that are on or off."""
_SMALLEST_FUNCTION_BYTES = 48
_MOST_TRIES = 60
# Other moves change a function's code, so each switch gets another try this often.
_TRIES_IN_A_CYCLE = 10


class RecipeMove(NamedTuple):
    """Another recipe for a function."""

    function: str
    recipe: Recipe
    option: str
    """The switch that it turns, or `order`."""

    def applied_to(self, plan: Plan) -> Plan:
        return replace(plan, allocate=plan.allocate | {self.function: self.recipe})

    def affected(self, before: Program, after: Program) -> set[str]:
        return {self.function}

    def features(self, report: Report) -> list[float] | None:
        return report.function_features.get(self.function)


class AllocationKnob:
    """Proposes for each function its switches in turn, and then random orders."""

    name: ClassVar[str] = "allocation"
    goes_first: ClassVar[bool] = True
    is_fine_grained: ClassVar[bool] = True

    def __init__(self, seed: int, *, switches_only: bool = False) -> None:
        """A random order does not carry over to other code, so training only tries the switches."""
        self._seed = seed
        self._most_tries = len(SWITCHES) if switches_only else _MOST_TRIES
        self._tries: Counter[str] = Counter()

    def propose(self, program: Program, plan: Plan, claimed: set[str]) -> Iterator[Proposal]:
        atoms = (item for module in program.modules for item in module.atoms.items())
        for function in sorted({name for name, atom in atoms if atom.text and name}):
            is_large_enough = program.sizes[function] >= _SMALLEST_FUNCTION_BYTES
            if (
                is_large_enough
                and function not in claimed
                and self._tries[function] < self._most_tries
            ):
                move = self._next_move(function, plan.allocate.get(function, LLVMS_OWN))
                self._tries[function] += 1
                yield Proposal(move, {function}, {function})

    def state(self) -> Any:
        return self._tries

    def resume(self, state: Any) -> None:
        self._tries = Counter(state)

    def _next_move(self, function: str, current: Recipe) -> RecipeMove:
        tries = self._tries[function]
        if (turn := tries % _TRIES_IN_A_CYCLE) < len(SWITCHES):
            switch = SWITCHES[turn]
            turned = replace(current, **{switch: 0 if getattr(current, switch) else 1})
            return RecipeMove(function, turned, switch)
        order = random_order(random.Random(f"{self._seed} {function} {tries}"))
        switches = {switch: getattr(current, switch) for switch in SWITCHES}
        return RecipeMove(function, replace(order, **switches), "order")
