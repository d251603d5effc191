"""Make microbenchmarks: small blocks that show an instruction form's latency or throughput."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import Code, Mnemonic, OpKind, Register, RegisterExt

from llearn.blocks.model.schedule import LACKED, Schedule
from llearn.blocks.x86 import forms

# The destinations that a burst cycles through, as offsets from the example's own. They skip the
# registers of its source operands.
_GENERAL_DESTINATIONS = (0, 3, 4, 5, 6, 7)
_VECTOR_DESTINATIONS = (0, 4, 5, *range(7, 15))
_BURST_LENGTH = 48
_ON_THE_STACK = (Mnemonic.PUSH, Mnemonic.POP, Mnemonic.PUSHFQ)
# These would change the state that the harness itself runs in.
_UNSAFE = (Mnemonic.WRFSBASE, Mnemonic.WRPKRU)
_LOAD_ONE = iced.Instruction.create_reg(Code.FLD_STI, Register.ST1)
_DISCARD = iced.Instruction.create_reg(Code.FSTP_STI, Register.ST0)
HELPER_FORMS = [forms.form_of(helper.code) for helper in (_LOAD_ONE, _DISCARD)]
"""The forms that keep the x87 stack level in the probes of others."""


class Probe(NamedTuple):
    """The microbenchmarks for one form."""

    form: int
    alone: bytes
    """One instruction. If it reads its destination, its time is the latency from that."""
    chain: bytes | None
    """One instruction whose last source is its destination, if that can be encoded."""
    copies: list[bytes]
    """Many copies that are as independent as possible."""
    has_other_source: bool
    """Whether it reads a register or memory besides its destination."""

    @property
    def burst(self) -> bytes:
        """The copies as one block, whose time shows the throughput."""
        return b"".join(self.copies)


def probes() -> Iterator[Probe]:
    """Make a probe for each form that a user's program can run over and over."""
    for form, example in forms.examples():
        instruction = iced.Decoder(64, example).decode()
        if instruction.mnemonic == Mnemonic.LEA:  # Without this, it could be eliminated as a move.
            instruction.memory_displacement, instruction.memory_displ_size = 8, 1
        if _can_repeat(instruction):
            sources = {instruction.op_kind(index) for index in range(1, instruction.op_count)}
            has_other_source = bool(sources & {OpKind.REGISTER, OpKind.MEMORY})
            alone, chain = prepared(instruction), _chain(instruction)
            yield Probe(form, alone, chain, _copies(instruction), has_other_source)


def probes_for(schedule: Schedule) -> list[Probe]:
    """The probes of the forms that a CPU has."""
    return [probe for probe in probes() if schedule.latency[probe.form] != LACKED]


def _can_repeat(instruction: iced.Instruction) -> bool:
    if instruction.is_stack_instruction and instruction.mnemonic not in _ON_THE_STACK:
        return False
    is_plain = instruction.flow_control == iced.FlowControl.NEXT and not instruction.is_privileged
    return is_plain and instruction.mnemonic not in _UNSAFE


def prepared(instruction: iced.Instruction) -> bytes:
    """An instruction, with whatever keeps it doing its usual work when it is repeated."""
    pushes = -instruction.fpu_stack_increment_info().increment
    before, after = [_LOAD_ONE] * -pushes, [_DISCARD] * pushes
    if instruction.is_vsib:
        before = _gather_inputs(instruction)
    return b"".join(map(forms.encoded, [*before, instruction, *after]))


def _gather_inputs(gather: iced.Instruction) -> list[iced.Instruction]:
    """Instructions that clear a gather's indices, and set the mask that each run of it clears."""
    create = iced.Instruction.create_reg_reg_reg
    index = Register.XMM0 + RegisterExt.number(gather.memory_index)
    clear = create(Code.VEX_VPXOR_XMM_XMM_XMMM128, index, index, index)
    if gather.op_mask:
        return [clear, create(Code.VEX_KXNORW_KR_KR_KR, gather.op_mask, Register.K0, Register.K0)]
    mask = Register.YMM0 + RegisterExt.number(gather.op2_register)
    return [clear, create(Code.VEX_VPCMPEQD_YMM_YMM_YMMM256, mask, mask, mask)]


def _chain(instruction: iced.Instruction) -> bytes | None:
    """The instruction with its last source as its destination, and its other operands apart."""
    operands = [instruction.op_register(index) for index in range(instruction.op_count)]
    last = max((index for index, register in enumerate(operands) if register), default=0)
    if not (last and operands[0]) or instruction.is_vsib or RegisterExt.is_st(operands[0]):
        return None
    changed = instruction.copy()
    target, source = (RegisterExt.full_register(operands[index]) for index in (0, last))
    shift = RegisterExt.number(target) - RegisterExt.number(source)
    changed.set_op_register(last, operands[last] + shift)
    with suppress(ValueError):
        return forms.encoded(changed)
    return None


def _copies(instruction: iced.Instruction) -> list[bytes]:
    is_vector = RegisterExt.is_vector_register(instruction.op0_register)
    destinations = _VECTOR_DESTINATIONS if is_vector else _GENERAL_DESTINATIONS
    size = iced.MemorySizeExt.size(instruction.memory_size)
    # The area of a saved state is too large to give each copy its own.
    stride = 1 << (size - 1).bit_length() if 0 < size <= 64 else 0
    copies = []
    for number in range(_BURST_LENGTH):
        copy = instruction.copy()
        if copy.op0_kind == OpKind.REGISTER and not RegisterExt.is_st(copy.op0_register):
            copy.op0_register += destinations[number % len(destinations)]
        elif copy.op0_kind == OpKind.MEMORY and copy.memory_base:
            copy.memory_displacement, copy.memory_displ_size = number * stride, 1
        try:
            copies.append(prepared(copy))
        except ValueError:  # The register is fixed, or its kind has too few.
            copies.append(prepared(instruction))
    return copies
