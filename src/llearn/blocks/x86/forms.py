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
FEATURE_NAMES = names_in(iced.CpuidFeature)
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
_VECTOR_BYTES = {"X": 16, "Y": 32, "Z": 64}
_GATHER = re.compile(
    r"E?VEX_VP?(GATHER|SCATTER)(?P<index>[DQ])(?P<data>[DQ]|P[SD])_.*VM\d\d(?P<indices>[XYZ]).*"
)
_SYNONYMS = {
    r"SAL(_.*)": r"SHL\1",
    r"(.*)_(F[67]R1|D[C-F][CD][08])$": r"\1",
    r"FSTPNCE": "FSTP",
    r"MOV([SZ])X_R16_RM16": r"MOV\1X_R16_RM8",
    r"MOVSXD_R(16|32)_.*": r"MOV_R\1_RM\1",
    r"BSWAP_R16": "BSWAP_R32",
    r"PREFETCHRESERVED\d": "PREFETCHW",
}


def form_of[Codes: (int, Array)](code: Codes, *, memory: bool = False) -> Codes:
    """The number of a code's form: even with registers only, and odd with a memory operand."""
    return 2 * code + 1 if memory else 2 * code


def name_of(form: int) -> str:
    """A form's name, such as `add_rm64_imm8/r`, `vaddps_xmm_xmm_xmmm128/m` or `gather8/m`."""
    name = CODE_NAMES.get(form // 2, "").lower().removeprefix("evex_").removeprefix("vex_")
    if elements := gathered_elements(form):
        name = f"{'gather' if 'gather' in name else 'scatter'}{elements}"
    return f"{name}/{'m' if form % 2 else 'r'}"


def gathered_elements(form: int) -> int:
    """How many elements a gather or a scatter moves. It is 0 for any other form."""
    parts = _GATHER.fullmatch(CODE_NAMES.get(form // 2, ""))
    if not parts:
        return 0
    if parts["index"] == "Q":
        return _VECTOR_BYTES[parts["indices"]] // 8
    data_bytes = max(_VECTOR_BYTES[size] for size in re.findall(r"_([XYZ])MM", parts[0]))
    return data_bytes // (8 if parts["data"] in ("Q", "PD") else 4)


def synonyms() -> Iterator[tuple[int, int]]:
    """Give pairs of forms, each a rare encoding and the usual one that costs the same."""
    for code, name in CODE_NAMES.items():
        for pattern, usual in _SYNONYMS.items():
            if re.match(pattern, name) and hasattr(
                iced.Code, other := re.sub(pattern, usual, name)
            ):
                for memory in (False, True):
                    yield (
                        form_of(code, memory=memory),
                        form_of(getattr(iced.Code, other), memory=memory),
                    )


def features_of_code(code: int) -> list[int]:
    """The CPUID features that an instruction needs."""
    instruction = iced.Instruction()
    instruction.code = code
    return list(instruction.cpuid_features())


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
    return encoded(instruction)


def encoded(instruction: iced.Instruction, address: int = 0) -> bytes:
    """An instruction's bytes at an address. Raise `ValueError` if it has none."""
    encoder = iced.Encoder(64)
    encoder.encode(instruction, address)
    return bytes(encoder.take_buffer())


def _set_address(instruction: iced.Instruction, operand: str) -> None:
    if operand == "MEM_OFFS":
        instruction.memory_displ_size = 8
        return
    instruction.memory_base = Register.RBX
    if vector := re.fullmatch(r"MEM_VSIB\d+(.)", operand):
        instruction.memory_index = _VECTOR_INDEXES[vector[1]]
