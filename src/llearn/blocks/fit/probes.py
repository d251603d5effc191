"""Make microbenchmarks: small blocks that show an instruction form's latency or throughput."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import OpKind, RegisterExt

from llearn.blocks.model.schedule import Schedule
from llearn.blocks.x86 import forms

# The destinations that a burst cycles through, as offsets from the example's own. They skip the
# registers of its source operands.
_GENERAL_DESTINATIONS = (0, 3, 4, 5, 6, 7)
_VECTOR_DESTINATIONS = (0, *range(4, 15))
_BURST_LENGTH = 48
_SPECIAL = ("is_privileged", "is_string_instruction", "is_stack_instruction", "is_vsib")


class Probe(NamedTuple):
    """The microbenchmarks for one form."""

    form: int
    chains: list[bytes]
    """Blocks of one instruction. If that depends on its own result, its time is its latency."""
    burst: bytes
    """Many copies that are as independent as possible, whose time shows the throughput."""


def probes(schedule: Schedule) -> Iterator[Probe]:
    """Make a probe for each form that the CPU has, and that can run over and over."""
    for form, example in forms.examples():
        instruction = iced.Decoder(64, example).decode()
        uses_x87 = iced.CpuidFeature.FPU in instruction.cpuid_features()
        is_special = uses_x87 or any(getattr(instruction, name) for name in _SPECIAL)
        is_plain = instruction.flow_control == iced.FlowControl.NEXT and not is_special
        if schedule.latency[form] >= 0 and is_plain and instruction.op_count:
            has_memory_operand = form % 2 == 1
            chains = [] if has_memory_operand else [example, *_self_dependent(instruction)]
            with suppress(ValueError):  # A form with fixed registers cannot be varied.
                yield Probe(form, chains, _burst(instruction))


def _self_dependent(instruction: iced.Instruction) -> list[bytes]:
    """A list of the instruction with its destination as its last source, if that encodes."""
    operands = [instruction.op_register(index) for index in range(instruction.op_count)]
    last = max((index for index, register in enumerate(operands) if register), default=0)
    if not (last and operands[0]):
        return []
    changed = instruction.copy()
    shift = RegisterExt.number(operands[0]) - RegisterExt.number(operands[last])
    changed.set_op_register(last, operands[last] + shift)
    with suppress(ValueError):
        return [_encoded(changed)]
    return []


def _burst(instruction: iced.Instruction) -> bytes:
    copies = []
    is_vector = RegisterExt.is_vector_register(instruction.op0_register)
    destinations = _VECTOR_DESTINATIONS if is_vector else _GENERAL_DESTINATIONS
    for number, step in zip(range(_BURST_LENGTH), itertools.cycle(destinations)):
        copy = instruction.copy()
        if copy.op0_kind == OpKind.REGISTER:
            copy.op0_register += step
        elif copy.op0_kind == OpKind.MEMORY:
            copy.memory_displacement = number * iced.MemorySizeExt.size(copy.memory_size)
            copy.memory_displ_size = 1
        copies.append(_encoded(copy))
    return b"".join(copies)


def _encoded(instruction: iced.Instruction) -> bytes:
    encoder = iced.Encoder(64)
    encoder.encode(instruction, 0)
    return bytes(encoder.take_buffer())
