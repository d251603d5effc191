"""Where the register allocator spilled, from its own remarks.

LLVM makes one remark for each function, and one for each loop, that has spills, reloads or copies.
A loop's figures include those of the loops inside it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from llearn.core.llvm.compiler import Action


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


def remarking_to(path: Path) -> Action:
    """What makes a compile write the allocator's remarks."""
    clang = (f"-foptimization-record-file={path}", "-foptimization-record-passes=regalloc")
    return Action("trace", clang, (f"-pass-remarks-output={path}", "-pass-remarks-filter=regalloc"))


def read_spills(path: Path) -> list[Spills]:
    """Read the remarks that report spills. Most only report copies, and are not even parsed."""
    remarks = path.read_bytes().split(b"--- !Missed\n") if path.exists() else []
    wanted = (text for text in remarks if b"Spills:" in text or b"Reloads:" in text)
    return [_spills(yaml.load(text.decode(errors="replace"), yaml.CBaseLoader)) for text in wanted]


def _spills(remark: dict[str, Any]) -> Spills:
    figures = {name: value for argument in remark["Args"] for name, value in argument.items()}

    def total(pattern: str, *kinds: str) -> float:
        names = (pattern.format(folded + kind) for kind in kinds for folded in ("", "Folded"))
        return sum(float(figures.get(name, 0)) for name in names)

    place = remark.get("DebugLoc", {})
    return Spills(
        remark["Function"],
        place.get("File"),
        int(place.get("Line", 0)) or None,
        remark["Name"].startswith("Loop"),
        int(total("Num{}", "Spills")),
        int(total("Num{}", "Reloads")),
        total("Total{}Cost", "Spills", "Reloads"),
    )
