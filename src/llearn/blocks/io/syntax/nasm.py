"""Read text for NASM and YASM.

Unlike in other Intel syntax, a semicolon always starts a comment, a name outside brackets is an
address and not a load, and a label that starts with a dot belongs to the label before it.
"""

import re
from collections.abc import Iterator

from llearn.blocks.extract.functions import quoted
from llearn.blocks.io.syntax import intel
from llearn.blocks.io.syntax.nasm_macros import (
    NAME,
    STRING,
    Preprocessor,
    evaluate,
    string_bytes,
    with_plain_numbers,
)
from llearn.blocks.io.syntax.statements import (
    BRANCH,
    PREFIX,
    Kind,
    Source,
    Statement,
    alignment,
    marker_in,
    not_64_bit,
)

_SIGNS = re.compile(
    r"^[ \t]*+(?:\[?(?:section|segment|global|extern|bits|default|align|times|struc)[ \t]+[\w.]"
    r"|%(?:x?define|assign|macro|rep|include|if\w*|line|use)\b"
    r"|(?:[\w.]+:?[ \t]+)?(?:d[bwdq]|res[bwdq]|equ)[ \t]+[^\s%$:]+[ \t]*(?:[,;]|$))",
    re.I | re.M,
)
_OPERAND_SIGNS = re.compile(rf"^[^;#\n]*(?:\[rel |\b{intel.SIZE}[ \t]*\[)", re.I | re.M)
_CODE = re.compile(rf"(?:{STRING}|[^;])*")
_DATA_WORD = r"d[bwdqtoyz]|res[bwdqtoyz]|incbin"
_LABEL = re.compile(rf"\$?({NAME})(?::| (?=(?:{_DATA_WORD}|times) )) ?|(\.{NAME})$", re.I)
_IGNORED = re.compile(r"(global|extern|common|static|cpu|org|alignmode|sectalign)\b|```", re.I)
_INSTRUCTION = re.compile(rf"((?:(?:{PREFIX}) )*\S+) ?(.*)", re.I)
_MEMORY = re.compile(r"(.*?)\[ ?([c-gs]s:)? ?(.*?) ?\](.*)", re.I)
_REGISTER = re.compile(rf"(?<![\w.]){intel.REGISTER}(?![\w.])", re.I)
_SIZES = {"b": 1, "w": 2, "d": 4, "q": 8, "t": 10, "o": 16, "y": 32, "z": 64}
_NUMBER_DIRECTIVES = {"db": ".byte", "dw": ".short", "dd": ".long", "dq": ".quad"}


def is_nasm(text: str) -> bool:
    """Whether text has NASM's directives or, on one of several lines, its operands."""
    # On a single line, as in an argument, semicolons separate instructions.
    has_lines = "\n" in text.strip() and "[" in text and ".intel_syntax" not in text
    return bool(_SIGNS.search(text) or (has_lines and _OPERAND_SIGNS.search(text)))


def read_nasm(text: str) -> Source:
    """Read the statements that are in code sections, and the markers among them."""
    lines = []
    for line in re.sub(r"\\\n", " ", text).splitlines():
        code = _CODE.match(line)
        assert code  # It may be empty.
        if not line.lstrip().startswith("#"):
            lines.append(" ".join(code[0].replace("\N{MINUS SIGN}", "-").split()))
        lines += [f"; LLVM-MCA-{marker.kind.name} {marker.text}" for marker in marker_in(line)]
    preprocessor = Preprocessor()
    expanded = list(preprocessor.expand(lines))
    reader = _Reader(_constants(expanded, preprocessor))
    return Source([statement for line in expanded for statement in reader.read(line)])


def _constants(lines: list[str], preprocessor: Preprocessor) -> Preprocessor:
    """The numbers that may be used before they are defined, with the offsets in each `struc`."""
    known = {name: entry for name, entry in preprocessor.definitions.items() if not entry[0]}
    constants = Preprocessor({name: entry for name, entry in known.items() if _is_number(entry[1])})
    structure, offset = "", 0
    for line in map(constants.substitute, lines):
        if opening := re.fullmatch(rf"struc ({NAME})", line, re.I):
            structure, offset = opening[1], 0
        elif structure and line.lower() == "endstruc":
            constants.definitions[f"{structure}_size"], structure = ([], str(offset)), ""
        elif structure and (aligned := re.fullmatch(r"alignb? ([1-9]\d*)", line, re.I)):
            offset += -offset % int(aligned[1])
        elif structure and (
            item := re.fullmatch(rf"(?i)(?:({NAME}):? ?)??(?:res(\w) (.*))?", line)
        ):
            if name := item[1]:
                constants.definitions[_qualified(name, structure)] = ([], str(offset))
            offset += _SIZES.get((item[2] or "").lower(), 0) * (evaluate(item[3] or "") or 0)
        else:
            constants.define_constant(line)
    return constants


def _is_number(text: str) -> bool:
    return text.lstrip("-").isdigit()


def _qualified(name: str, owner: str) -> str:
    return owner + name if re.match(r"\.(?!\.@)", name) else name


class _Reader:
    """Follows the directives that change how later lines are read."""

    def __init__(self, constants: Preprocessor) -> None:
        self._constants = constants
        self._in_code = True
        self._in_structure = False
        self._is_relative = False

    def read(self, line: str) -> Iterator[Statement]:
        if line.startswith(";"):
            yield from marker_in(line)
            return
        word, _, operands = line.strip("[]").lower().partition(" ")
        if word in ("section", "segment"):
            self._in_code = operands.startswith((".text", ".code")) or " exec" in operands
            if self._in_code:
                yield Statement(Kind.SECTION, operands.partition(" ")[0])
        elif word == "absolute":
            self._in_code = False
        elif word in ("struc", "endstruc"):
            self._in_structure = word == "struc"
        elif word == "default":
            self._is_relative = {"rel": True, "abs": False}.get(operands, self._is_relative)
        elif word in ("bits", "use16", "use32", "use64"):
            if "64" not in line:
                raise not_64_bit(line)
        elif self._in_code and not self._in_structure and not re.search(r"(?i):? equ ", line):
            if label := _LABEL.match(line):
                yield Statement(Kind.LABEL, label[1] or label[2])
                line = line[label.end() :]
            if line and not _IGNORED.match(line.lstrip("[")):
                yield self._statement(self._constants.substitute(line))

    def _statement(self, line: str) -> Statement:
        word, _, operands = line.partition(" ")
        word = word.lower()
        if word in ("align", "alignb") and (size := evaluate(operands.partition(",")[0])):
            return alignment(size)
        if word == "times":
            return self._repetition(operands)
        if word in _NUMBER_DIRECTIVES:
            spelled = re.sub(STRING, lambda s: ",".join(map(str, string_bytes(s[0]))), operands)
            values = [evaluate(item) for item in spelled.split(",")]
            if None not in values and (word == "db" or spelled == operands):
                numbers = ", ".join(map(str, values))
                return Statement(Kind.BYTES, f"{_NUMBER_DIRECTIVES[word]} {numbers}")
        if re.fullmatch(_DATA_WORD, word):
            return Statement(Kind.OMITTED)
        return Statement(Kind.INSTRUCTION, self._instruction(line), is_intel=True)

    def _repetition(self, operands: str) -> Statement:
        """Read what follows `times`: a count, and an instruction or data."""
        parts = re.fullmatch(r"(.*?[\w)$]) ([A-Za-z].*)", operands)
        count = evaluate(parts[1]) if parts else None
        repeated = self._statement(parts[2]) if parts else None
        is_filler = repeated and (repeated.kind != Kind.INSTRUCTION or repeated.text == "nop")
        if repeated and is_filler and (count is None or not repeated.text):
            return Statement(Kind.OMITTED)
        if repeated is None or count is None:  # llvm-mc reports this line.
            return Statement(Kind.INSTRUCTION, f"times {operands}", is_intel=True)
        return Statement(repeated.kind, f".rept {count}\n{repeated.text}\n.endr", is_intel=True)

    def _instruction(self, line: str) -> str:
        line = re.sub(r"(?i) wrt \.\.(plt|sym)|\b(strict|nosplit) ", "", line)
        branch = BRANCH.fullmatch(line)
        if branch and "[" not in line:
            target = re.sub(r"(?i)^(short|near) ", "", branch["target"])
            is_near = branch["target"].lower().startswith("near ") and line[0] in "jJ"
            target = re.sub(r"^\$(?=$| ?[+-])", ".", target)
            return f"{'{disp32} ' if is_near else ''}{line[: branch.start('target')]}{target}"
        words = _INSTRUCTION.fullmatch(with_plain_numbers(line))
        assert words  # The line is not empty.
        mnemonic = words[1].lower()
        operands = [operand.strip() for operand in words[2].split(",")] if words[2] else []
        # The size of a store may be written on its constant.
        if sized := re.fullmatch(rf"(?i)(\[.*\]) ?, ?({intel.SIZE}) (.*)", words[2]):
            operands = [f"{sized[2]} {sized[1]}", sized[3]]
        # x87 instructions may leave out the top of the stack.
        if words[2].lower().startswith("to "):
            operands = [words[2][3:], "st0"]
        elif mnemonic.startswith("fcmov") and len(operands) == 1:
            operands = ["st0", *operands]
        operands = [self._operand(operand) for operand in operands]
        if branch and operands[0].startswith("["):
            operands[0] = f"qword {operands[0]}"
        if mnemonic == "mov" and len(operands) == 2:
            mnemonic, operands[0] = _move_as_nasm_encodes_it(*operands)
        return intel.respell(f"{mnemonic} {', '.join(operands)}".strip())

    def _operand(self, operand: str) -> str:
        if memory := _MEMORY.fullmatch(operand):
            size, segment, address, masks = memory.groups("")
            mode = re.match(r"(?i)(?:(rel|abs)|byte|dword) ", address)
            address = _with_quoted_names(address[mode.end() if mode else 0 :])
            is_symbol = not (segment or _REGISTER.search(address) or evaluate(address) is not None)
            written = (mode[1] or "").lower() if mode else ""
            if written == "rel" or (self._is_relative and is_symbol and written != "abs"):
                address = f"rip + {address}"
            return f"{size}{segment}[{address}]{masks}"
        operand = re.sub(rf"(?i)^{intel.SIZE} ", "", operand)
        if stack := re.fullmatch(r"(?i)st(\d)", operand):
            return f"st({stack[1]})"
        if (value := evaluate(operand)) is not None:
            return str(value)
        if _REGISTER.match(operand) or operand.startswith("{"):
            return operand
        return f"offset {_with_quoted_names(operand)}"


def _with_quoted_names(expression: str) -> str:
    expression = re.sub(r"(?i) wrt \.\.got\w*", "", expression)
    return re.sub(rf"(?<!\w){NAME}", lambda name: quoted(name[0]), expression)


def _move_as_nasm_encodes_it(target: str, source: str) -> tuple[str, str]:
    """The mnemonic and the target. NASM moves a small number to 32 bits, an address to all 64."""
    wide = re.fullmatch(r"r([a-d]x|[sd]i|[sb]p)|(r\d+)", target.lower())
    if wide and source.isdigit() and int(source) < 1 << 32:
        return "mov", f"e{wide[1]}" if wide[1] else f"{wide[2]}d"
    return ("movabs" if wide and source.startswith("offset ") else "mov"), target
