"""Turn a block into programs for the harness: code that runs it a few times, and many more.

The difference between the two runs is the time of the extra iterations, without that of starting
and stopping.
"""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import iced_x86 as iced
from iced_x86 import FlowControl, Mnemonic, OpKind, RegisterExt

from llearn.blocks.measure.harness import PROGRAM
from llearn.blocks.measure.paths import forced, is_path
from llearn.blocks.model.correction import MemoryAssumption
from llearn.blocks.predict.bounds.values import BHIVE_POINTER, BHIVE_STACK
from llearn.blocks.x86.template import GENERAL_REGISTERS, RBP, RCX, RDX, RSP
from llearn.blocks.x86.text import signed_64

MAX_BYTES = 1 << 15
# The instructions of the short and the long run. The short one fills the reorder buffer, and both
# together stay in the instruction cache.
_UNROLLED_INSTRUCTIONS = (400, 2000)
_LOOP_INSTRUCTIONS = (4000, 16000)
_FEW_ITERATIONS = 32
_SPARE_PAGES, _MOST_PAGES = 6, 512
_STOP = bytes.fromhex("0faee8 0f31")  # lfence; rdtsc
_JUMP, _RETURN = b"\xe9", bytes.fromhex("ff2500000000")  # The harness appends the target.
_LINE = 64
_NOP_SLED = b"\x90" * _LINE
# Under `distinct`, each register points into its own page, at its own offset. A pointer that is
# loaded from memory points to some line in four pages.
_FIRST_POINTER, _POINTER_STEP = 0x3000100, 0x11000 + 3 * _LINE
_LOADED_POINTER, _LOADED_SPREAD = 0x2000000, 0x3FC0
_SMALL_NUMBER = 16
_VARIABLES_OFFSET = 1 << 21  # From the code to the data that it addresses through %rip.
_DIRECT = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH)
_LEAVING = (*_DIRECT, FlowControl.INDIRECT_BRANCH, FlowControl.INDIRECT_CALL, FlowControl.RETURN)
_INFO = iced.InstructionInfoFactory()


class CannotRunError(Exception):
    """A block cannot be measured. The message says why."""


@dataclass(frozen=True)
class TimingProgram:
    """One way to time a block: the harness's `Program` structure, followed by its code."""

    data: bytes
    iterations: int
    """How many more iterations the long run has than the short one."""
    is_shortest: bool
    """Whether no later program has fewer iterations with the same starting registers."""


class RepeatableBlock:
    """A block, changed at its end so that it can run again and again.

    A forward branch at the end becomes one that is never taken. A loop's own branch is replaced by
    a counted one. Any other jump, call or return at the end is left out. A path through a loop has
    its other branches forced.
    """

    def __init__(self, block: bytes, loop: bool) -> None:
        if len(block) > MAX_BYTES:
            raise CannotRunError("the block is over 32 kB")
        self._instructions, self._offsets = _decode(block)
        self._path = block if is_path(self._instructions) else None
        if self._path:
            if any(i.is_call_near or i.is_call_near_indirect for i in self._instructions):
                raise CannotRunError("it calls a function")
            block = forced(self._instructions)
            self._instructions, self._offsets = _decode(block)
        last = self._instructions[-1]
        goes_back = last.flow_control in _DIRECT and _target(last) < len(block)
        self.is_loop = loop or goes_back
        self._had_branch = last.flow_control == FlowControl.CONDITIONAL_BRANCH
        tail = b""
        if _leaves(last) and not _stays_inside(last, len(block)):
            self._instructions.pop()
            if self._had_branch and self.is_loop:
                self._drop_loop_test()
            elif self._had_branch:
                tail = b"\x70\x00" if len(last) < 6 else b"\x0f\x80" + bytes(4)  # jo
        end = self._instructions[-1].next_ip if self._instructions else 0
        self.code = block[:end] + tail
        if not (self.code or self.is_loop):
            raise CannotRunError("it is only a jump, a call or a return")
        starts = {end, *(instruction.ip for instruction in self._instructions)}
        for instruction in filter(_leaves, self._instructions):
            if instruction.flow_control not in _DIRECT or _target(instruction) not in starts:
                raise CannotRunError(f"it jumps away at byte {instruction.ip}")
        free = {*range(GENERAL_REGISTERS)} - _registers_of(self._instructions) - {RSP}
        if self.is_loop and not free:
            raise CannotRunError("it leaves no register to count the loop with")
        self._counter = min(free, default=0)

    @property
    def timed(self) -> bytes:
        """The bytes that the measurement describes."""
        if self._path:
            return self._path
        return self._as_loop(self.code) if self.is_loop and self._had_branch else self.code

    @property
    def taken_branches(self) -> int:
        """How many branches an iteration is made to take."""
        return self.is_loop + sum(
            i.mnemonic in (Mnemonic.JMP, Mnemonic.JNO) for i in self._instructions
        )

    def programs(self, memory: MemoryAssumption) -> Iterator[TimingProgram]:
        """Give the best program first, and then fallbacks for a block that is slow or faults."""
        instruction_count = sum(i.mnemonic != Mnemonic.INT3 for i in self._instructions)
        size = max(instruction_count + self.is_loop, len(self._path or self.code) // 6, 1)
        short, long = _LOOP_INSTRUCTIONS if self.is_loop else _UNROLLED_INSTRUCTIONS
        pages = _SPARE_PAGES + sum(len(_INFO.info(i).used_memory()) for i in self._instructions)
        for registers in self._starting_values(memory):
            few, many = math.ceil(short / size), max(math.ceil(long / size), 2)
            # With fewer iterations, a pointer that advances stays in the first-level cache.
            while many > _FEW_ITERATIONS:
                yield self._program(memory, registers, (few, many), pages)
                few, many = math.ceil(few / 4), many // 4
            yield self._program(memory, registers, (few, many), _MOST_PAGES)

    def _drop_loop_test(self) -> None:
        """Drop a last comparison or count that only the loop's branch needed. `dec` replaces it."""
        *others, last = self._instructions or [iced.Instruction()]
        kinds = [last.op_kind(index) for index in range(last.op_count)]
        compares = last.mnemonic in (Mnemonic.CMP, Mnemonic.TEST)
        counts = last.mnemonic in (Mnemonic.INC, Mnemonic.DEC, Mnemonic.ADD, Mnemonic.SUB)
        is_private = not _registers_of([last]) & _registers_of(others)
        if OpKind.MEMORY not in kinds and (compares or (counts and is_private)):
            self._instructions.pop()

    def _as_loop(self, code: bytes) -> bytes:
        """Append a `dec` of the counter, and a `jnz` to the start."""
        code += bytes([0x48 | self._counter >> 3, 0xFF, 0xC8 | self._counter & 7])
        if len(code) + 2 <= 128:
            return code + struct.pack("<Bb", 0x75, -len(code) - 2)
        return code + struct.pack("<BBi", 0x0F, 0x85, -len(code) - 6)

    def _starting_values(self, memory: MemoryAssumption) -> Iterator[list[int]]:
        """The general registers' values to try, best first."""
        if memory == "bhive":
            stack = {RSP: BHIVE_STACK, RBP: BHIVE_STACK - 16}
            yield [stack.get(number, BHIVE_POINTER) for number in range(GENERAL_REGISTERS)]
            return
        pointers = [_FIRST_POINTER + _POINTER_STEP * n for n in range(GENERAL_REGISTERS)]
        if numbers := _integer_registers(self._instructions):
            small = dict.fromkeys(numbers, 2 * _SMALL_NUMBER)
            if RDX in small:
                small[RDX] = _SMALL_NUMBER  # Below any divisor, so that a quotient fits.
            yield [small.get(number, pointer) for number, pointer in enumerate(pointers)]
        yield pointers

    def _program(
        self, memory: MemoryAssumption, registers: list[int], counts: tuple[int, int], pages: int
    ) -> TimingProgram:
        starts = [list(registers), list(registers)]
        entries: tuple[int, ...]
        if self.is_loop:
            code, entries = self._as_loop(self._copies(memory, 1, 0)) + _STOP, (0, 0, 0)
            starts[0][self._counter], starts[1][self._counter] = counts
        else:
            code, entries = self._unrolled(memory, *counts)
        code += _RETURN
        uses_x87 = any(RegisterExt.is_st(register) for register in _used(self._instructions))
        loaded = (BHIVE_POINTER, 0) if memory == "bhive" else (_LOADED_POINTER, _LOADED_SPREAD)
        fields = (*entries, len(code), pages, 0, memory == "bhive", uses_x87, *loaded)
        return TimingProgram(
            struct.pack(PROGRAM, *starts[0], *starts[1], *fields) + code,
            counts[1] - counts[0],
            pages == _MOST_PAGES,
        )

    def _unrolled(
        self, memory: MemoryAssumption, short: int, long: int
    ) -> tuple[bytes, tuple[int, ...]]:
        """The code of both runs, and their two entry offsets and the step between rounds.

        Unrolled code must go through the decoders. A core switches to its micro-op cache only at a
        jump to code that is cached, so each round enters a row of `nop`s at one that has never run.
        """
        first = _NOP_SLED + self._copies(memory, short, len(_NOP_SLED)) + _STOP + _JUMP
        second_at = (len(first) + 4 + _LINE - 1) // _LINE * _LINE
        second = _NOP_SLED + self._copies(memory, long, second_at + len(_NOP_SLED)) + _STOP
        first += struct.pack("<i", second_at + len(second) - len(first) - 4)
        last_nop = len(_NOP_SLED) - 1
        return first.ljust(second_at) + second, (last_nop, second_at + last_nop, 1)

    def _copies(self, memory: MemoryAssumption, count: int, origin: int) -> bytes:
        """Repeat the code, with its %rip-relative addresses moved clear of the code itself.

        Under `bhive` those addresses move on with each copy. Under `distinct` each names one
        variable, the same in every copy. `origin` is where the result will lie in the program.
        """
        code, size = bytearray(self.code * count), len(self.code)
        variables: dict[int, int] = {}
        for instruction, offset in zip(self._instructions, self._offsets, strict=False):
            if not instruction.is_ip_rel_memory_operand:
                continue
            (distance,) = struct.unpack_from("<i", self.code, instruction.ip + offset)
            # In an object file every distance is still 0, and each may be a different variable.
            slot = variables.setdefault(instruction.next_ip + distance, len(variables))
            for start in range(0, len(code), size):
                if memory != "bhive":
                    moved = _VARIABLES_OFFSET + _LINE * slot - origin - start - instruction.next_ip
                elif abs(distance) < _VARIABLES_OFFSET:
                    moved = distance + 2 * _VARIABLES_OFFSET
                else:
                    moved = distance
                struct.pack_into("<i", code, start + instruction.ip + offset, moved)
        return bytes(code)


def _decode(block: bytes) -> tuple[list[iced.Instruction], list[int]]:
    """A block's instructions, and the offset of the displacement within each."""
    decoder = iced.Decoder(64, block)
    instructions, offsets = [], []
    for instruction in decoder:
        if instruction.is_invalid:
            raise CannotRunError(f"illegal instruction: none is at byte {instruction.ip}")
        instructions.append(instruction)
        offsets.append(decoder.get_constant_offsets(instruction).displacement_offset)
    if not instructions:
        raise CannotRunError("no code")
    return instructions, offsets


def _target(jump: iced.Instruction) -> int:
    return signed_64(jump.near_branch_target)


def _leaves(instruction: iced.Instruction) -> bool:
    """Whether an instruction jumps, calls or returns. A system call is left for seccomp to stop."""
    return bool(instruction.flow_control in _LEAVING or instruction.is_call_near)


def _stays_inside(last: iced.Instruction, size: int) -> bool:
    """Whether the last jump makes a loop inside the block, or one that has no way out."""
    # A conditional branch to byte 0 is the block's own loop, which gets a counter.
    first = 1 if last.flow_control == FlowControl.CONDITIONAL_BRANCH else 0
    return last.flow_control in _DIRECT and first <= _target(last) < size


def _used(instructions: list[iced.Instruction]) -> set[int]:
    return {
        used.register
        for instruction in instructions
        for used in _INFO.info(instruction).used_registers()
    }


def _numbered(registers: set[int]) -> set[int]:
    """The encoding numbers of the general registers among some of iced-x86's."""
    general = filter(RegisterExt.is_gpr, registers)
    return {RegisterExt.number(RegisterExt.full_register(register)) for register in general}


def _registers_of(instructions: list[iced.Instruction]) -> set[int]:
    return _numbered(_used(instructions))


def _integer_registers(instructions: list[iced.Instruction]) -> set[int]:
    """The registers that are used as indices, strides and counts, and not as pointers."""
    numbers, bases, implicit = set(), set(), set()
    for instruction in instructions:
        numbers.add(instruction.memory_index)
        bases |= {access.base for access in _INFO.info(instruction).used_memory()}
        if instruction.mnemonic in (Mnemonic.ADD, Mnemonic.SUB):
            numbers.add(instruction.op1_register)
        elif instruction.mnemonic in (Mnemonic.DIV, Mnemonic.IDIV):
            implicit.add(RDX)
        elif instruction.is_string_instruction:
            implicit.add(RCX)
    return (_numbered(numbers) | implicit) - _numbered(bases) - {RSP}
