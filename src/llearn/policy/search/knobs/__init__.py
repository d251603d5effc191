"""What a search can vary. To add a knob, give it a module here, and list it in `search.size`.

A knob proposes moves, each a small change to a plan. The search compiles many moves at once, and
judges each by the functions that it affects.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Protocol

from llearn.policy.plan import Plan
from llearn.policy.plugin.report import Report
from llearn.policy.search.objectives.size import Program


class Move(Protocol):
    """One change to a plan."""

    @property
    def option(self) -> str:
        """The name of its kind of change, for which training fits one model."""

    def applied_to(self, plan: Plan) -> Plan:
        """A plan with this change."""

    def affected(self, before: Program, after: Program) -> set[str]:
        """The functions whose change in size is due to it, once it has been compiled."""

    def features(self, report: Report) -> list[float] | None:
        """What a model would see when it considers the move, if the report's module has that."""


class Proposal(NamedTuple):
    """A move, with what the search needs to know before it is compiled."""

    move: Move
    claimed: set[str]
    """The functions that it may affect. No other move of the round may claim one."""
    recompiled: set[str]
    """The functions whose modules have to be compiled again."""


class Knob(Protocol):
    """A source of moves, which remembers those that it has proposed."""

    name: ClassVar[str]
    is_fine_grained: ClassVar[bool]
    """Whether its effect is too small to be told from another move's on the same function."""

    def propose(self, program: Program, plan: Plan, claimed: set[str]) -> Iterator[Proposal]:
        """Give new moves that claim nothing in `claimed`, which grows as they are taken."""

    def state(self) -> Any:
        """What it takes to carry on after an interruption, as JSON."""

    def resume(self, state: Any) -> None:
        """Carry on from a `state`."""
