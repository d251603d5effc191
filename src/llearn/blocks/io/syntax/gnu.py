"""Read text for the GNU assembler, in AT&T or Intel syntax, as GCC, clang and ICC write it."""

import re
from collections.abc import Iterator

from llearn.blocks.io.syntax import intel
from llearn.blocks.io.syntax.statements import (
    PREFIX,
    Kind,
    Source,
    Statement,
    alignment,
    marker_in,
    not_64_bit,
)

_LABEL = re.compile(r'\s*+("[^"]*"|[\w.$@?]+|[\w:~<>*&, ]+\([^()%]*\)[\w ]*):(?!:)')
_COMMENT = re.compile(r"/\*.*?\*/|(#|//).*")
_LONG_COMMENT = re.compile(r'"[^"\n]*"|(?:#|//).*|(/\*[^\n]*?\*/)|(?P<lines>/\*(?s:.*?)\*/)')
_STRING_DIRECTIVE = re.compile(r"\s*(?:[\w.$]+:\s*)?\.(string|asci[iz]|ident|file)\b", re.I)
_PREPROCESSOR_LINE = re.compile(r"^#(if|ifn?def|define|include)\s", re.M)
_FUNCTION_TYPE = re.compile(r'\.type\s+"?([^\s,"]+)"?\s*,\s*[@%]function')
_CODE_SECTION = re.compile(r'"?\.text|__TEXT, ?__text|[^,]*, ?"\w*x\w*"')
_OPENS_BODY = re.compile(r"\.(rept|irpc?|macro|if\w*)\b", re.I)
_CLOSES_BODY = re.compile(r"\.(endr|endm|endmacro|endif)\b", re.I)
_KEPT_IN_A_CELL = re.compile(r"\.(rept|irpc?|endr|set|equ|byte|nops)\b")
_ASSIGNMENT = re.compile(r"[\w.$]+ ?=|\.(set|equ|equiv|purgem|altmacro)\b", re.I)
_NUMBERS = re.compile(r"\.([248]?byte|word|short|value|long|int|quad)$")
_OTHER_DATA = re.compile(r"\.(zero|skip|space|fill|float|single|double|octa|org|incbin|[su]leb128)")
_NOP_FILL = re.compile(r"\.(?:skip|space|fill) ([^,]+),(?: ?1,)? ?(?:0x90|144)", re.I)
# LLVM's comments on constants and shuffles, such as `# imm = 0x18E`.
_ANNOTATION = re.compile(r"# (imm|[xyz]?mm\d+( \{[^}]*\})*) = (-?\(.*?\) [+/-]+ \S+|\S+)")


def read_gnu(text: str) -> Source:
    """Read the statements that are in code sections, and the markers among them."""
    if "/*" in text:
        text = _LONG_COMMENT.sub(lambda found: "\n" if found["lines"] else found[0], text)
    lines = text.splitlines()
    reader = _Reader(looks_like_intel(lines), set(_FUNCTION_TYPE.findall(text)))
    source = Source([statement for line in lines for statement in reader.read(line)])
    if reader.body:  # It is not closed, which llvm-mc will report.
        source.statements.append(Statement(Kind.INSTRUCTION, "\n".join(reader.body)))
    if _PREPROCESSOR_LINE.search(text):
        source.notes.add("Lines such as #define were read as comments. `cc -E` applies them.")
    return source


def looks_like_intel(lines: list[str]) -> bool:
    """Whether the instructions among some lines are in Intel syntax."""
    code = (_COMMENT.sub("", line).strip() for line in lines)
    # What follows a semicolon may be a comment, so it counts only if nothing else decides.
    parts = [line.partition(";") for line in code if not re.match(r"\.\w+\s", line)]
    return intel.is_intel([first for first, _, _ in parts]) or intel.is_intel(
        [first + rest for first, _, rest in parts]
    )


def cell_lines(cell: str) -> list[str]:
    """The statements in a table's cell, even if pasting has turned its newlines into spaces."""
    is_intel = looks_like_intel(cell.splitlines())
    if "\n" not in cell.strip() and not is_intel:
        cell = _restore_newlines(_ANNOTATION.sub("", cell))
    parts = (part for line in cell.splitlines() for part in _parts(line, is_intel))
    return [
        part
        for part in parts
        if part.endswith(":") or not part.startswith(".") or _KEPT_IN_A_CELL.match(part)
    ]


class _Reader:
    """Follows the directives that change how later lines are read."""

    def __init__(self, is_intel: bool, functions: set[str]) -> None:
        self.body: list[str] = []
        self._depth = 0
        self._is_intel = is_intel
        self._functions = functions
        # A section that holds no code is None.
        self._section: str | None = ".text"
        self._previous: str | None = ".text"
        self._pushed: list[str | None] = []

    def read(self, line: str) -> Iterator[Statement]:
        for part in _parts(line, self._is_intel):
            if self._depth or _OPENS_BODY.match(part):
                statement = self._add_to_body(part)
            elif part.endswith(":"):
                name = part[:-1].strip('"')
                statement = Statement(
                    Kind.FUNCTION if name in self._functions else Kind.LABEL, name
                )
            elif _ASSIGNMENT.match(part):
                statement = Statement(Kind.DEFINITION, part, self._is_intel)
            elif part.startswith("."):
                statement = self._directive(part)
            else:
                statement = Statement(Kind.INSTRUCTION, part, self._is_intel)
            if statement and (self._section or statement.kind == Kind.DEFINITION):
                yield statement
        yield from marker_in(line)

    def _add_to_body(self, part: str) -> Statement | None:
        """Gather a macro, a repetition or a conditional, which llvm-mc expands as a whole."""
        self.body.append(part)
        if _OPENS_BODY.match(part):
            self._depth += 1
        elif _CLOSES_BODY.match(part):
            self._depth -= 1
        if self._depth:
            return None
        text, self.body = "\n".join(self.body), []
        kind = Kind.DEFINITION if text.lower().startswith(".macro") else Kind.INSTRUCTION
        return Statement(kind, text, self._is_intel)

    def _directive(self, part: str) -> Statement | None:
        name, _, operands = part.partition(" ")
        match name := name.lower():
            case ".intel_syntax" | ".att_syntax":
                self._is_intel = name == ".intel_syntax"
            case ".code16" | ".code32":
                raise not_64_bit(part)
            case ".text" | ".data" | ".bss" | ".rodata":
                return self._enter(name if name == ".text" else None)
            case ".section" | ".pushsection":
                if name == ".pushsection":
                    self._pushed.append(self._section)
                is_code = _CODE_SECTION.match(operands)
                return self._enter(operands.partition(",")[0].strip('"') if is_code else None)
            case ".popsection" | ".previous":
                is_pop = name == ".popsection" and self._pushed
                return self._enter(self._pushed.pop() if is_pop else self._previous)
            case ".p2align":
                return Statement(Kind.ALIGNMENT, f"{name} {operands}")
            case ".align" | ".balign" if size := re.fullmatch(r"(\d+|0x[\da-f]+)(,.*)?", operands):
                aligned = alignment(int(size[1], 16 if "x" in size[1] else 10))
                return Statement(Kind.ALIGNMENT, aligned.text + (size[2] or ""))
            case ".error" | ".err" | ".else" | ".endif" | ".endm" | ".endr":
                return Statement(Kind.INSTRUCTION, part)  # llvm-mc reports it.
            case ".nops":
                return Statement(Kind.PADDING, operands)
            case _ if fill := _NOP_FILL.fullmatch(part):
                return Statement(Kind.PADDING, fill[1])
            case _ if _NUMBERS.match(name):
                return Statement(Kind.BYTES, f"{name} {operands}")
            case _ if _OTHER_DATA.match(name) or name in (".ascii", ".align", ".balign"):
                return Statement(Kind.OMITTED)
        return None

    def _enter(self, section: str | None) -> Statement:
        self._previous, self._section = self._section, section
        return Statement(Kind.SECTION, section or "")


def _parts(line: str, is_intel: bool) -> list[str]:
    """A line's labels, each with its colon, and its instructions and directives."""
    if string := _STRING_DIRECTIVE.match(line):
        return [] if string[1].lower() in ("ident", "file") else [".ascii"]
    parts: list[str] = []
    line = _COMMENT.sub("", line).replace("\N{MINUS SIGN}", "-")
    for number, part in enumerate(line.split(";")):
        labels = []
        while label := _LABEL.match(part):
            labels.append(f"{label[1]}:")
            part = part[label.end() :]
        part = " ".join(part.split())
        # In Intel syntax a semicolon mostly starts a comment, but may separate two instructions.
        if is_intel and number and not (parts and _follows_a_separator(part)):
            break
        parts += labels
        if part and not part.startswith("```"):
            parts.append(intel.respell(part) if is_intel else part)
    return parts


def _follows_a_separator(part: str) -> bool:
    return not part or intel.is_instruction(part) or bool(_KEPT_IN_A_CELL.match(part))


def _restore_newlines(text: str) -> str:
    """Break AT&T text before each mnemonic: a bare word where no operand is expected."""
    words = text.partition("#")[0].split()
    for index in range(len(words) - 1, 0, -1):
        expects_operand = re.fullmatch(rf".*,|{PREFIX}|j\w+|call\w?", words[index - 1])
        if re.fullmatch(r"[a-z][a-z0-9]*", words[index]) and not expects_operand:
            words[index] = "\n" + words[index]
    return " ".join(words)
