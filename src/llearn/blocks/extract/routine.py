"""A stretch of machine code with what is known about it. Every kind of input can become one."""

import bisect
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import iced_x86 as iced

from llearn.blocks.extract.cut import references
from llearn.blocks.extract.functions import LINE_BYTES, Binary, quoted
from llearn.blocks.x86.text import Reference, format_instruction


class Region(NamedTuple):
    """The addresses between two markers."""

    name: str
    start: int
    end: int
    header: int | None = None
    """If the region was widened to a whole loop, the address at which that is entered."""


@dataclass
class Routine:
    """A function, or all the code of an assembly file. Its dictionaries are by address."""

    address: int
    code: bytes
    symbols: Binary = field(default_factory=Binary)
    """The names and relocations that the code refers to."""
    module: str | None = None
    functions: dict[int, str] = field(default_factory=dict)
    """The labels that name a function, or look as if they do."""
    entries: set[int] = field(default_factory=set)
    """Where functions surely start, so that the code before does not run on into them."""
    returns: Callable[[int], bool] = lambda _: True
    """Whether the function at an address may return."""
    labels: dict[int, str] = field(default_factory=dict)
    """The labels that are jumped to."""
    texts: dict[int, str] = field(default_factory=dict)
    """The text of instructions that the input spells out better than their bytes do."""
    errors: dict[int, str] = field(default_factory=dict)
    """Why an instruction could not be assembled. A one-byte instruction stands in for it."""
    padding: dict[int, int] = field(default_factory=dict)
    """The end of each run of padding that a directive made."""
    line_offsets: dict[int, int | None] = field(default_factory=dict)
    """Each address at which the offset in a cache line becomes known or unknown, in order."""
    frequencies: dict[int, float] = field(default_factory=dict)
    """How often each block runs."""
    samples: dict[int, float] = field(default_factory=dict)
    """Each instruction's samples of `event` in a profile."""
    event: str = ""
    regions: list[Region] = field(default_factory=list)
    """What its comments or its byte markers enclose."""
    markers: dict[int, int] = field(default_factory=dict)
    """The end of each byte marker that is inside a region, and is left out of its paths."""

    @property
    def end(self) -> int:
        return self.address + len(self.code)

    def bytes_between(self, start: int, end: int) -> bytes:
        return self.code[start - self.address : end - self.address]

    def decoder(self, start: int, end: int) -> iced.Decoder:
        return iced.Decoder(64, self.bytes_between(start, end), ip=start)

    def lines(self, start: int, end: int) -> Iterator[str]:
        """The AT&T text between two addresses. A jump out of them names its label, if any."""
        decoder = self.decoder(start, end)
        for instruction in decoder:
            if instruction.ip in self.texts:
                yield self.texts[instruction.ip]
                continue
            named = references(instruction, decoder, self.symbols)
            target = instruction.near_branch_target
            if not named and target and target in self.labels and not start <= target < end:
                named = [Reference(quoted(self.labels[target]), is_address=False)]
            yield format_instruction(instruction, named)

    def line_offset(self, address: int) -> int | None:
        """An address's offset in its cache line, if that is known."""
        index = bisect.bisect_right(self._anchors, address)
        if not index or (offset := self.line_offsets[self._anchors[index - 1]]) is None:
            return None
        return (offset + address - self._anchors[index - 1]) % LINE_BYTES

    def function_at(self, address: int) -> tuple[str, int]:
        """The name and the start of the function that holds an address. The name may be empty."""
        index = bisect.bisect_right(self._function_starts, address)
        start = self._function_starts[index - 1] if index else self.address
        return self.functions.get(start, ""), start

    def functions_between(self, start: int, end: int) -> list[int]:
        starts = self._function_starts
        return starts[bisect.bisect_left(starts, start) : bisect.bisect_left(starts, end)]

    def place(self, address: int) -> tuple[str, int]:
        """The last label or function at or before an address, and the distance from it."""
        name, start = self.function_at(address)
        index = bisect.bisect_right(self._label_addresses, address)
        if index and (label := self._label_addresses[index - 1]) >= start:
            name, start = self.labels[label], label
        return name, address - start

    def name_of(self, address: int) -> str:
        """Such as `f .L3` in a text, and `f+52` in a binary."""
        function, start = self.function_at(address)
        if (label := self.labels.get(address)) is None:
            return f"{function}+{address - start}"
        return label if label == function else f"{function} {label}".strip()

    def callee(self, call: iced.Instruction) -> str:
        """The name of the function that a call goes to, or nothing if that is unknown."""
        if relocation := self.symbols.relocations.get(call.next_ip - 4):
            return relocation.symbol
        if call.ip in self.texts:
            return self.texts[call.ip].partition(" ")[2].strip('*"')
        slot = call.ip_rel_memory_address if call.is_ip_rel_memory_operand else None
        return self.symbols.names.get(slot or call.near_branch_target, "")

    def without_padding(self, start: int, end: int) -> tuple[int, int]:
        """Narrow a range by the padding at its ends. Padding that a jump lands on stays."""
        while start < end and start in self.padding and start not in self.labels:
            start = self.padding[start]
        index = bisect.bisect_left(self._padding_starts, end)
        while index and start < end <= self.padding[self._padding_starts[index - 1]]:
            index -= 1
            end = self._padding_starts[index]
        return start, max(start, end)

    def first_error(self, start: int, end: int) -> str | None:
        """Why the code between two addresses could not all be assembled."""
        index = bisect.bisect_left(self._error_addresses, start)
        addresses = self._error_addresses[index : index + 1]
        return self.errors[addresses[0]] if addresses and addresses[0] < end else None

    @functools.cached_property
    def _anchors(self) -> list[int]:
        return sorted(self.line_offsets)

    @functools.cached_property
    def _function_starts(self) -> list[int]:
        return sorted(self.functions)

    @functools.cached_property
    def _label_addresses(self) -> list[int]:
        return sorted(self.labels)

    @functools.cached_property
    def _padding_starts(self) -> list[int]:
        return sorted(self.padding)

    @functools.cached_property
    def _error_addresses(self) -> list[int]:
        return sorted(self.errors)
