"""The two kinds of error: a `UserError` ends the run, and a `Failure` affects only one item."""

from dataclasses import dataclass
from typing import NamedTuple

OUTSIDE = "outside the project"
"""The `Failure.reason` of a compile that tried to read a hidden or outside file."""


class UserError(Exception):
    """A mistake that the user can put right, with its cause and how to fix it."""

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
    """A short fixed phrase by which failures are grouped, such as `missing header`."""
    message: str
    """The compiler's error output, or llearn's explanation if no compiler ran."""
    command: str = ""
    """The command that failed, to be run in the project's root."""

    @property
    def met_a_limit(self) -> bool:
        """Whether time or memory ran out, so that no repair is worth trying."""
        return self.reason in ("time limit", "memory limit")

    @property
    def headline(self) -> str:
        """The message's first fatal error, or else its first error, or else its first line."""
        lines = self.message.splitlines() or [self.reason]
        for mark in ("fatal error: ", "error"):
            for line in lines:
                if mark in line.lower():
                    return line
        return lines[0]
