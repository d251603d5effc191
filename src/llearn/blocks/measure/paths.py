"""Make a path through a loop take its own way, whatever the data.

In a path's bytes, a branch that is taken has a displacement of 0, one that is not taken leads past
the end, and the last leads back to the start. Here each but the last becomes a test for overflow,
and the comparison before it becomes a `test`, which never overflows and fuses in the same way.
"""

import iced_x86 as iced
from iced_x86 import Code, Mnemonic, OpKind

from llearn.blocks.x86.forms import CODE_NAMES, encoded

_LINE = 64
_PADDING = b"\xcc"
_JO, _JNO, _JMP = 0x70, 0x71, 0xEB
_SIGN_EXTENDED = {
    Code.CMP_RM16_IMM8: (Code.TEST_RM16_IMM16, OpKind.IMMEDIATE16),
    Code.CMP_RM32_IMM8: (Code.TEST_RM32_IMM32, OpKind.IMMEDIATE32),
    Code.CMP_RM64_IMM8: (Code.TEST_RM64_IMM32, OpKind.IMMEDIATE32TO64),
}


def is_path(instructions: list[iced.Instruction]) -> bool:
    """Whether a block is a path that has branches besides its last."""
    *body, last = instructions
    inner = list(filter(_is_direct_branch, body))
    goes_round = _is_direct_branch(last) and last.near_branch_target == 0
    return bool(goes_round and inner) and all(
        branch.near_branch_target in (branch.next_ip, last.next_ip) for branch in inner
    )


def forced(instructions: list[iced.Instruction]) -> bytes:
    """A path's code with its branches forced, ending in a conditional branch to its start.

    A branch that is taken leads to the next cache line, since a line can hold only a few of those
    at full speed.
    """
    code = bytearray()
    *body, _ = instructions
    for instruction, following in zip(body, [*body[1:], iced.Instruction()], strict=True):
        if not _is_direct_branch(instruction):
            is_tested = instruction.mnemonic == Mnemonic.CMP and _is_direct_branch(following)
            code += encoded(_as_test(instruction) if is_tested else instruction, len(code))
        elif instruction.near_branch_target != instruction.next_ip:
            code += bytes([_JO, 0])
        else:
            gap = -(len(code) + 2) % _LINE
            is_jump = instruction.mnemonic == Mnemonic.JMP
            code += bytes([_JMP if is_jump else _JNO, gap]) + _PADDING * gap
    back = iced.Instruction.create_branch(Code.JNE_REL32_64, 0)
    return bytes(code + encoded(back, len(code)))


def _is_direct_branch(instruction: iced.Instruction) -> bool:
    return instruction.op0_kind == OpKind.NEAR_BRANCH64 and not instruction.is_call_near


def _as_test(compare: iced.Instruction) -> iced.Instruction:
    test = compare.copy()
    if compare.code in _SIGN_EXTENDED:
        test.code, test.op1_kind = _SIGN_EXTENDED[compare.code]
    elif hasattr(Code, name := CODE_NAMES[compare.code].replace("CMP", "TEST")):
        test.code = getattr(Code, name)
    elif compare.op1_kind == OpKind.MEMORY:  # `test` has its memory operand first.
        _, register, memory = CODE_NAMES[compare.code].split("_")
        test.code = getattr(Code, f"TEST_{memory}_{register}")
        test.op0_kind, test.op1_kind = OpKind.MEMORY, OpKind.REGISTER
        test.op1_register = compare.op0_register
    return test
