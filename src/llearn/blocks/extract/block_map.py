"""What the compiler knows about its blocks: how often each runs, and its line of source.

Frequencies are LLVM's own, from the `.llvm_bb_addr_map` section that clang writes on request.
They come from a profile if the build has one, and otherwise from its guesses at branches.
"""

import bisect
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llearn.blocks.extract.cut import Block
from llearn.blocks.extract.functions import Binary
from llearn.core import Toolchain
from llearn.core.llvm.compiler import Action

_MAP_CONTENTS = "-pgo-analysis-map=bb-freq,br-prob"
ANNOTATE = Action(
    "blocks",
    # None of these changes the machine code.
    ("-g0", "-gline-tables-only", "-fbasic-block-address-map", "-mllvm", _MAP_CONTENTS),
    ("-basic-block-address-map", _MAP_CONTENTS),
)
_CERTAIN = 1 << 31


@dataclass(frozen=True)
class _Mapped:
    """A block as LLVM counts them: it may hold calls, and end in two jumps."""

    end: int
    frequency: float
    exits: dict[int, float]
    """The probability of going to each successor, by its address."""


class BlockMap:
    """LLVM's blocks of one object, by address."""

    def __init__(self, file: Path, binary: Binary, toolchain: Toolchain) -> None:
        self._blocks: dict[int, _Mapped] = {}

        def visit(item: dict[str, Any]) -> dict[str, Any]:
            # The JSON repeats a key for each section, so functions are taken as they are parsed.
            if "BB Ranges" in item and item["Name"] in binary.addresses:
                self._add(item, binary.addresses[item["Name"]])
            return item

        text = toolchain.ask("llvm-readobj", "--bb-addr-map", "--elf-output-style=JSON", file)
        json.loads(text, object_hook=visit)
        self._starts = sorted(self._blocks)

    def _add(self, function: dict[str, Any], address: int) -> None:
        # Any further ranges are cold parts in other sections, which get no frequency.
        entries = function["BB Ranges"][0]["BB Entries"]
        analyses = function["PGO analyses"]["PGO BB entries"]
        starts = {entry["ID"]: address + entry["Offset"] for entry in entries}
        calls = analyses[0]["Frequency"] or 1
        for entry, analysis in zip(entries, analyses, strict=False):
            exits = {
                starts[successor["ID"]]: successor["Probability"] / _CERTAIN
                for successor in analysis["Successors"]
                if successor["ID"] in starts
            }
            start = starts[entry["ID"]]
            if entry["Size"]:
                frequency = analysis["Frequency"] / calls
                self._blocks[start] = _Mapped(start + entry["Size"], frequency, exits)

    def boundaries(self, low: int, high: int) -> list[int]:
        """Where blocks start and end between two addresses. Padding lies between them."""
        inside = self._starts[slice(*(bisect.bisect_left(self._starts, a) for a in (low, high)))]
        return [*inside, *(self._blocks[start].end for start in inside)]

    def frequencies(self, blocks: Sequence[Block]) -> list[float | None]:
        """How many times each of a function's blocks runs in one call."""
        frequencies: list[float | None] = []
        mapped, share = _Mapped(0, 0, {}), 1.0
        for block in blocks:
            if block.address in self._blocks:
                mapped, share = self._blocks[block.address], 1.0
            frequencies.append(mapped.frequency * share if block.address < mapped.end else None)
            if block.branch_target is not None:
                share = max(0.0, share - mapped.exits.get(block.branch_target, 0))
        return frequencies


def source_lines(
    blocks: Sequence[Block], file: Path, toolchain: Toolchain
) -> list[tuple[str, int] | None]:
    """Each block's file and line. For inlined code, they are those of the outermost call."""
    queries = "".join(f"{block.address:#x}\n{block.last_address:#x}\n" for block in blocks)
    options = ("--functions=none", "--no-debuginfod", f"--obj={file}")
    answers = toolchain.ask("llvm-symbolizer", *options, stdin=queries).split("\n\n")
    places = [answer.rpartition("\n")[2].rsplit(":", 2) for answer in answers[: 2 * len(blocks)]]
    known = [(path, int(line)) if int(line) else None for path, line, _ in places]
    return [first or last for first, last in zip(known[::2], known[1::2], strict=True)]
