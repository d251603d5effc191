"""A path round a loop as a list of instructions, which can be edited and predicted again."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import iced_x86 as iced
from iced_x86 import FlowControl, OpAccess, OpKind, Register, RegisterExt

from llearn.blocks.loops.graph import CALLS
from llearn.blocks.predict.predictor import Predictions, Predictor
from llearn.blocks.x86.code import MachineCode
from llearn.blocks.x86.describe import MNEMONICS

_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_VECTOR_BYTES = 16
_BITWISE_OR_MOVE = ("mov", "and", "or", "xor", "pxor", "zero")


@dataclass(frozen=True, eq=False)
class Step:
    """One instruction of a path."""

    address: int
    """Where it is in its function."""
    instruction: iced.Instruction
    code: bytes
    """Its bytes in the path, in which a jump's target says whether it is taken."""
    text: str
    callee: str = ""
    """The function that it calls, if that is known."""

    @property
    def mnemonic(self) -> str:
        """Its name in Intel's manual, without the `v` of its AVX form."""
        return MNEMONICS[self.instruction.mnemonic].removeprefix("v")

    @property
    def is_call(self) -> bool:
        return self.instruction.flow_control in CALLS

    @property
    def is_move(self) -> bool:
        return self.mnemonic.startswith(("mov", "broadcast", "pbroadcast"))

    @property
    def is_vector(self) -> bool:
        """Whether it works on several elements at once.

        Scalar code too copies whole registers, and changes signs with a vector of constants.
        """
        name = self.mnemonic
        if self.stores and self.bytes_moved >= _VECTOR_BYTES:
            return bool(self.instruction.memory_base != Register.RSP)
        if name.startswith(_BITWISE_OR_MOVE) or not any(map(is_vector_register, self.writes)):
            return False
        return name.startswith("p") or name.endswith(("ps", "pd"))

    @functools.cached_property
    def memory_operand(self) -> int | None:
        """The number of the operand through which it loads or stores."""
        numbers = range(self.instruction.op_count)
        number = next((n for n in numbers if self.instruction.op_kind(n) == OpKind.MEMORY), None)
        is_used = number is not None and self._info.op_access(number) in (*_READS, *_WRITES)
        return number if is_used else None

    @property
    def loads(self) -> bool:
        number = self.memory_operand
        return number is not None and self._info.op_access(number) in _READS

    @property
    def stores(self) -> bool:
        number = self.memory_operand
        return number is not None and self._info.op_access(number) in _WRITES

    @property
    def bytes_moved(self) -> int:
        """The size of its memory operand."""
        return int(iced.MemorySizeExt.size(self.instruction.memory_size))

    @functools.cached_property
    def reads(self) -> frozenset[int]:
        """The whole registers that it reads, with those of its address."""
        return self._registers(_READS)

    @functools.cached_property
    def writes(self) -> frozenset[int]:
        return self._registers(_WRITES)

    def register(self, operand: int) -> int | None:
        """The whole register of an operand that is a register."""
        if self.instruction.op_kind(operand) != OpKind.REGISTER:
            return None
        return int(RegisterExt.full_register(self.instruction.op_register(operand)))

    def changed_to(self, instruction: iced.Instruction) -> Step:
        """Another instruction in its place. Raise `ValueError` if that has no encoding."""
        return replace(self, instruction=instruction, code=_encoded(instruction, instruction.ip))

    @functools.cached_property
    def _info(self) -> iced.InstructionInfo:
        return iced.InstructionInfoFactory().info(self.instruction)

    def _registers(self, accesses: Sequence[int]) -> frozenset[int]:
        used = (use.register for use in self._info.used_registers() if use.access in accesses)
        return frozenset(map(RegisterExt.full_register, used))


def is_vector_register(register: int) -> bool:
    """Whether a whole register is one of those for floating-point and vector values."""
    return bool(Register.ZMM0 <= register <= Register.ZMM31)


def steps_of(code: bytes, addresses: Iterable[int], texts: Iterable[str]) -> list[Step]:
    """Cut a block into steps, given the address and the text of each instruction."""
    instructions = iced.Decoder(64, code)
    return [
        Step(address, instruction, code[instruction.ip : instruction.next_ip], text)
        for instruction, address, text in zip(instructions, addresses, texts, strict=True)
    ]


def block_of(steps: Iterable[Step]) -> bytes:
    """The bytes of some steps. An operand relative to %rip keeps the address that it had."""
    code = bytearray()
    for step in steps:
        instruction = step.instruction
        moves = (
            instruction.is_ip_rel_memory_operand and instruction.flow_control == FlowControl.NEXT
        )
        code += _encoded(instruction, len(code)) if moves else step.code
    return bytes(code)


def predict_paths(paths: Iterable[Iterable[Step]], predictor: Predictor) -> Predictions:
    """Predict one iteration of each of some paths."""
    code = MachineCode.from_hex([block_of(steps).hex() for steps in paths])
    return predictor.predict(predictor.decode(code))


def cycles_of(steps: Iterable[Step], predictor: Predictor) -> float | None:
    """The predicted cycles of one iteration of a path."""
    predictions = predict_paths([steps], predictor)
    return None if predictions.errors else float(predictions.cycles[0])


def _encoded(instruction: iced.Instruction, address: int) -> bytes:
    encoder = iced.Encoder(64)
    encoder.encode(instruction, address)
    return bytes(encoder.take_buffer())
