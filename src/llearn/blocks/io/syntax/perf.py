"""Read `perf annotate`, with each instruction's samples.

    --stdio            71.20 :   1130:   imul   (%rdi),%eax
    --stdio2           71.20  20:   imul   (%rdi),%eax
    the text browser   71.20 │20:┌─→imul   (%rdi),%eax

There is a column of figures for each event. The last two forms show an offset only where a jump
lands, shorten operands, and do not mark the lines of source code.
"""

import re

from llearn.blocks.extract.functions import quoted
from llearn.blocks.io.syntax import intel
from llearn.blocks.io.syntax.listings import FUNCTION, LISTED, finish_listing, listed_instruction
from llearn.blocks.io.syntax.statements import BRANCH, PREFIX, Kind, Source, Statement, marker_in

_SIGNS = re.compile(
    r"^ *+(?:(?:Percent|Samples|Period) *[|│]|Samples: .* of events? '"
    r"|(?:\d+\.\d\d +)+(?:[:│]|(?:[0-9a-f]+: +)?[↑↓→←a-z])|│|(?:[0-9a-f]+: +)?[↑↓] +j)",
    re.M,
)
_EVENTS = re.compile(r"Disassembly of .*? for (.*?)(?: \(\d+ samples|$)| of events? '(.*?)'")
_SAMPLE_COUNT = re.compile(r"\((\d+) samples|^Samples: (\d+)([KM]?)")
_STDIO = re.compile(r"\s*(?P<figures>(?:\d+(?:\.\d+)?\s+)*):(?P<rest>.*)")
_BROWSER = re.compile(
    r"\s*(?P<figures>[\d.\s]*(?=│)|(?:\d+\.\d\d\s+)*|)│?\s*(?:(?P<offset>[0-9a-f]+):(?!:))?"
    r"(?P<arrows>[\s│┌└├─↑↓→←▶]*)(?P<bytes>(?:[0-9a-f]{2} )*)\s*(?P<text>.*?)[\s▒◆]*"
)
_TITLE = re.compile(r"(\S.*?)(?:\(\))? +(?:/\S+|\[kernel\S*)(?: \[Percent.*)?")
_INSTRUCTION = re.compile(
    rf"(?:(?:{PREFIX}) )*(?P<mnemonic>[a-z][a-z0-9]*)"
    r"(?: (?P<operands>(?:[^\s;=]|(?<=,) | PTR | BCST )*[^\s;,=])(?: <.*>)?)?"
)
_ATT_ONLY = re.compile(r"c(ltq|qto|ltd|wtl|wtd|btw)|mov[sz][bwl][wlq]|movabsq?|fwait")
_WORDS = ("and", "or", "not", "in", "out", "int", "test", "add", "sub", "loop", "enter", "leave")
_VARIABLE = re.compile(r"(?<=[ ,*])([A-Za-z_.][\w.$@]*)([+-]0x[0-9a-f]+)?(?=,|$)")


def is_perf(text: str) -> bool:
    """Whether text has perf's heading, its columns of percentages or its arrows."""
    return bool(_SIGNS.search(text))


def read_perf(lines: list[str]) -> Source:
    """Read the instructions of each function, with the samples of the most useful event."""
    events = _events(lines)
    # Counts of instructions say how often code runs, which is more than time does.
    column = next((n for n, event in enumerate(events) if event.startswith("inst")), 0)
    is_stdio = any(_stdio_instruction(line, 0) for line in lines)
    statements = _read_stdio(lines, column) if is_stdio else _read_browser(lines, column)
    source = finish_listing(statements)
    if not is_stdio and not any(map(FUNCTION.search, lines)):
        source.is_linked = False  # Its numbers are offsets in a function whose address is unknown.
    source.event = events[column] if events else ""
    return source


def _events(lines: list[str]) -> list[str]:
    found = next(filter(None, map(_EVENTS.search, lines)), None)
    names = (found[1] or found[2] or "") if found else ""
    return [name.strip(" }") for name in names.rpartition("{")[2].split(", ") if name]


def _samples_per_percent(line: str, before: float) -> float:
    """What turns a percentage into a count, if this line is a heading that says."""
    if count := _SAMPLE_COUNT.search(line):
        unit = {"K": 1e3, "M": 1e6}.get(count[3], 1)
        return int(count[1] or count[2]) * unit / 100
    return before


def _figure(figures: str, column: int, scale: float) -> float:
    """One event's samples. A whole number is a count already."""
    cells = re.findall(r"\d+(?:\.\d+)?", figures)
    if column >= len(cells):
        return 0
    return float(cells[column]) * (scale if "." in cells[column] else 1)


def _stdio_instruction(line: str, column: int, scale: float = 1) -> Statement | None:
    row = _STDIO.fullmatch(line.rstrip())
    listed = LISTED.fullmatch(row["rest"]) if row and row["figures"] else None
    if not (row and listed and listed["text"]):
        return None
    statement = listed_instruction(listed)
    statement.samples = _figure(row["figures"], column, scale)
    return statement


def _read_stdio(lines: list[str], column: int) -> list[Statement]:
    statements: list[Statement] = []
    scale = 1.0
    for line in lines:
        scale = _samples_per_percent(line, scale)
        if instruction := _stdio_instruction(line, column, scale):
            statements.append(instruction)
        elif function := FUNCTION.search(line):
            statements.append(Statement(Kind.FUNCTION, function["name"]))
        elif (wrapped := LISTED.fullmatch(line.partition(":")[2].rstrip())) and statements:
            if not wrapped["text"]:
                statements[-1].code += bytes.fromhex(wrapped["bytes"])
        elif line.lstrip().startswith("#"):
            statements += marker_in(line)
    return statements


def _read_browser(lines: list[str], column: int) -> list[Statement]:
    statements: list[Statement] = []
    start, next_address, scale = 0, 0, 1.0
    for line in lines:
        scale = _samples_per_percent(line, scale)
        row = _BROWSER.fullmatch(line)
        assert row  # Every part of the pattern is optional.
        text = " ".join(re.split(r"#|//", row["text"])[0].split())
        if function := FUNCTION.search(line):
            start = next_address = int(function["address"], 16)
            statements.append(Statement(Kind.FUNCTION, function["name"]))
        elif title := _TITLE.fullmatch(line.rstrip()):
            start = next_address = 0
            statements.append(Statement(Kind.FUNCTION, title[1]))
        elif line.startswith("#"):
            statements += marker_in(line)
        elif text and (re.search(r"[↑↓→←]|\.", row["arrows"] + row["figures"]) or _is_code(text)):
            samples = _figure(row["figures"], column, scale)
            is_first = not statements or statements[-1].kind == Kind.FUNCTION
            if is_first and row["offset"] == f"{start:x}":
                start = 0  # On request, perf shows whole addresses in place of offsets.
            statement = Statement(Kind.INSTRUCTION, _in_full(text, start), samples=samples)
            if row["bytes"]:
                statement.address, statement.code = next_address, bytes.fromhex(row["bytes"])
                next_address += len(statement.code)
            elif row["offset"]:
                statement.address = start + int(row["offset"], 16)
            statements.append(statement)
    return statements


def _is_code(text: str) -> bool:
    """Whether a line without samples is an instruction, and not source code."""
    instruction = _INSTRUCTION.fullmatch(text)
    if not instruction:
        return False
    mnemonic, operands = instruction["mnemonic"], instruction["operands"] or ""
    if re.search(r"(^|[,(*:])%[a-z]|\bPTR\b", operands) or re.match(
        rf"{intel.REGISTER},", operands
    ):
        return True
    spellings = (mnemonic, re.sub("[bwlqst]$", "", mnemonic), mnemonic.removesuffix("ll"))
    if not (_ATT_ONLY.fullmatch(mnemonic) or any(map(intel.is_mnemonic, spellings))):
        return False
    if mnemonic in _WORDS:
        is_operand = re.match(rf"\$|0x|{intel.REGISTER}$", operands)
        return bool(is_operand) or (mnemonic, operands) == ("leave", "")
    return True


def _in_full(text: str, start: int) -> str:
    """Undo perf's short forms: an offset for a jump's target, and a name for `name(%rip)`."""
    branch = BRANCH.fullmatch(text)
    if not branch or branch["target"].startswith("*"):
        if "%" not in text and intel.is_intel([text]):
            return text
        prefixes = re.match(rf"((?:{PREFIX}) )*", text)
        assert prefixes  # It may be empty.
        operands = _VARIABLE.sub(
            lambda name: f"{quoted(name[1])}{name[2] or ''}(%rip)", text[prefixes.end() :]
        )
        return prefixes[0] + operands
    opening, target = text[: branch.start("target")], branch["target"]
    if re.fullmatch(r"[0-9a-f]+", target):
        return f"{opening}{start + int(target, 16):x}"
    return text
