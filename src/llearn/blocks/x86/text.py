"""Write instructions as AT&T text that an assembler turns back into the same instructions."""

import functools
from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import OpKind

from llearn.blocks.x86.describe import MNEMONICS

# This stands in for a symbol while iced-x86 formats the operand around it.
_PLACEHOLDER = 0x5EED5EED


class Reference(NamedTuple):
    """A symbol that the linker will write into an instruction."""

    text: str
    """Such as `table+8` or `errno@TPOFF`."""
    is_address: bool
    """True if the symbol goes in the displacement, and false if in the immediate."""


@functools.cache
def _formatter() -> iced.Formatter:
    formatter = iced.Formatter(iced.FormatterSyntax.GAS)
    formatter.gas_show_mnemonic_size_suffix = True
    formatter.space_after_operand_separator = True
    formatter.rip_relative_addresses = True
    formatter.signed_immediate_operands = True
    formatter.number_base = 10
    return formatter


def mnemonic_of(code: int) -> str:
    """The name of one of iced-x86's codes."""
    return MNEMONICS[iced.OpCodeInfo(code).mnemonic]


def signed_64(value: int) -> int:
    """Read the low 64 bits of a number as signed."""
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def format_instruction(instruction: iced.Instruction, references: list[Reference]) -> str:
    """Write one instruction. A jump to no symbol is relative to its own start, as in `jne .-9`."""
    formatter = _formatter()
    if instruction.op0_kind == OpKind.NEAR_BRANCH64:
        distance = signed_64(instruction.near_branch64 - instruction.ip)
        target = references[0].text if references else f".{distance:+d}"
        return f"{formatter.format_mnemonic(instruction)} {target}"
    if not references:
        return str(formatter.format(instruction))
    instruction = instruction.copy()
    for number, reference in enumerate(references):
        if reference.is_address:
            origin = instruction.next_ip if instruction.is_ip_rel_memory_operand else 0
            instruction.memory_displacement = origin + _PLACEHOLDER + number
        else:
            instruction.set_immediate_i64(instruction.op_count - 1, _PLACEHOLDER + number)
    text: str = formatter.format(instruction)
    for number, reference in enumerate(references):
        text = text.replace(str(_PLACEHOLDER + number), reference.text)
    return text


def disassemble(code: bytes) -> list[str]:
    """Write a block, one instruction a line."""
    return [format_instruction(instruction, []) for instruction in iced.Decoder(64, code)]
