"""Encode one example of every instruction form, with which to ask LLVM for their timings.

A form is an iced-x86 instruction code, with a register or with memory where it allows either. It is
the unit that scheduling tables are indexed by.
"""

import contextlib
import re
from collections.abc import Iterator

import iced_x86 as iced
from iced_x86 import OpKind, Register

from llearn.blocks.x86.describe import names_in
from llearn.core.kernel import Array

CODE_NAMES = names_in(iced.Code)
FORM_COUNT = 2 * (max(CODE_NAMES) + 1)
_OPERAND_NAMES = names_in(iced.OpCodeOperandKind)
# Operands get different registers, which rules out idioms such as `xor %eax, %eax`.
_FIRST_REGISTERS = {
    "R8": Register.R8L,
    "R16": Register.R8W,
    "R32": Register.R8D,
    "R64": Register.R8,
    "XMM": Register.XMM1,
    "YMM": Register.YMM1,
    "ZMM": Register.ZMM1,
    "MM": Register.MM1,
    "K": Register.K2,
    "STI": Register.ST1,
}
_FIXED_KINDS = {
    "IMM8": OpKind.IMMEDIATE8,
    "IMM8_CONST_1": OpKind.IMMEDIATE8,
    "IMM8SEX16": OpKind.IMMEDIATE8TO16,
    "IMM8SEX32": OpKind.IMMEDIATE8TO32,
    "IMM8SEX64": OpKind.IMMEDIATE8TO64,
    "IMM16": OpKind.IMMEDIATE16,
    "IMM32": OpKind.IMMEDIATE32,
    "IMM32SEX64": OpKind.IMMEDIATE32TO64,
    "IMM64": OpKind.IMMEDIATE64,
    "BR64_1": OpKind.NEAR_BRANCH64,
    "BR64_4": OpKind.NEAR_BRANCH64,
    "SEG_RSI": OpKind.MEMORY_SEG_RSI,
    "SEG_RDI": OpKind.MEMORY_SEG_RDI,
    "ES_RDI": OpKind.MEMORY_ESRDI,
}
_VECTOR_INDEXES = {"X": Register.XMM7, "Y": Register.YMM7, "Z": Register.ZMM7}


def form_of[Codes: (int, Array)](code: Codes, *, memory: bool = False) -> Codes:
    """The number of a code's form: even with registers only, and odd with a memory operand."""
    return 2 * code + 1 if memory else 2 * code


def examples() -> Iterator[tuple[int, bytes]]:
    """Give each form's number with the bytes of one instruction of that form."""
    for code in CODE_NAMES:
        opcode = iced.OpCodeInfo(code)
        if not (opcode.is_instruction and opcode.mode64):
            continue
        operands = [_OPERAND_NAMES[kind] for kind in opcode.op_kinds()]
        if any(name.startswith("MEM") for name in operands):
            memory_choices = [True]
        elif any("_OR_MEM" in name for name in operands):
            memory_choices = [False, True]
        else:
            memory_choices = [False]
        for memory in memory_choices:
            # An operand that the tables above lack belongs to a system or obsolete instruction.
            with contextlib.suppress(KeyError, ValueError):
                yield form_of(code, memory=memory), _encode(code, operands, memory)


def _encode(code: int, operands: list[str], memory: bool) -> bytes:
    instruction = iced.Instruction()
    instruction.code = code
    if iced.OpCodeInfo(code).require_op_mask_register:
        instruction.op_mask = Register.K1
    for index, name in enumerate(operands):
        if name in _FIXED_KINDS:
            instruction.set_op_kind(index, _FIXED_KINDS[name])
            if name.startswith("IMM"):
                instruction.set_immediate_i32(index, 1 if name.endswith("CONST_1") else 3)
        elif name.startswith("MEM") or (memory and "_OR_MEM" in name):
            instruction.set_op_kind(index, OpKind.MEMORY)
            _set_address(instruction, name)
        else:
            fixed = getattr(Register, name, None)
            instruction.set_op_register(
                index, fixed or _FIRST_REGISTERS[name.split("_")[0]] + index
            )
    encoder = iced.Encoder(64)
    encoder.encode(instruction, 0)
    return bytes(encoder.take_buffer())


def _set_address(instruction: iced.Instruction, operand: str) -> None:
    if operand == "MEM_OFFS":
        instruction.memory_displ_size = 8
        return
    instruction.memory_base = Register.RBX
    if vector := re.fullmatch(r"MEM_VSIB\d+(.)", operand):
        instruction.memory_index = _VECTOR_INDEXES[vector[1]]
