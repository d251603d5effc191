"""Fill in a template from what iced-x86 knows of an instruction."""

import functools
import operator
import re
from collections.abc import Iterable
from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import Instruction, OpAccess, OpKind, Register, RegisterExt, RflagsBits

from llearn.blocks.x86 import template as t
from llearn.blocks.x86.template import Family, Op


def names_in(constants: object) -> dict[int, str]:
    """Invert one of iced-x86's modules of constants."""
    return {value: name for name, value in vars(constants).items() if name.isupper()}


MNEMONICS = {value: name.lower() for value, name in names_in(iced.Mnemonic).items()}
LEGACY_PREFIXES = bytes.fromhex("26 2e 36 3e 64 65 66 67 f0 f2 f3")
_PREFIXES = LEGACY_PREFIXES + bytes(range(0x40, 0x50))
_VEX_SIZES = {0xC5: 2, 0xC4: 3, 0x62: 4}
_HIGH_BYTES = (Register.AH, Register.BH, Register.CH, Register.DH)
# Move elimination applies to a `movzx` from these byte registers, and from no others.
_RENAMED_BYTES = (*range(Register.AL, Register.BL + 1), *range(Register.R8L, Register.R11L + 1))
_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_OTHER_FLAGS = RflagsBits.OF | RflagsBits.SF | RflagsBits.ZF | RflagsBits.AF | RflagsBits.PF
_EXCHANGES = (iced.Mnemonic.XCHG, iced.Mnemonic.FXCH)
_INFO = iced.InstructionInfoFactory()
_in_field_order = operator.itemgetter(*t.TEMPLATE.names or ())

_OPS = {
    Op.NOP: r"nop|reservednop|endbr\d+|fnop",
    Op.MOVE: r"mov|movzx",
    Op.SIGN_EXTEND: r"movsxd?|cdqe|cwde",
    Op.LEA: r"lea",
    Op.ADD: r"add|adc",
    Op.SUBTRACT: r"sub|sbb",
    Op.COMPARE: r"cmp",
    Op.INCREMENT: r"inc",
    Op.DECREMENT: r"dec",
    Op.NEGATE: r"neg",
    Op.NOT: r"not",
    Op.AND: r"and",
    Op.TEST: r"test",
    Op.OR: r"or",
    Op.XOR: r"xor",
    Op.SHIFT_LEFT: r"shl|sal",
    Op.SHIFT_RIGHT: r"shr",
    Op.SHIFT_SIGNED: r"sar",
    Op.MULTIPLY: r"imul",
    Op.SELECT: r"cmov\w+",
    Op.SET: r"set\w{1,3}",
    Op.PUSH: r"push",
    Op.POP: r"pop",
    Op.CALL: r"call",
    Op.RETURN: r"ret",
    Op.JUMP: r"jmp",
    Op.BRANCH: r"j\w+|loop\w*",
}
# A mnemonic belongs to the first family whose pattern it matches.
_FAMILIES = {
    Family.NOP: _OPS[Op.NOP],
    Family.MOVE: r"mov|xchg",
    Family.EXTEND: r"mov[sz]xd?|cdqe?|cwde?|cbw|cqo",
    Family.LEA: r"lea",
    Family.SHIFT: r"(s[ah][lr]|ro[lr]|rc[lr])[dx]?",
    Family.MULTIPLY: r"i?mulx?",
    Family.DIVIDE: r"i?div",
    Family.FLAG_READER: r"cmov\w+|set\w{1,3}|ad[co]x?|sbb",
    Family.BIT: r"bt[crs]?|bs[fr]|[lt]zcnt|popcnt|bswap|movbe|bextr|bzhi|bls\w+|pdep|pext|crc32",
    Family.PUSH: r"push",
    Family.POP: r"pop|leave",
    Family.CONTROL: r"j\w+|loop\w*|call|ret",
    Family.INTEGER: r"add|sub|cmp|inc|dec|neg|not|andn?|test|x?or|xadd|cmpxchg\w*",
    Family.X87: r"f\w+|wait",
    Family.FLOAT_DIVIDE: r"v?(div|sqrt)[ps][sdh]",
    Family.CONVERT: r"v?cvt\w+|v?mov[dq]|v?p?movmsk\w+",
    Family.VECTOR_MOVE: r"v?(mov(nt)?([au]?p[sd]|dq[au]?\d*|s[sd])|lddqu)",
    Family.VECTOR_LOGIC: r"v?(p?(andn?|x?or)(p[sd]|[dq])?|p?blend\w+)",
    Family.SHUFFLE: r"v?p?(shuf|unpck|perm|ack|alignr|broadcast|ins|extr|mov|s[lr]ldq)\w*",
    Family.FLOAT: r"v?\w+[ps][sdh]",
    Family.VECTOR_INTEGER: r"v?p(?!ause|refetch|opf|ushf)\w+",
}
_COPIES = r"mov|movzx|v?mov([au]p[sd]|dq[au]\d*)"
_ZEROING = r"xor|sub|v?p?xor(p[sd]|[dq])?|v?psub[bwdq]|v?pcmpgt[bwdq]"
_IGNORES_EQUAL_INPUTS = rf"{_ZEROING}|v?pcmpeq[bwdq]"


class _Mnemonic(NamedTuple):
    """What a mnemonic alone says about an instruction."""

    op: Op
    family: Family
    copies: bool
    zeroes: bool
    ignores_equal_inputs: bool


@functools.cache
def _mnemonic(number: int) -> _Mnemonic:
    def matches(pattern: str) -> bool:
        return bool(re.fullmatch(pattern, MNEMONICS[number]))

    return _Mnemonic(
        next((op for op, pattern in _OPS.items() if matches(pattern)), Op.OTHER),
        next((family for family, pattern in _FAMILIES.items() if matches(pattern)), Family.SYSTEM),
        matches(_COPIES),
        matches(_ZEROING),
        matches(_IGNORES_EQUAL_INPUTS),
    )


def _number(register: int) -> int:
    """llearn's number for one of iced-x86's registers. All widths of a register share one."""
    firsts = [
        (RegisterExt.is_gpr, 0),
        (RegisterExt.is_vector_register, t.FIRST_VECTOR),
        (RegisterExt.is_k, t.FIRST_MASK),
        (RegisterExt.is_mm, t.FIRST_MMX),
        (RegisterExt.is_st, t.FIRST_X87),
    ]
    for belongs, first in firsts:
        if belongs(register):
            return first + int(RegisterExt.number(RegisterExt.full_register(register)))
    return t.RIP if RegisterExt.is_ip(register) else t.NONE


_NUMBERS = {register: _number(register) for register in names_in(Register)}
_SIZES = {register: RegisterExt.size(register) for register in _NUMBERS}


def describe(
    instruction: Instruction, code: bytes, offsets: iced.ConstantOffsets
) -> tuple[object, ...]:
    """The fields of an instruction's `TEMPLATE` record, in order."""
    mnemonic = _mnemonic(instruction.mnemonic)
    info = _INFO.info(instruction)
    kinds = [instruction.op_kind(index) for index in range(instruction.op_count)]
    registers = [
        instruction.op_register(index)
        for index, kind in enumerate(kinds)
        if kind == OpKind.REGISTER
    ]
    only_registers = len(registers) == len(kinds) >= 2
    equal_inputs = only_registers and registers[-1] == registers[-2] and _SIZES[registers[0]] >= 4
    independent = equal_inputs and mnemonic.ignores_equal_inputs
    has_address = OpKind.MEMORY in kinds and mnemonic.op != Op.NOP
    accesses = [memory.access for memory in info.used_memory()]
    is_sized = has_address or instruction.is_string_instruction
    access_size = max(iced.MemorySizeExt.size(instruction.memory_size), 1) if is_sized else 8
    address = (instruction.memory_base, instruction.memory_index) if has_address else (0, 0)
    reads, writes = _dependencies(instruction, info, registers, address, independent)
    operands = [_operand(instruction, index, kind, access_size) for index, kind in enumerate(kinds)]
    if mnemonic.op == Op.SIGN_EXTEND and not operands:
        operands = [(t.RAX, 8), (t.RAX, 4)]
    (target, target_size), (source, source_size), *_ = [*operands, (t.NONE, 8), (t.NONE, 8)]
    prefixes = len(code) - len(code.lstrip(_PREFIXES))
    is_vex = code[prefixes] in _VEX_SIZES
    is_copy = mnemonic.copies and only_registers and target != source and min(target, source) >= 0
    high_byte = any(register in _HIGH_BYTES for register in registers)
    is_branch = mnemonic.op in (Op.CALL, Op.JUMP, Op.BRANCH)
    can_eliminate = (
        is_copy and target_size >= 4 and (source_size >= 4 or registers[1] in _RENAMED_BYTES)
    )
    fields = {
        "code": instruction.code,
        "family": _family(instruction, mnemonic, kinds, registers, target_size),
        "length": len(code),
        "opcode_offset": prefixes + _VEX_SIZES.get(code[prefixes], 0),
        "changes_length": 0x66 in code[:prefixes] and offsets.immediate_size == 2 and not is_branch,
        "displacement_offset": offsets.displacement_offset,
        "displacement_size": offsets.displacement_size,
        "immediate_offset": offsets.immediate_offset,
        "immediate_size": offsets.immediate_size,
        "is_vex": is_vex,
        "has_address": has_address,
        "base": _NUMBERS[address[0]],
        "index": _NUMBERS[address[1]],
        "scale": instruction.memory_index_scale,
        "is_thread_local": instruction.memory_segment in (Register.FS, Register.GS),
        "loads": any(access in _READS for access in accesses),
        "stores": any(access in _WRITES for access in accesses),
        "access_size": access_size,
        "stack_step": max(-8, min(8, instruction.stack_pointer_increment)),
        "names_stack_pointer": any(_NUMBERS[r] == t.RSP for r in (*registers, *address)),
        "x87_pops": instruction.fpu_stack_increment_info().increment,
        # With one operand, `imul` writes %rdx and %rax, which is not emulated.
        "op": Op.OTHER if mnemonic.op == Op.MULTIPLY and len(kinds) == 1 else mnemonic.op,
        "operand_count": len(kinds),
        "target": target,
        "source": source,
        "target_size": min(target_size, 64),
        "source_size": min(source_size, 64),
        "condition": instruction.condition_code,
        "reads": _padded(reads, t.MAX_READS),
        "writes": _padded(writes, t.MAX_WRITES),
        "is_copy": can_eliminate,
        "is_zeroing": equal_inputs and mnemonic.zeroes,
        "uses_high_byte": high_byte,
        "is_swap": instruction.mnemonic in _EXCHANGES and only_registers and target_size >= 4,
        "is_repeated": instruction.is_string_instruction
        and (instruction.has_rep_prefix or instruction.has_repne_prefix),
    }
    return tuple(_in_field_order(fields))


def _padded(registers: Iterable[int], length: int) -> tuple[int, ...]:
    return (*registers, *[t.NONE] * length)[:length]


def _operand(instruction: Instruction, index: int, kind: int, access_size: int) -> tuple[int, int]:
    """An operand's register number, or MEMORY or IMMEDIATE, and its size in bytes."""
    if kind == OpKind.REGISTER:
        register = instruction.op_register(index)
        return _NUMBERS[register], _SIZES[register]
    return (t.MEMORY, access_size) if kind == OpKind.MEMORY else (t.IMMEDIATE, 8)


def _family(
    instruction: Instruction, mnemonic: _Mnemonic, kinds: list[int], registers: list[int], size: int
) -> Family:
    family = mnemonic.family
    exchanges_memory = instruction.mnemonic == iced.Mnemonic.XCHG and OpKind.MEMORY in kinds
    if instruction.has_lock_prefix or exchanges_memory:
        return Family.ATOMIC
    if instruction.is_string_instruction:
        return Family.STRING
    if family == Family.SHIFT and kinds[-1] == OpKind.REGISTER and registers[-1] == Register.CL:
        return Family.VARIABLE_SHIFT
    if family == Family.DIVIDE and size == 8:
        return Family.WIDE_DIVIDE
    if family == Family.MOVE and kinds[-1] not in (OpKind.REGISTER, OpKind.MEMORY):
        return Family.CONSTANT
    return family


def _dependencies(
    instruction: Instruction,
    info: iced.InstructionInfo,
    operands: list[int],
    address: tuple[int, int],
    independent: bool,
) -> tuple[dict[int, None], dict[int, None]]:
    """The registers that an instruction waits for, and those that it writes, as ordered sets."""
    reads: dict[int, None] = {}
    writes: dict[int, None] = {}
    if _mnemonic(instruction.mnemonic).family in (Family.NOP, Family.CONTROL) and not operands:
        return dict.fromkeys(_flags(instruction.rflags_read)), writes
    if instruction.mnemonic in (iced.Mnemonic.VZEROUPPER, iced.Mnemonic.VZEROALL):
        return reads, writes
    # iced-x86 lists each address register as a read, but the template keeps those apart. The
    # stack engine tracks the implicit %rsp of a push or a pop, so that is no dependency either.
    in_address = [register for register in address if register]
    implicit_stack = instruction.is_stack_instruction and Register.RSP not in operands
    for used in info.used_registers():
        register, access = used.register, used.access
        number = _NUMBERS[register]
        if access == OpAccess.READ and register in in_address:
            in_address.remove(register)
        elif number >= 0 and not (implicit_stack and number == t.RSP):
            merges = access == OpAccess.COND_WRITE or (number < 16 and _SIZES[register] < 4)
            if (access in _READS or merges) and not independent:
                reads[number] = None
            if access in _WRITES:
                writes[number] = None
    if instruction.fpu_stack_increment_info().increment < 0:
        writes[t.FIRST_X87 + t.X87_REGISTERS - 1] = None  # The push then makes this the top.
    reads |= dict.fromkeys(_flags(instruction.rflags_read))
    writes |= dict.fromkeys(_flags(instruction.rflags_modified))
    return reads, writes


def _flags(bits: int) -> list[int]:
    """The flag registers that some RFLAGS bits lie in. Cores rename the carry flag on its own."""
    parts = ((t.CARRY, RflagsBits.CF), (t.OTHER_FLAGS, _OTHER_FLAGS))
    return [register for register, mask in parts if bits & mask]
