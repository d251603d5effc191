"""Ask LLVM's passes for their remarks, and read them.

The file is a stream of YAML documents. Each is tagged with its kind, and has its message in pieces:

    --- !Missed
    Pass:      inline
    Name:      NoDefinition
    DebugLoc:  { File: a.c, Line: 21, Column: 6 }
    Function:  sum
    Args:
      - Callee:  weigh
      - String:  ' will not be inlined into '
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from llearn.core.llvm.compiler import Action


@dataclass(frozen=True)
class Remark:
    """What a pass did or could not do, and where."""

    kind: str
    """`Passed`, `Missed`, or a kind of `Analysis`."""
    pass_name: str
    name: str
    function: str
    """The symbol of the function that the pass was working on."""
    file: str | None
    line: int | None
    message: str
    values: frozendict[str, str]
    """The named pieces of the message."""


def remarking_to(path: Path, *passes: str) -> Action:
    """What makes a compile write the remarks of some passes."""
    names = f"^({'|'.join(passes)})$"
    # These are the compiler proper's spellings, which suit a `clang -cc1` command too.
    clang = ("-opt-record-file", str(path), "-opt-record-passes", names)
    return Action(
        "trace",
        tuple(word for flag in clang for word in ("-Xclang", flag)),
        (f"-pass-remarks-output={path}", f"-pass-remarks-filter={names}"),
    )


def read_remarks(path: Path, *wanted: bytes) -> Iterator[Remark]:
    """The remarks whose text matches some patterns. Parsing is slow, so others are skipped."""
    documents = (b"\n" + path.read_bytes()).split(b"\n--- !")[1:] if path.exists() else []
    for pattern in wanted:
        documents = list(filter(re.compile(pattern).search, documents))
    for document in documents:
        kind, _, text = document.decode(errors="replace").partition("\n")
        fields = yaml.load(text, yaml.CBaseLoader)
        pieces = [next(iter(argument.items())) for argument in fields.get("Args", [])]
        place = fields.get("DebugLoc", {})
        yield Remark(
            kind,
            fields["Pass"],
            fields["Name"],
            fields["Function"],
            place.get("File"),
            int(place.get("Line", 0)) or None,
            "".join(value for _, value in pieces),
            frozendict(pieces),
        )
