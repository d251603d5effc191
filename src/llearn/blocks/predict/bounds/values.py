"""Emulate enough integer arithmetic to know which loads read what which stores wrote.

The memory assumption decides what registers and memory hold at the start. Under `bhive` all hold
the same address, as in BHive's harness. Under `distinct` every register and every word of memory
points somewhere else.
"""

from iced_x86 import ConditionCode

from llearn.blocks.x86 import template as t
from llearn.blocks.x86.template import Op
from llearn.core.kernel import Array, Record, step

# Three slots after the registers stand for the flags: the last arithmetic result, and whether it
# compared as below (unsigned) or less (signed).
_RESULT, _BELOW, _LESS = range(t.GENERAL_REGISTERS, t.GENERAL_REGISTERS + 3)
VALUES = t.GENERAL_REGISTERS + 3
BHIVE_POINTER = 0x2324000
BHIVE_STACK = BHIVE_POINTER + 2048
_CODE_ADDRESS = 0x400000
_THREAD_ADDRESS = 0x7F0000000700
_GOLDEN_RATIO = -0x61C8864680B583EB
_OVERFLOW, _BELOW_TEST, _EQUAL, _BELOW_OR_EQUAL, _SIGN, _PARITY, _LESS_TEST = range(7)
_FIRST_CONDITION = int(ConditionCode.O)


@step
def reset(values: Array, bhive: bool) -> None:
    """Set the registers as they are before the first iteration."""
    for register in range(t.GENERAL_REGISTERS):
        values[register] = BHIVE_POINTER if bhive else scattered(register + 1)
    values[_RESULT], values[_BELOW], values[_LESS] = 1, 0, 0
    if bhive:
        values[t.RSP], values[t.RBP] = BHIVE_STACK, BHIVE_STACK - 16


@step
def scattered(seed: int) -> int:
    """Hash a seed to an aligned address, which is scattered in its low 32 bits too."""
    mixed = seed * _GOLDEN_RATIO
    return ((mixed ^ (mixed >> 29)) * _GOLDEN_RATIO >> 17) & 0x7FFFFFFFFFC0


@step
def unwritten(address: int, bhive: bool) -> int:
    """What memory holds where the block has stored nothing."""
    if not bhive:
        return scattered(address)
    shift = 8 * (address & 7)
    return BHIVE_POINTER >> shift | (BHIVE_POINTER << (64 - shift) if shift else 0)


@step
def address_of(template: Record, instruction: Record, values: Array, next_byte: int) -> int:
    """Where a memory operand points. `next_byte` is the offset of the following instruction."""
    segment_base = _THREAD_ADDRESS if template.is_thread_local else 0
    address: int = segment_base + instruction.displacement
    if template.base == t.RIP:
        # In an object file the displacement is still 0, so each use counts as another symbol.
        address += _CODE_ADDRESS + next_byte if address else scattered(-next_byte)
    elif 0 <= template.base < t.GENERAL_REGISTERS:
        address += values[template.base]
    if 0 <= template.index < t.GENERAL_REGISTERS:
        address += values[template.index] * template.scale
    return address


@step
def execute(template: Record, immediate: int, address: int, loaded: int, values: Array) -> int:
    """Apply an instruction to the registers. Give its result, which a store writes to memory."""
    op, size = template.op, template.target_size
    left = _operand(template.target, immediate, loaded, values)
    right = _operand(template.source, immediate, loaded, values)
    if op == Op.PUSH:
        return left
    if op == Op.NOP or op >= Op.CALL:
        return 0
    if op == Op.MOVE:
        result = truncated(right, template.source_size)
    elif op == Op.SIGN_EXTEND:
        result = _sign_extended(right, template.source_size)
    elif op == Op.LEA:
        result = address
    elif op == Op.POP:
        result = loaded
    elif op == Op.SELECT:
        result = right if _holds(template.condition, values) else left
    elif op == Op.SET:
        result = int(_holds(template.condition, values))
    elif op == Op.OTHER:
        return _execute_unknown(template, left ^ right, values)
    else:
        if template.operand_count == 3:
            left = immediate
        result = _arithmetic(op, left, right, size, values)
    if 0 <= template.target < t.GENERAL_REGISTERS and op != Op.COMPARE and op != Op.TEST:
        # A write of one or two bytes keeps the rest of the register, and a wider one clears it.
        before = values[template.target]
        kept = before - truncated(before, size) if size < 4 else 0
        values[template.target] = kept + truncated(result, size)
    return result


@step
def _operand(operand: int, immediate: int, loaded: int, values: Array) -> int:
    if 0 <= operand < t.GENERAL_REGISTERS:
        return int(values[operand])
    if operand == t.MEMORY:
        return loaded
    return immediate if operand == t.IMMEDIATE else 0


@step
def _arithmetic(op: int, left: int, right: int, size: int, values: Array) -> int:
    count = right & (63 if size == 8 else 31)
    if op == Op.ADD:
        result = left + right
    elif op in (Op.SUBTRACT, Op.COMPARE):
        result = left - right
    elif op in (Op.AND, Op.TEST):
        result = left & right
    elif op == Op.OR:
        result = left | right
    elif op == Op.XOR:
        result = left ^ right
    elif op == Op.SHIFT_LEFT:
        result = left << count
    elif op == Op.SHIFT_RIGHT:
        result = truncated(left, size) >> count & ~(-2 << (63 - count))
    elif op == Op.SHIFT_SIGNED:
        result = _sign_extended(left, size) >> count
    elif op == Op.MULTIPLY:
        result = left * right
    elif op == Op.INCREMENT:
        result = left + 1
    elif op == Op.DECREMENT:
        result = left - 1
    else:
        result = -left if op == Op.NEGATE else ~left
    values[_RESULT] = _sign_extended(result, size)
    values[_BELOW], values[_LESS] = 0, values[_RESULT] < 0
    if op in (Op.SUBTRACT, Op.COMPARE):
        left, right = _sign_extended(left, size), _sign_extended(right, size)
        values[_LESS] = left < right
        values[_BELOW] = (left < right) != ((left < 0) != (right < 0))
    return result


@step
def _execute_unknown(template: Record, inputs: int, values: Array) -> int:
    """Stand in for an instruction that is not emulated.

    Its results get a hash of its inputs, kept small because bit counts and quotients are.
    """
    result = scattered(inputs + template.code) >> 8 & 0x38
    for register in template.writes:
        if 0 <= register < t.GENERAL_REGISTERS:
            values[register] = result
    return 0


@step
def _holds(condition: int, values: Array) -> bool:
    """Evaluate a condition code. The codes come in pairs, of a test and its opposite."""
    test, negated = divmod(condition - _FIRST_CONDITION, 2)
    zero = values[_RESULT] == 0
    if test in (_OVERFLOW, _PARITY):
        holds = False
    elif test == _EQUAL:
        holds = zero
    elif test == _SIGN:
        holds = values[_RESULT] < 0
    elif test in (_BELOW_TEST, _BELOW_OR_EQUAL):
        holds = values[_BELOW] != 0 or (zero and test == _BELOW_OR_EQUAL)
    else:
        holds = values[_LESS] != 0 or (zero and test != _LESS_TEST)
    return holds != bool(negated)


@step
def truncated(value: int, size: int) -> int:
    """The low `size` bytes of a value."""
    return value & ((1 << 8 * size) - 1) if size < 8 else value


@step
def _sign_extended(value: int, size: int) -> int:
    spare = max(0, 64 - 8 * size)
    return value << spare >> spare
