"""Recognise Intel syntax, and respell its common variants as llvm-mc wants them."""

import re

from llearn.blocks.io.syntax.statements import PREFIX
from llearn.blocks.x86.describe import MNEMONICS

REGISTER = (
    r"(?:[re]?[a-d]x|[a-d][lh]|[re]?(?:[sd]i|[sb]p)l?|r(?:[89]|[12]\d|3[01])[bwd]?"
    r"|[xyzt]?mm\d+|k[0-7]|st|[re]ip|[c-gs]s|[cd]r\d)"
)
SIZE = r"(?:byte|[dqf]?word|[xyz]?mmword|tbyte|[toyz]word)"
_ATT_OPERAND = re.compile(r"%[a-z]|(?<![\w$])\$-?\d", re.I)
_INTEL_OPERAND = re.compile(rf"\[|\b({REGISTER}|ptr)\b", re.I)
_OPERAND = rf"(?:{SIZE} (?:ptr )?)?(?:\w\w:)?(?:-?\d\w*|{REGISTER}|[\w.]*\[[^\]]*\]|offset \S+)"
_INSTRUCTION = re.compile(rf"(?:(?:{PREFIX}) +)?(\w+)(?: +{_OPERAND}(?: *, *{_OPERAND})*)?")
_DIRECT_BRANCH = re.compile(r"(j\w+|loop\w*|call) +(?:short )?[\w.$@]+")
_MNEMONICS = frozenset(MNEMONICS.values())
_SIZE_SYNONYMS = {"oword": "xmmword", "yword": "ymmword", "zword": "zmmword", "tword": "tbyte"}
# objdump and MSVC leave it to the reader to count a broadcast's elements.
_BROADCAST = re.compile(
    r"(.*(?P<vector>[xyz]mm)\d.*)\b(?P<size>[dq]?word) bcst (?P<address>[^]]*\])(?P<rest>.*)", re.I
)
_BYTES = {"word": 2, "dword": 4, "qword": 8, "xmm": 16, "ymm": 32, "zmm": 64}
_RESPELLINGS = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in [
        (r"(?<![\w$@?.])(\d[0-9a-f]*)h\b(?![$@?])", r"0x\1"),
        (r"^(j\w+|loop\w*) short ", r"\1 "),
        (r"\boffset flat:", "offset "),
        # LLVM has another mnemonic for a source of 32 bits.
        (r"^movsx(?= r\w+, ?(e\w\w$|r\d+d$|dword))", "movsxd"),
        (r"^retn?(?: 0)?$", "ret"),
    ]
]


def is_intel(lines: list[str]) -> bool:
    """Whether code without comments is in Intel syntax. AT&T's operands start with % or $."""
    lead = 0
    for line in lines:
        if _ATT_OPERAND.search(line):
            lead -= 1
        elif _INTEL_OPERAND.search(line):
            lead += 1
    return lead > 0


def is_mnemonic(word: str) -> bool:
    """Whether a word in lower case is the Intel name of an instruction."""
    # iced-x86 has one name for each condition, so synonyms such as `jnz` are checked as `je`.
    return re.sub(r"^(j|set|cmov)(n?z|n[abglc]e?|c)$", r"\1e", word) in _MNEMONICS


def is_instruction(text: str) -> bool:
    """Whether text is an instruction, and not the words of a comment."""
    text = text.strip().lower()
    instruction = _INSTRUCTION.fullmatch(text) or _DIRECT_BRANCH.fullmatch(text)
    return bool(instruction and is_mnemonic(instruction[1]))


def respell(instruction: str) -> str:
    """Rewrite `0FFh`, `dword [rdi]`, `jne short top` and the like."""

    def with_ptr(size: re.Match[str]) -> str:
        return f"{_SIZE_SYNONYMS.get(size[1].lower(), size[1])} ptr "

    instruction = re.sub(rf"(?i)\b({SIZE})(?: ptr\b ?| ?(?=(?:\w\w:)?\[))", with_ptr, instruction)
    if broadcast := _BROADCAST.fullmatch(instruction):
        count = _BYTES[broadcast["vector"].lower()] // _BYTES[broadcast["size"].lower()]
        instruction = broadcast.expand(rf"\1\g<size> ptr \g<address>{{1to{count}}}\g<rest>")
    for pattern, replacement in _RESPELLINGS:
        instruction = pattern.sub(replacement, instruction)
    return instruction
