"""Read what the compiler knows about its blocks: how often each runs, and its source line.

Frequencies are LLVM's own, from the `.llvm_bb_addr_map` section that clang writes on request. They
come from a profile if the build has one, and otherwise from estimated branch probabilities.
"""

import bisect
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llearn.blocks.extract.cut import Block
from llearn.blocks.extract.functions import Binary
from llearn.core import Toolchain
from llearn.core.llvm.compiler import Action
from llearn.core.llvm.symbolizer import inline_stacks

_MAP_CONTENTS = "-pgo-analysis-map=func-entry-count,bb-freq,br-prob"
ANNOTATE = Action(
    "blocks",
    # None of these changes the machine code.
    ("-g0", "-gline-tables-only", "-fbasic-block-address-map", "-mllvm", _MAP_CONTENTS),
    ("-basic-block-address-map", _MAP_CONTENTS),
)
"""A compile that adds the block map and line tables to the object."""
_PROBABILITY_DENOMINATOR = 1 << 31


@dataclass(frozen=True)
class _LlvmBlock:
    """One of LLVM's machine basic blocks. Unlike ours, it may hold calls and end in two jumps."""

    end: int
    frequency: float
    exits: dict[int, float]
    """The probability of going to each successor, by its address."""


class BlockMap:
    """LLVM's machine basic blocks in one object, by address."""

    def __init__(self, file: Path, binary: Binary, toolchain: Toolchain) -> None:
        self.calls: dict[int, int] = {}
        """By its address, how often the build's profile saw each function called, or 0."""
        self._blocks: dict[int, _LlvmBlock] = {}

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
        self.calls[address] = function["PGO analyses"]["FuncEntryCount"]
        starts = {entry["ID"]: address + entry["Offset"] for entry in entries}
        entry_frequency = analyses[0]["Frequency"] or 1
        for entry, analysis in zip(entries, analyses, strict=False):
            exits = {
                starts[successor["ID"]]: successor["Probability"] / _PROBABILITY_DENOMINATOR
                for successor in analysis["Successors"]
                if successor["ID"] in starts
            }
            start = starts[entry["ID"]]
            if entry["Size"]:
                frequency = analysis["Frequency"] / entry_frequency
                self._blocks[start] = _LlvmBlock(start + entry["Size"], frequency, exits)

    def boundaries(self, low: int, high: int) -> list[int]:
        """The start and end of each LLVM block between two addresses. Padding may separate them."""
        first, last = bisect.bisect_left(self._starts, low), bisect.bisect_left(self._starts, high)
        starts = self._starts[first:last]
        return [*starts, *(self._blocks[start].end for start in starts)]

    def frequencies(self, blocks: Sequence[Block]) -> list[float | None]:
        """How many times each of a function's blocks runs in one call.

        One LLVM block may be several of ours. Each of those is reached by the share of the runs
        that no branch before it has taken away.
        """
        frequencies: list[float | None] = []
        llvm_block, reaching = _LlvmBlock(0, 0, {}), 1.0
        for block in blocks:
            if block.address in self._blocks:
                llvm_block, reaching = self._blocks[block.address], 1.0
            frequencies.append(
                llvm_block.frequency * reaching if block.address < llvm_block.end else None
            )
            if block.branch_target is not None:
                reaching = max(0.0, reaching - llvm_block.exits.get(block.branch_target, 0))
        return frequencies


def source_lines(
    blocks: Sequence[Block], file: Path, toolchain: Toolchain
) -> list[tuple[str, int] | None]:
    """Each block's file and line: those of its first instruction or, failing that, its last.

    For inlined code they are those of the outermost call.
    """
    addresses = [address for block in blocks for address in (block.address, block.last_address)]
    places = [
        (stack[0].file, stack[0].line) if stack and stack[0].line else None
        for stack in inline_stacks(file, addresses, toolchain)
    ]
    return [first or last for first, last in itertools.batched(places, 2, strict=True)]
