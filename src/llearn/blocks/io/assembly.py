"""Find the blocks in assembly text, as compilers emit it and as people paste it.

The result is still text, with bytes where a listing shows them. `assembler.py` assembles it.
"""

import re
from dataclasses import dataclass, field

from llearn.blocks.x86.describe import MNEMONICS
from llearn.core import UserError

LABEL = re.compile(r'\s*("[^"]*"|[\w.$@]+|[\w:~<>*&, ]+\([^()%]*\)[\w ]*):(?!:)')
_MARKER = re.compile(r"(?:#|//|;)\s*LLVM-MCA-(BEGIN|END)\b(.*)")
_ATT_REGISTER = re.compile(r"%[a-z]|\$-?\d", re.I)
_INTEL_OPERAND = re.compile(
    r"\[|\b([re]?[a-d]x|[a-d][lh]|[re]?([sd]i|[sb]p)l?|r\d+[bwd]?|[xyz]?mm\d+|ptr)\b", re.I
)
_COMMENT = re.compile(r"/\*.*?\*/|(#|//).*")
_PREFIX = r"lock|rep\w*|notrack|bnd|data16|rex64|[c-gs]s|xacquire|xrelease"
_JUMP = re.compile(rf"(?:(?:{_PREFIX})\s+)*(j\w+|loop\w*|ret\w?|ud2)\b\s*(?:short )?(.*)", re.I)
_OPERAND = r"(?:\w+ ptr )?(?:\w\w:)?(?:-?[\w.]+|[\w.]*\[[^\]]*\])"
_INTEL_INSTRUCTION = re.compile(rf"(?:(?:{_PREFIX}) +)?(\w+)(?: +{_OPERAND}(?: *, *{_OPERAND})*)?")
_MNEMONICS = frozenset(MNEMONICS.values())
_KEPT_DIRECTIVE = re.compile(r"\.(rept|irpc?|endr|set|equ|byte)\b")
_SECTION = re.compile(r"\.(text|data|bss|section)\b\s*(.*)")
# objdump: an address, perhaps bytes, and the instruction. gdb adds <function+offset>.
_LISTED = re.compile(
    r"\s*(?:=>)?\s*(?:0x)?(?P<address>[0-9a-f]+)(?: <[^>]*>)?:(?=\s)"
    r"\s+(?P<bytes>(?:[0-9a-f]{2}(?: |$|(?=\t)))*)\s*(?P<text>.*)"
)
_LISTED_FUNCTION = re.compile(r"[0-9a-f]{8,16} <(.*)>:")
_LISTED_TARGET = re.compile(r"^((?:\w+ +)?(?:j\w+|loop\w*|call\w?))\s+(?:0x)?([0-9a-f]+)( <.*>)?$")
# LLVM's comments on constants and shuffles, such as `# imm = 0x18E`.
_ANNOTATION = re.compile(r"# (imm|[xyz]?mm\d+( \{[^}]*\})*) = (-?\(.*?\) [+/-]+ \S+|\S+)")


@dataclass
class Snippet:
    """The lines of one block: labels and instructions."""

    name: str = ""
    lines: list[str] = field(default_factory=list)
    listed_bytes: str = ""
    """The block's hex, if the text was a disassembler's listing that shows it."""

    @property
    def instructions(self) -> list[str]:
        return [line for line in self.lines if not line.endswith(":")]


def is_intel(text: str) -> bool:
    """Whether text is in Intel syntax. In AT&T's, registers and constants start with % or $."""
    code = _COMMENT.sub("", text)
    return not _ATT_REGISTER.search(code) and bool(_INTEL_OPERAND.search(code))


def cell_lines(cell: str) -> list[str]:
    """The statements in a table's cell, even if pasting has turned its newlines into spaces."""
    if "\n" not in cell.strip() and not is_intel(cell):
        cell = _restore_newlines(_ANNOTATION.sub("", cell))
    intel = is_intel(cell)
    return [statement for line in cell.splitlines() for statement in _statements(line, intel)]


def _restore_newlines(text: str) -> str:
    """Break AT&T text before each mnemonic: a bare word where no operand is expected."""
    words = text.partition("#")[0].split()
    for index in range(len(words) - 1, 0, -1):
        expects_operand = re.fullmatch(rf".*,|{_PREFIX}|j\w+|call\w?", words[index - 1])
        if re.fullmatch(r"[a-z][a-z0-9]*", words[index]) and not expects_operand:
            words[index] = "\n" + words[index]
    return " ".join(words)


def find_blocks(text: str) -> list[Snippet]:
    """Split a file into its llvm-mca regions or, if it marks none, into its basic blocks.

    Text that is one loop, from its first line to a last branch back there, stays one block.
    """
    lines = text.splitlines()
    if any(_is_listed(line) for line in lines):
        return _split(_read_listing(lines))
    intel = is_intel(text)
    if not _MARKER.search(text):
        return _split([(statement, "") for statement in _code_statements(lines, intel)])
    regions: list[Snippet] = []
    unclosed: dict[str, Snippet] = {}
    for number, line in enumerate(lines, 1):
        for region in unclosed.values():
            region.lines += _statements(line, intel)
        if marker := _MARKER.search(line):
            name = marker[2].strip()
            if marker[1] == "BEGIN":
                regions.append(unclosed.setdefault(name, Snippet(name)))
            elif not unclosed.pop(name or next(reversed(unclosed), ""), None):
                raise UserError(f"Line {number} ends no open region.", "Add its LLVM-MCA-BEGIN.")
    return regions


def _code_statements(lines: list[str], intel: bool) -> list[str]:
    """The statements that are in text sections."""
    statements, in_code = [], True
    for line in lines:
        if section := _SECTION.match(line.strip()):
            in_code = section[1] == "text" or section[2].lstrip('"').startswith(".text")
        elif in_code:
            statements += _statements(line, intel)
    return statements


def _statements(line: str, intel: bool) -> list[str]:
    """A line's labels and instructions, without comments and the directives that make no code."""
    statements: list[str] = []
    line = _COMMENT.sub("", line).replace("\N{MINUS SIGN}", "-")
    if re.match(r"\s*\.(string|asci[iz]|ident|file)", line):
        return []
    for number, part in enumerate(line.split(";")):
        # In Intel syntax a semicolon mostly starts a comment, but may separate two instructions.
        if intel and number and not (statements and _is_intel_instruction(part)):
            break
        while label := LABEL.match(part):
            statements.append(f"{label[1]}:")
            part = part[label.end() :]
        part = " ".join(part.split())
        if part and (not part.startswith((".", "```")) or _KEPT_DIRECTIVE.match(part)):
            statements.append(part)
    return statements


def _is_intel_instruction(text: str) -> bool:
    instruction = _INTEL_INSTRUCTION.fullmatch(text.strip().lower())
    if not instruction:
        return False
    # iced-x86 has one name for each condition, so synonyms such as `jnz` are checked as `je`.
    return re.sub(r"^(j|set|cmov)(n?z|n[abglc]e?|c)$", r"\1e", instruction[1]) in _MNEMONICS


def _is_listed(line: str) -> bool:
    """Whether a line is from a disassembler's listing."""
    if _LISTED_FUNCTION.fullmatch(line.strip()):
        return True
    listed = _LISTED.fullmatch(line)
    # `1: dec %eax` has a label and no address, so a listing must show bytes or a long address.
    return bool(listed and listed["text"] and (listed["bytes"] or len(listed["address"]) > 3))


def _read_listing(lines: list[str]) -> list[tuple[str, str]]:
    """Turn a disassembler's listing into statements, each with its bytes if they are shown."""
    statements: list[tuple[str, str]] = []
    for line in lines:
        if function := _LISTED_FUNCTION.fullmatch(line.strip()):
            statements.append((f"{function[1]}:", ""))
        elif (listed := _LISTED.fullmatch(line)) and "R_X86_64" not in line:
            code, text = listed["bytes"].replace(" ", ""), _COMMENT.sub("", listed["text"])
            if text := " ".join(text.split()):
                text = _LISTED_TARGET.sub(lambda m: f"{m[1]} .L{int(m[2], 16):x}", text)
                statements += [(f".L{int(listed['address'], 16):x}:", ""), (text, code)]
            elif statements:  # objdump wraps the bytes of a long instruction.
                statements[-1] = (statements[-1][0], statements[-1][1] + code)
    return statements


def _split(statements: list[tuple[str, str]]) -> list[Snippet]:
    """Cut statements, each with its listed bytes, at functions, jumps and the targets of jumps."""
    jumps = [jump for text, _ in statements if (jump := _JUMP.match(text))]
    targets = {re.sub(r"^(\d+)[bf]$", r"\1", jump[2]) + ":" for jump in jumps}
    is_one_loop = _is_one_loop([text for text, _ in statements])
    blocks, function = [Snippet()], ""
    for text, code in statements:
        is_function = text.endswith(":") and not text.startswith(".") and text not in targets
        if (is_function or text in targets) and blocks[-1].instructions and not is_one_loop:
            blocks.append(Snippet(function))
        if is_function and not blocks[-1].instructions:
            blocks[-1].name = function = text[:-1]
        elif text in targets and not blocks[-1].instructions:
            blocks[-1].name = f"{function} {text[:-1]}".strip()
        blocks[-1].lines.append(text)
        blocks[-1].listed_bytes += code
        if _JUMP.match(text) and not is_one_loop:
            blocks.append(Snippet(function))
    return [block for block in blocks if block.instructions]


def _is_one_loop(lines: list[str]) -> bool:
    """Whether the last instruction jumps back to a label before the first."""
    code = [index for index, line in enumerate(lines) if not line.endswith(":")]
    last = _JUMP.match(lines[code[-1]]) if code else None
    return bool(last and re.sub(r"^(\d+)b$", r"\1", last[2]) + ":" in lines[: code[0]])
