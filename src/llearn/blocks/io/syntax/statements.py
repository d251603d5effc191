"""What the reader of every syntax gives: a flat list of statements."""

import enum
import re
from dataclasses import dataclass, field

from llearn.blocks.extract.functions import Relocation
from llearn.core import UserError

PREFIX = r"lock|rep\w*|notrack|bnd|data16|addr32|rex64|[c-gs]s|xacquire|xrelease|\{\w+\}"
BRANCH = re.compile(
    rf"(?P<prefixes>(?:(?:{PREFIX}) )*)"
    r"(?P<mnemonic>j[a-z]{1,4}(?:,p[nt])?|loop(?:n?[ez])?[lq]?|callq?) (?P<target>.+)",
    re.I,
)
"""A jump or a call, in a statement whose spaces are single."""
_MARKER = re.compile(r"(?:#|//|;|/\*)\s*(?:LLVM-MCA|OSACA)-(BEGIN|END)\b(.*?)(?:\*/)?\s*$", re.I)


class Kind(enum.Enum):
    """What a statement is, and so what its text holds."""

    INSTRUCTION = enum.auto()
    """An instruction, or a whole `.rept` or `.if` on several lines."""
    LABEL = enum.auto()
    FUNCTION = enum.auto()
    """A label that the text declares to be a function."""
    SECTION = enum.auto()
    """The name of the code section that the next statements are in."""
    DEFINITION = enum.auto()
    """A constant or a macro, which takes no space."""
    ALIGNMENT = enum.auto()
    """A `.p2align` directive."""
    PADDING = enum.auto()
    """A number of bytes of no-operation instructions."""
    BYTES = enum.auto()
    """A directive such as `.byte`, which is code if execution reaches it."""
    OMITTED = enum.auto()
    """Data of unknown size. The addresses after it are unknown."""
    BEGIN = enum.auto()
    """A comment that opens a region. The text is the region's name."""
    END = enum.auto()


@dataclass(slots=True)
class Statement:
    """One label, instruction, directive or marker."""

    kind: Kind
    text: str = ""
    is_intel: bool = False
    address: int | None = None
    """The address that a listing shows."""
    code: bytes = b""
    """The bytes that a listing shows."""
    samples: float = 0
    """The instruction's figure in a profile: a percentage or a count."""
    relocations: tuple[tuple[int, Relocation], ...] = ()
    """The relocations that a listing shows, each with its offset in the instruction."""


@dataclass
class Source:
    """A whole text."""

    statements: list[Statement]
    is_linked: bool = False
    """Whether the statements' addresses are those of a linked program."""
    event: str = ""
    """What a profile's samples count, such as `cycles`."""
    notes: set[str] = field(default_factory=set)


def marker_in(line: str) -> list[Statement]:
    """The llvm-mca or OSACA marker in a line's comment, in a list, if there is one."""
    marker = _MARKER.search(line) if "-" in line else None
    return [Statement(Kind[marker[1].upper()], marker[2].strip())] if marker else []


def alignment(size: int) -> Statement:
    """The statement that aligns to a number of bytes, which is a power of two."""
    return Statement(Kind.ALIGNMENT, f".p2align {max(size, 1).bit_length() - 1}")


def not_64_bit(evidence: str) -> UserError:
    """The error for a text that says that it is for another architecture."""
    return UserError(f"The code is not for x86-64: it says {evidence!r}.", "Build it for x86-64.")
