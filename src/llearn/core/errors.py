"""The two ways in which work goes wrong: a mistake ends a run, and a failure is a row."""

from dataclasses import dataclass
from typing import NamedTuple

OUTSIDE = "outside the project"
"""The reason of a failure to read what a compiler may not."""


class UserError(Exception):
    """Something that the user can put right. It always says how."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


class Refusal(NamedTuple):
    """Why a module is not to be compiled at all. It becomes a `Failure` of every stage."""

    reason: str
    message: str


@dataclass(frozen=True)
class Failure:
    """Why one item gave no result."""

    path: str
    """The item, relative to the project's root."""
    stage: str
    """What was being made: `corpus`, `blocks` or `trace`."""
    reason: str
    """A few fixed words to count by, such as `missing header`."""
    message: str
    """The compiler's words, or ours if no compiler spoke."""
    command: str = ""
    """The command that failed, to be run in the project's root."""

    @property
    def met_a_limit(self) -> bool:
        """Whether time or memory ran out, so that no repair is worth trying."""
        return self.reason in ("time limit", "memory limit")

    @property
    def headline(self) -> str:
        """The line of the message that says most."""
        lines = self.message.splitlines() or [self.reason]
        marked = (
            line for mark in ("fatal error: ", "error") for line in lines if mark in line.lower()
        )
        return next(marked, lines[0])
