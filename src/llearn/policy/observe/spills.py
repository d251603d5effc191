"""Where the register allocator spilled, from its own remarks.

LLVM makes one remark for each function, and one for each loop, that has spills, reloads or copies.
A loop's figures include those of the loops inside it.
"""

from dataclasses import dataclass
from pathlib import Path

from llearn.core.llvm.remarks import Remark, read_remarks

SPILL_PASS = "regalloc"
_SPILL_REMARKS = rb"(Spills|Reloads):"
"""A pattern for the remarks that report spills. Most of the allocator's only report copies."""


@dataclass(frozen=True)
class Spills:
    """The stack traffic that allocation added to a function, or to one loop in it."""

    function: str
    file: str | None
    line: int | None
    is_loop: bool
    stores: int
    reloads: int
    """Including those folded into another instruction."""
    executed: float
    """How many of both are expected to run in one call of the function."""


def read_spills(path: Path) -> list[Spills]:
    """Read the spills from a file that has the remarks of `SPILL_PASS`."""
    return [spills_of(remark) for remark in read_remarks(path, _SPILL_REMARKS)]


def spills_of(remark: Remark) -> Spills:
    """The figures in one of the allocator's remarks."""

    def total(pattern: str, *kinds: str) -> float:
        names = (pattern.format(folded + kind) for kind in kinds for folded in ("", "Folded"))
        return sum(float(remark.values.get(name, 0)) for name in names)

    return Spills(
        remark.function,
        remark.file,
        remark.line,
        remark.name.startswith("Loop"),
        int(total("Num{}", "Spills")),
        int(total("Num{}", "Reloads")),
        total("Total{}Cost", "Spills", "Reloads"),
    )
