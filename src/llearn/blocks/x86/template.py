"""The template of an instruction: what its bytes say, but for its displacement and immediate.

Real code uses few templates, many times over. So each is decoded once, in Python, into a record
that the compiled kernels read.
"""

from enum import IntEnum

import numpy as np

# Registers are numbered so that one array holds when each is ready. The first 16 are the
# general ones, in the order of their encoding.
RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI = range(8)
GENERAL_REGISTERS = 16
FIRST_VECTOR = 16
FIRST_MASK = 48
FIRST_MMX = 56
FIRST_X87 = 64
X87_REGISTERS = 8
CARRY = 72
OTHER_FLAGS = 73
REGISTERS = 74

# What an operand, a base or an index may be, other than a register.
NONE = -1
MEMORY = -2
IMMEDIATE = -3
RIP = -4

MAX_READS = 7
MAX_WRITES = 4


class Op(IntEnum):
    """An instruction's effect on general registers, as far as is needed to emulate addresses."""

    OTHER = 0
    NOP = 1
    MOVE = 2
    SIGN_EXTEND = 3
    LEA = 4
    ADD = 5
    SUBTRACT = 6
    COMPARE = 7
    INCREMENT = 8
    DECREMENT = 9
    NEGATE = 10
    NOT = 11
    AND = 12
    TEST = 13
    OR = 14
    XOR = 15
    SHIFT_LEFT = 16
    SHIFT_RIGHT = 17
    SHIFT_SIGNED = 18
    MULTIPLY = 19
    SELECT = 20
    SET = 21
    PUSH = 22
    POP = 23
    CALL = 24
    RETURN = 25
    JUMP = 26
    BRANCH = 27


class Family(IntEnum):
    """Instructions whose timing differs from the tables in similar ways. The trees count each."""

    INTEGER = 0
    MOVE = 1
    CONSTANT = 2
    EXTEND = 3
    LEA = 4
    SHIFT = 5
    VARIABLE_SHIFT = 6
    MULTIPLY = 7
    DIVIDE = 8
    WIDE_DIVIDE = 9
    FLAG_READER = 10
    BIT = 11
    PUSH = 12
    POP = 13
    NOP = 14
    CONTROL = 15
    ATOMIC = 16
    STRING = 17
    VECTOR_MOVE = 18
    VECTOR_LOGIC = 19
    VECTOR_INTEGER = 20
    SHUFFLE = 21
    FLOAT = 22
    FLOAT_DIVIDE = 23
    CONVERT = 24
    X87 = 25
    SYSTEM = 26


TEMPLATE = np.dtype(
    [
        ("code", "i2"),  # iced-x86's, which also fixes the operands' sizes.
        ("family", "i1"),
        # The encoding.
        ("length", "i1"),
        ("opcode_offset", "i1"),
        ("changes_length", "?"),  # It has a length-changing prefix.
        ("displacement_offset", "i1"),
        ("displacement_size", "i1"),
        ("immediate_offset", "i1"),
        ("immediate_size", "i1"),
        ("is_vex", "?"),
        # Memory.
        ("has_address", "?"),
        ("base", "i1"),
        ("index", "i1"),
        ("scale", "i1"),
        ("is_thread_local", "?"),
        ("loads", "?"),
        ("stores", "?"),
        ("access_size", "i2"),
        ("stack_step", "i1"),  # What a push, pop, call or return adds to %rsp.
        ("names_stack_pointer", "?"),
        ("x87_pops", "i1"),  # It is -1 for a push.
        # Arithmetic. `target` is the destination operand.
        ("op", "i1"),
        ("operand_count", "i1"),
        ("target", "i1"),
        ("source", "i1"),
        ("target_size", "i1"),
        ("source_size", "i1"),
        ("condition", "i1"),
        # Dependencies, other than through the address. NONE ends each list.
        ("reads", "i1", MAX_READS),
        ("writes", "i1", MAX_WRITES),
        ("is_copy", "?"),  # A move between whole registers, which renaming can eliminate.
        ("is_zeroing", "?"),  # Such as `xor %eax, %eax`.
        ("uses_high_byte", "?"),
        ("is_swap", "?"),  # An exchange of two registers, each of which waits only for the other.
        ("is_repeated", "?"),
    ],
    align=True,
)
