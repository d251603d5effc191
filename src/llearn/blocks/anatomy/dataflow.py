"""Work out how a loop's addresses and values change from one iteration to the next.

One iteration is run on symbols. A value is a sum of unknowns, each times a whole number. An unknown
is what a register or a place in memory held when the iteration began, or the result of an
instruction that is not linear.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from iced_x86 import OpKind, Register, RegisterExt

from llearn.blocks.anatomy.steps import Step, is_vector_register
from llearn.blocks.x86.text import signed_64

_ONE = "one"
"""The unknown whose factor is a value's constant term."""
_COPIES = ("mov", "movsxd", "movsx", "movzx")
_CALLER_SAVED = (
    *(Register.RAX, Register.RCX, Register.RDX, Register.RSI, Register.RDI),
    *range(Register.R8, Register.R11 + 1),
    *range(Register.ZMM0, Register.ZMM31 + 1),
)


class Uneven(Enum):
    """A change in each iteration that is no constant in the code."""

    RUN_TIME = "the same in every iteration, but known only at run time"
    IRREGULAR = "irregular"


type Stride = int | Uneven
type Value = frozendict[object, int]


@dataclass(frozen=True)
class _Cell:
    """A place in memory."""

    address: Value


@dataclass(frozen=True, eq=False)
class _Result:
    """What an instruction that is not linear gave."""

    sources: frozenset[object] | None
    """The registers and cells that it depends on. None if it may be anything."""


@dataclass(frozen=True)
class Access:
    """A load or a store."""

    step: Step
    address: Value
    stride: Stride
    is_on_stack: bool
    """Whether it is at a fixed place in the stack frame."""


class Dataflow:
    """The memory accesses and the changing values of one path round a loop."""

    def __init__(self, path: Sequence[Step], others: Collection[Step], has_frame_pointer: bool):
        """`others` are the loop's instructions that are not on the path."""
        self.path = path
        self._frame_bases = (Register.RSP, Register.RBP) if has_frame_pointer else (Register.RSP,)
        self._written_elsewhere = {register for step in others for register in step.writes}
        self._held: dict[object, Value] = {}
        self._last_operands: dict[int, Value] = {}
        self._strides: dict[object, Stride] = {Register.RSP: 0, _ONE: 0}
        addresses = []
        for step in path:
            if step.memory_operand is not None:
                addresses.append((step, self._address(step)))
            self._run(step)
        self.accesses = [
            Access(step, address, self._stride(address), self._is_on_stack(step))
            for step, address in addresses
        ]

    def last_operand_is_constant(self, step: Step) -> bool:
        """Whether a step's last operand, such as a divisor, is the same in every iteration."""
        return self._stride(self._last_operands[step.address]) == 0

    def stride_of_register(self, register: int) -> Stride:
        """What each iteration adds to a register, if it holds one value all the way round."""
        writers = sum(register in step.writes for step in self.path)
        return self._stride_of(register) if writers <= 1 else Uneven.IRREGULAR

    def work_ratio(self, other: Dataflow) -> float | None:
        """How many of this loop's iterations one of another build's stands for, if that shows.

        A loop that is unrolled or vectorised takes longer strides through all of its arrays.
        """
        ours, theirs = self._array_strides(), other._array_strides()
        if not ours and not theirs:
            # GCC's vector loops count their own iterations, and not the source's.
            if any(step.is_vector for step in self.path):
                return None
            ours, theirs = self._counter_strides(), other._counter_strides()
            if any(step.is_vector for step in other.path) and ours == theirs:
                return None
        if not ours and not theirs:
            return 1 if len(self.accesses) == len(other.accesses) else None
        if not ours or not theirs:
            return None
        ratio = min(theirs) / min(ours)
        return ratio if ratio == max(theirs) / max(ours) else None

    def _array_strides(self) -> set[int]:
        return {abs(a.stride) for a in self.accesses if isinstance(a.stride, int) and a.stride}

    def _counter_strides(self) -> set[int]:
        strides = (self._stride_of(held) for held in self._held if isinstance(held, int))
        return {abs(stride) for stride in strides if isinstance(stride, int) and stride}

    def _is_on_stack(self, step: Step) -> bool:
        instruction = step.instruction
        return instruction.memory_base in self._frame_bases and not instruction.memory_index

    def _run(self, step: Step) -> None:
        operands = list(self._operands(step))
        if operands:
            self._last_operands[step.address] = operands[-1]
        linear = self._linear(step, operands)
        target: object = _Cell(self._address(step)) if step.stores else None
        if linear is not None:
            self._held[target or step.register(0)] = linear
            return
        if step.is_call:
            self._held |= {register: _unknown(_Result(None)) for register in _CALLER_SAVED}
            return
        inputs = [self._value(register) for register in step.reads]
        if step.loads:
            inputs.append(self._value(_Cell(self._address(step))))
        if step.is_move and len(operands) == 2:
            inputs = operands[1:]
        for holder in filter(None, (*step.writes - {Register.RSP}, target)):
            self._held[holder] = _unknown(_result_of(inputs))

    def _linear(self, step: Step, operands: list[Value]) -> Value | None:
        """What a step leaves in its first operand, if that is a linear sum."""
        if any(map(is_vector_register, step.writes | step.reads)):
            return None
        match step.mnemonic, operands:
            case name, [_, source] if name in _COPIES:
                return source
            case "lea", _:
                return self._address(step)
            case "add", [target, source]:
                return _sum(target, source)
            case "sub", [target, source]:
                return _sum(target, source, -1)
            case "inc" | "dec", [target]:
                return _sum(target, _constant(1 if step.mnemonic == "inc" else -1))
            case "xor", [target, source] if target == source:
                return _constant(0)
            case "shl", [target, count] if count.keys() == {_ONE}:
                return _sum(_constant(0), target, 1 << (count[_ONE] & 63))
            case "imul", [_, source, factor] if factor.keys() == {_ONE}:
                return _sum(_constant(0), source, factor[_ONE])
        return None

    def _operands(self, step: Step) -> Iterator[Value]:
        instruction = step.instruction
        for number in range(instruction.op_count):
            kind = instruction.op_kind(number)
            if kind == OpKind.REGISTER:
                yield self._value(step.register(number))
            elif kind == OpKind.MEMORY:
                yield self._value(_Cell(self._address(step)))
            elif OpKind.IMMEDIATE8 <= kind <= OpKind.IMMEDIATE32TO64:
                yield _constant(signed_64(instruction.immediate(number)))

    def _address(self, step: Step) -> Value:
        instruction = step.instruction
        address = _constant(signed_64(instruction.memory_displacement))
        parts = (
            (instruction.memory_base, 1),
            (instruction.memory_index, instruction.memory_index_scale),
        )
        for register, scale in parts:
            if register not in (Register.NONE, Register.RIP):
                address = _sum(address, self._value(RegisterExt.full_register(register)), scale)
        return address

    def _value(self, holder: object) -> Value:
        return self._held.get(holder, _unknown(holder))

    def _stride(self, value: Value) -> Stride:
        total, is_known = 0, True
        for unknown, factor in value.items():
            stride = self._stride_of(unknown)
            if stride == Uneven.IRREGULAR:
                return stride
            if isinstance(stride, int):
                total += factor * stride
            else:
                is_known = False
        return total if is_known else Uneven.RUN_TIME

    def _stride_of(self, unknown: object) -> Stride:
        if unknown not in self._strides:
            # An unknown that is met again on the way depends on itself, but not by adding to it.
            self._strides[unknown] = Uneven.IRREGULAR
            self._strides[unknown] = self._new_stride_of(unknown)
        return self._strides[unknown]

    def _new_stride_of(self, unknown: object) -> Stride:
        if isinstance(unknown, _Result):
            sources = unknown.sources
            is_fixed = sources is not None and all(self._stride_of(each) == 0 for each in sources)
            return 0 if is_fixed else Uneven.IRREGULAR
        if unknown in self._written_elsewhere:
            return Uneven.IRREGULAR
        if isinstance(unknown, _Cell) and self._stride(unknown.address) != 0:
            return Uneven.IRREGULAR
        last = self._value(unknown)
        if last.get(unknown) != 1:
            return self._stride(last)
        added = _sum(last, _unknown(unknown), -1)
        if added.keys() <= {_ONE}:
            return added.get(_ONE, 0)
        return Uneven.RUN_TIME if self._stride(added) == 0 else Uneven.IRREGULAR


def _result_of(inputs: list[Value]) -> _Result:
    sources: set[object] = set()
    for unknown in (unknown for value in inputs for unknown in value):
        if not isinstance(unknown, _Result):
            sources.add(unknown)
        elif unknown.sources is None:
            return _Result(None)
        else:
            sources |= unknown.sources
    return _Result(frozenset(sources))


def _unknown(unknown: object) -> Value:
    return frozendict({unknown: 1})


def _constant(number: int) -> Value:
    return frozendict({_ONE: number} if number else {})


def _sum(first: Value, second: Value, factor: int = 1) -> Value:
    terms = {key: first.get(key, 0) + factor * second.get(key, 0) for key in (*first, *second)}
    return frozendict({key: term for key, term in terms.items() if term})
