"""Read disassemblers' listings. Lines of source code among the instructions are passed over.

objdump           1130:  0f af 07   imul (%rdi),%eax
gdb               0x0000000000001130 <+0>:  imul (%rdi),%eax
go tool objdump   p.go:5  0x401000  0faf07  IMULL 0(DI), AX
"""

import itertools
import re

from llearn.blocks.extract.functions import Relocation, quoted
from llearn.blocks.extract.padding import nop_of
from llearn.blocks.io.syntax import intel
from llearn.blocks.io.syntax.statements import (
    BRANCH,
    Kind,
    Source,
    Statement,
    marker_in,
    not_64_bit,
)

FUNCTION = re.compile(r"(?P<address>[0-9a-f]{8,16}) <(?P<name>.*)>:", re.I)
# `objdump --visualize-jumps` draws arrows between the address and the bytes.
LISTED = re.compile(
    r"\s*+(?:[=-]>)?\s*+(?:0x)?(?P<address>[0-9a-f]+)(?: <.*?>)?:(?=\s)"
    r"(?:[\s|/\\>+,'-]|X\b)*+"
    r"(?P<bytes>(?:[0-9a-f]{2}(?: |$|(?=\t)))*)\s*(?P<text>[a-z({].*)?",
    re.I,
)
_GDB_FUNCTION = re.compile(r"Dump of assembler code for function (?P<name>.*):")
_GO_FUNCTION = re.compile(r"TEXT (?P<name>.*?)\(SB\)(?P<file> .*)?")
_GO_LISTED = re.compile(
    r"\s*(?:\S+:-?\d+\s+)?0x(?P<address>[0-9a-f]+)\s+(?P<bytes>(?:[0-9a-f]{2})+)\s+(?P<text>[A-Z?].*)"
)
_GO_RELOCATION = re.compile(r"\[(\d+):\d+\]R_(?:CALL|PCREL):([^\s<+]+)(?:<\d+>)?(\+\d+)?")
_RELOCATION = re.compile(r"\s*([0-9a-f]+):\s+R_X86_64_(\w+)\s+(.*?)([+-]0x[0-9a-f]+)?\s*")
_RELOCATION_TYPES = {"PC32": 2, "PLT32": 4, "GOTPCREL": 9, "GOTPCRELX": 41, "REX_GOTPCRELX": 42}
_FILE_FORMAT = re.compile(r"(\S.*):\s++file format (\S+)\s*")
_TARGET = re.compile(r"(?:0x)?([0-9a-f]+)(?: <(.*)>)?", re.I)
_NOP = re.compile(r"((data16|cs) )*nop[wl]? .*|xchg %?ax, ?%?ax", re.I)
# Linkers put headers before the code, whereas an object's code starts at 0.
_LOWEST_LINKED_ADDRESS = 0x400
_LONGEST_INSTRUCTION = 15


def is_listing(lines: list[str]) -> bool:
    """Whether any line is from a disassembler."""
    for line in lines:
        if FUNCTION.fullmatch(line.strip()) or ("0x" in line and _GO_LISTED.fullmatch(line)):
            return True
        listed = LISTED.fullmatch(line) if ":" in line else None
        # `1: dec %eax` has a label and no address, so a listing must show bytes or a long address.
        if listed and listed["text"] and (listed["bytes"] or _is_long_number(listed["address"])):
            return True
    return False


def _is_long_number(word: str) -> bool:
    return len(word) > 3 and not word.isalpha()


def read_listing(lines: list[str]) -> Source:
    """Read the output of objdump, llvm-objdump, gdb, lldb or `go tool objdump`."""
    statements: list[Statement] = []
    last, is_object = Statement(Kind.OMITTED), False
    for line in lines:
        line = line.rstrip()
        patterns = (FUNCTION, _GDB_FUNCTION, _GO_FUNCTION)
        if function := next(filter(None, (p.fullmatch(line.strip()) for p in patterns)), None):
            statements.append(Statement(Kind.FUNCTION, function["name"]))
            is_object |= " gofile.." in line
        elif header := _FILE_FORMAT.fullmatch(line):
            if not re.search("x86[-_]64", header[2]):
                raise not_64_bit(f"file format {header[2]}")
            is_object |= bool(re.search(r"\.(o|obj|ko)\)?$", header[1]))
        elif relocation := _RELOCATION.fullmatch(line):
            offset, addend = int(relocation[1], 16), int(relocation[4] or "0", 16)
            entry = Relocation(relocation[3], _RELOCATION_TYPES.get(relocation[2], 0), addend)
            last.relocations += ((offset - (last.address or 0), entry),)
        elif listed := _GO_LISTED.fullmatch(line):
            statements.append(last := _go_instruction(listed))
        elif listed := LISTED.fullmatch(line):
            if listed["text"]:
                statements.append(last := listed_instruction(listed))
            else:  # objdump wraps the bytes of a long instruction.
                last.code += bytes.fromhex(listed["bytes"])
        elif line.lstrip().startswith(("#", ";", "//")):
            statements += marker_in(line)
    return finish_listing(statements, is_object)


def listed_instruction(listed: re.Match[str]) -> Statement:
    """The statement for a match of `LISTED` that has text."""
    text = " ".join(re.split(r"#|//|;", listed["text"])[0].split())
    address, code = int(listed["address"], 16), bytes.fromhex(listed["bytes"])
    return Statement(Kind.INSTRUCTION, text, address=address, code=code)


def _go_instruction(listed: re.Match[str]) -> Statement:
    """Only the bytes are used, and the name of a function that is called."""
    if re.search(r"\b(RSP|ZR|R2\d|R30)\b", listed["text"].partition("//")[0]):
        raise not_64_bit(" ".join(listed["text"].split()))
    call = re.match(r"(?:CALL|JMP) (\S+)\(SB\)", listed["text"])
    relocations = tuple(
        (int(offset), Relocation(name, _RELOCATION_TYPES["PC32"], int(addend or 0) - 4))
        for offset, name, addend in _GO_RELOCATION.findall(listed["text"])
    )
    address, code = int(listed["address"], 16), bytes.fromhex(listed["bytes"])
    text = f"call 0 <{call[1]}>" if call else ""
    return Statement(Kind.INSTRUCTION, text, address=address, code=code, relocations=relocations)


def target_name(statement: Statement) -> str | None:
    """The function whose start a listed jump or call goes to, if the listing names it."""
    branch = BRANCH.fullmatch(statement.text) if statement.text.endswith(">") else None
    target = _TARGET.fullmatch(branch["target"]) if branch else None
    if not target or re.search(r"[+-](0x[0-9a-f]+|\d+)$", target[2]):
        return None
    return target[2]


def finish_listing(statements: list[Statement], is_object: bool = False) -> Source:
    """Cut a listing where code is missing, and make one that shows no bytes fit to assemble."""
    if any(statement.code for statement in statements):
        # Whatever has no bytes is a line of source code that only looks like an instruction.
        statements = [s for s in statements if s.code or s.kind != Kind.INSTRUCTION]
    instructions = [s for s in statements if s.kind == Kind.INSTRUCTION]
    addresses = [s.address for s in instructions if s.address is not None]
    is_object |= any(s.relocations or s.code == b"\xe8\0\0\0\0" for s in instructions)
    is_linked = not is_object and min(addresses, default=0) >= _LOWEST_LINKED_ADDRESS
    pieces = list(_pieces(statements))
    if not any(statement.code for statement in instructions):
        is_intel = intel.is_intel([re.sub("<.*", "", s.text) for s in instructions])
        pieces = [_as_assembly(piece, is_intel) for piece in pieces]
    sections = ([Statement(Kind.SECTION, str(n)), *piece] for n, piece in enumerate(pieces))
    return Source(list(itertools.chain.from_iterable(sections)), is_linked)


def _pieces(statements: list[Statement]) -> list[list[Statement]]:
    """Split at each function, and wherever an instruction does not follow the one before."""
    pieces: list[list[Statement]] = [[]]
    following = None
    for statement in statements:
        address = statement.address
        if statement.kind == Kind.FUNCTION:
            following = None
            pieces.append([])
        elif statement.kind == Kind.INSTRUCTION:
            if following and address is not None and address not in following:
                pieces.append([])
            size = len(statement.code)
            shortest, longest = size or 1, size or _LONGEST_INSTRUCTION
            following = (
                None if address is None else range(address + shortest, address + longest + 1)
            )
        pieces[-1].append(statement)
    return pieces


def _as_assembly(piece: list[Statement], is_intel: bool) -> list[Statement]:
    """Give jumps labels to go to, and keep the lengths that the addresses show."""
    instructions = [statement for statement in piece if statement.kind == Kind.INSTRUCTION]
    addresses = {statement.address for statement in instructions}
    for statement, after in itertools.zip_longest(instructions, instructions[1:]):
        size = 0
        if after and after.address is not None and statement.address is not None:
            size = after.address - statement.address
        statement.is_intel = is_intel
        statement.text = _assemblable(statement, size, addresses)
    labelled = []
    for statement in piece:
        if statement.kind == Kind.INSTRUCTION and statement.address is not None:
            labelled.append(Statement(Kind.LABEL, f".L{statement.address:x}"))
        labelled.append(statement)
    return labelled


def _assemblable(statement: Statement, size: int, addresses: set[int | None]) -> str:
    """An instruction's text for llvm-mc. `size` is its length in bytes, or 0 if that is unknown."""
    text = statement.text
    if re.fullmatch(r"(?i)(fs )?addr32 (fs )?nop", text) and size != 2:
        return ".byte 0x64, 0x67, 0x90"  # The end of an IACA marker.
    if _NOP.fullmatch(text):
        if size:
            return ".byte " + ", ".join(map(str, nop_of(size)))
        text = re.sub(r"(?i)^((data16|cs) )+", "", text)
    text = re.sub(r"(?i)^bnd ", "repne ", text)
    branch = BRANCH.fullmatch(text)
    target = _TARGET.fullmatch(branch["target"]) if branch else None
    if not branch or not target:
        return intel.respell(text) if statement.is_intel else text
    opening, address = text[: branch.start("target")], int(target[1], 16)
    is_call = branch["mnemonic"].lower().startswith("call")
    # In an object, a jump that the linker has yet to fill in points at the next instruction.
    is_unlinked = size >= 5 and address == (statement.address or 0) + size
    if address in addresses and not is_call and not is_unlinked:
        return f"{'{disp32} ' if size >= 5 else ''}{opening}.L{address:x}"
    distance = address - (statement.address or 0)
    is_short = size == 2 or not (size or is_call or target_name(statement))
    if statement.address is not None and is_short and -126 <= distance <= 129:
        return f"{opening}.{distance:+d}"
    return opening + quoted(target_name(statement) or f".L{address:x}")
