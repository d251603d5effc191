"""Write one trip round a loop as a block, which is predicted and measured like any other.

The block has the trip's instructions in the order that they run, and ends in a taken branch.

    the last branch               jumps back to byte 0
    any other taken branch        has its 2-byte form, with displacement 0
    a branch that is not taken    jumps to the byte just past the block's end
    an operand relative to %rip   has the same address wherever it has the same variable
"""

import itertools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import iced_x86 as iced

from llearn.blocks.extract.functions import quoted
from llearn.blocks.extract.routine import Routine
from llearn.blocks.loops.graph import JUMPS, Node, jump_target
from llearn.blocks.loops.trips import Trip, edges_of
from llearn.blocks.x86.text import signed_64

_RIP_OPERAND = re.compile(r'("[^"]+"(?:@\w+)?|[A-Za-z_.][\w.$@]*)?([+-]?\d+)?\(%rip\)')
# Unlinked variables get made-up addresses this far apart, each at another place in its page.
_VARIABLE_SPACING = (1 << 16) + 320
_SHORT_JMP, _NEAR_JMP, _SHORT_JCC, _NEAR_JCC = 0xEB, 0xE9, 0x70, 0x80


class EncodingError(ValueError):
    """A trip cannot be written as a block."""


class Encoded(NamedTuple):
    """A trip as a block."""

    code: bytes
    lines: list[str]
    line_offset: int | None
    """Known only if the block is laid out just as the loop is."""


class _RipOperand(NamedTuple):
    """An operand relative to %rip. Its offsets are from the start of its node."""

    line: int
    field: int
    instruction_end: int
    symbol: str | None
    address: int
    """Its address or, if it is of an unlinked symbol, its offset from that."""


@dataclass(frozen=True)
class _Jump:
    """A direct jump, taken apart."""

    prefixes: bytes
    short_opcode: int
    is_near: bool

    def encoded(self, displacement: int, is_near: bool) -> bytes:
        if not is_near:
            opcode = bytes([self.short_opcode])
        elif self.short_opcode == _SHORT_JMP:
            opcode = bytes([_NEAR_JMP])
        elif self.short_opcode & 0xF0 == _SHORT_JCC:
            opcode = bytes([0x0F, _NEAR_JCC | self.short_opcode & 0x0F])
        else:
            raise EncodingError("a loop or jrcxz instruction cannot reach across the path")
        field = displacement.to_bytes(4 if is_near else 1, "little", signed=True)
        return self.prefixes + opcode + field


@dataclass
class _Piece:
    """A node, ready to be copied into blocks."""

    body: bytes
    """Its bytes, but for those of `jump`."""
    lines: list[str]
    jump: _Jump | None = None
    operands: list[_RipOperand] = field(default_factory=list)


class TripEncoder:
    """Encodes trips through one graph. It decodes each node once."""

    def __init__(self, routine: Routine, nodes: list[Node]) -> None:
        self._routine, self._nodes = routine, nodes
        self._pieces: dict[int, _Piece] = {}

    def lines(self, index: int) -> list[str]:
        """The text of a node's instructions."""
        return self._piece(index).lines

    def encode(self, trip: Trip) -> Encoded:
        """Make a block of a trip. Raise `EncodingError` if that cannot be done."""
        trip, is_taken = in_running_order(trip, self._nodes)
        for node in (self._nodes[index] for index in trip):
            if error := self._routine.first_error(node.start, node.end):
                raise EncodingError(error)
        pieces = [self._piece(index) for index in trip]
        jumps = _encoded_jumps(pieces, is_taken)
        origin = self._nodes[trip[0]].start
        code, lines = bytearray(), list[str]()
        variables: dict[str, int] = {}
        for piece, jump in zip(pieces, jumps, strict=True):
            start, first_line = len(code), len(lines)
            code += piece.body + jump
            lines += piece.lines
            for operand in piece.operands:
                if operand.symbol:
                    number = variables.setdefault(operand.symbol, len(variables) + 1)
                    address = number * _VARIABLE_SPACING + operand.address
                else:
                    address = operand.address - origin
                displacement = address - start - operand.instruction_end
                field = start + operand.field
                code[field : field + 4] = (displacement % (1 << 32)).to_bytes(4, "little")
                if not operand.symbol:
                    line = first_line + operand.line
                    lines[line] = re.sub(r"-?\d+(?=\(%rip\))", str(displacement), lines[line])
        is_in_place = not any(is_taken[:-1]) and origin + len(code) == self._nodes[trip[-1]].end
        return Encoded(
            bytes(code), lines, self._routine.line_offset(origin) if is_in_place else None
        )

    def _piece(self, index: int) -> _Piece:
        if index not in self._pieces:
            self._pieces[index] = self._take_apart(self._nodes[index])
        return self._pieces[index]

    def _take_apart(self, node: Node) -> _Piece:
        routine = self._routine
        if node.start in routine.markers:
            return _Piece(b"", [])
        code = routine.bytes_between(node.start, node.end)
        piece = _Piece(code, list(routine.lines(node.start, node.end)))
        decoder = routine.decoder(node.start, node.end)
        for line, instruction in enumerate(decoder):
            if not instruction.is_ip_rel_memory_operand:
                continue
            start, end = instruction.ip - node.start, instruction.next_ip - node.start
            field = start + decoder.get_constant_offsets(instruction).displacement_offset
            written = _RIP_OPERAND.search(piece.lines[line])
            if any(code[field : field + 4]):
                address = signed_64(instruction.ip_rel_memory_address)
                piece.operands.append(_RipOperand(line, field, end, None, address))
            elif written and written[1]:
                offset = int(written[2] or 0)
                piece.operands.append(_RipOperand(line, field, end, written[1], offset))
        if node.last is not None and node.flow in JUMPS:
            piece.body, piece.jump = code[: -len(node.last)], _jump_of(code[-len(node.last) :])
            target = jump_target(node.last)
            if target is not None and routine.address <= target < routine.end:
                name, offset = routine.place(target)
                mnemonic = next(routine.lines(node.last.ip, node.end)).partition(" ")[0]
                if name:
                    piece.lines[-1] = f"{mnemonic} {quoted(name)}{f'+{offset}' if offset else ''}"
        return piece


def in_running_order(trip: Trip, nodes: list[Node]) -> tuple[Trip, list[bool]]:
    """A trip turned so that it ends in a taken branch, and whether each node's jump is taken."""
    is_taken = [nodes[source].taken == target for source, target in edges_of(trip)]
    turn = len(trip) - is_taken[::-1].index(True)
    return trip[turn:] + trip[:turn], is_taken[turn:] + is_taken[:turn]


def taken_branches(code: bytes) -> list[int]:
    """The indices of the instructions that are taken branches in the block of a path."""
    return [
        index
        for index, instruction in enumerate(iced.Decoder(64, code))
        if instruction.flow_control in JUMPS
        and instruction.near_branch_target in (0, instruction.next_ip)
    ]


def _jump_of(code: bytes) -> _Jump:
    instruction = iced.Decoder(64, code).decode()
    if instruction.is_jmp_near:
        return _Jump(code[:-5], _SHORT_JMP, is_near=True)
    if instruction.is_jcc_near:
        return _Jump(code[:-6], _SHORT_JCC | code[-5] & 0x0F, is_near=True)
    return _Jump(code[:-2], code[-2], is_near=False)


def _encoded_jumps(pieces: list[_Piece], is_taken: list[bool]) -> list[bytes]:
    """The bytes of each piece's jump. Short jumps grow until every one reaches its target."""
    encoded = [b""] * len(pieces)
    far: dict[int, _Jump] = {}
    for number, piece in enumerate(pieces):
        if piece.jump and is_taken[number] and number < len(pieces) - 1:
            # Of the prefixes, only that of the address size changes what a jump does.
            prefix = b"\x67" if b"\x67" in piece.jump.prefixes else b""
            encoded[number] = prefix + bytes([piece.jump.short_opcode, 0])
        elif piece.jump:
            far[number] = piece.jump
    near = {number for number, jump in far.items() if jump.is_near}
    while True:
        for number, jump in far.items():
            encoded[number] = jump.encoded(0, number in near)
        sizes = (len(piece.body) + len(jump) for piece, jump in zip(pieces, encoded, strict=True))
        ends = list(itertools.accumulate(sizes))
        distances = {n: (0 if is_taken[n] else ends[-1]) - ends[n] for n in far}
        too_short = {n for n in far.keys() - near if not -128 <= distances[n] <= 127}
        if not too_short:
            break
        near |= too_short
    for number, jump in far.items():
        encoded[number] = jump.encoded(distances[number], number in near)
    return encoded
