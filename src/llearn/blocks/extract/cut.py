"""Cut a function's machine code into basic blocks."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import iced_x86 as iced
from iced_x86 import FlowControl, Mnemonic, OpKind

from llearn.blocks.extract.functions import Binary, BinaryFunction, quoted
from llearn.blocks.x86.text import Reference, format_instruction

NEVER_FALLS_THROUGH = (
    FlowControl.UNCONDITIONAL_BRANCH,
    FlowControl.INDIRECT_BRANCH,
    FlowControl.RETURN,
    FlowControl.EXCEPTION,
)
PADDING = (Mnemonic.NOP, Mnemonic.INT3)


@dataclass(frozen=True)
class Block:
    """Straight-line code. Only its last instruction may jump, call or return."""

    address: int
    code: bytes
    instructions: list[str]
    last_address: int
    branch_target: int | None
    """The target of the conditional branch that ends the block, if one does."""


def cut_function(
    function: BinaryFunction, binary: Binary, known_starts: Collection[int] = ()
) -> Iterator[Block]:
    """Cut a function after each jump, call and return, and before each jump's target.

    `known_starts` are further addresses to cut at. Padding is left out, as are bytes that are not
    an instruction.
    """
    # A stripped program is one long function, so decoding it twice is cheaper than keeping it.
    decode = functools.partial(iced.Decoder, 64, function.code, ip=function.address)
    leaders = {instruction.near_branch_target for instruction in decode()}.union(known_starts)
    pending: list[iced.Instruction] = []
    reachable = function.address in binary.names
    for instruction in decode():
        if instruction.ip in leaders or instruction.is_invalid:
            yield from _flush_block(pending, function, binary)
            reachable = not instruction.is_invalid
        if instruction.is_invalid or (not reachable and instruction.mnemonic in PADDING):
            continue
        pending.append(instruction)
        flow = instruction.flow_control
        reachable = flow not in NEVER_FALLS_THROUGH
        if flow != FlowControl.NEXT:
            yield from _flush_block(pending, function, binary)
    yield from _flush_block(pending, function, binary)


def listing(code: bytes, address: int, binary: Binary) -> list[str]:
    """Write code as AT&T text, with the symbols that it refers to."""
    decoder = iced.Decoder(64, code, ip=address)
    return [
        format_instruction(instruction, references(instruction, decoder, binary))
        for instruction in decoder
    ]


def _flush_block(
    pending: list[iced.Instruction], function: BinaryFunction, binary: Binary
) -> Iterator[Block]:
    """Yield the pending instructions as a block, unless all are padding, and clear the list."""
    if any(instruction.mnemonic not in PADDING for instruction in pending):
        first, last = pending[0], pending[-1]
        code = function.code[first.ip - function.address : last.next_ip - function.address]
        conditional = last.flow_control == FlowControl.CONDITIONAL_BRANCH
        target = last.near_branch_target if conditional else None
        yield Block(first.ip, code, listing(code, first.ip, binary), last.ip, target)
    pending.clear()


def references(
    instruction: iced.Instruction, decoder: iced.Decoder, binary: Binary
) -> list[Reference]:
    """The symbols that an instruction refers to, by a relocation or as its jump's target."""
    found = []
    if binary.relocations and len(instruction) > 4:  # A shorter one has no room for an address.
        offsets = decoder.get_constant_offsets(instruction)
        fields = {offsets.displacement_offset: True, offsets.immediate_offset: False}
        for offset, is_address in fields.items():
            if offset and (relocation := binary.relocations.get(instruction.ip + offset)):
                operand = relocation.as_operand(len(instruction) - offset)
                found.append(Reference(operand, is_address))
    if not found and instruction.op0_kind == OpKind.NEAR_BRANCH64:
        name = binary.names.get(instruction.near_branch64)
        if name and instruction.flow_control != FlowControl.CONDITIONAL_BRANCH:
            found.append(Reference(quoted(name), is_address=False))
    return found
