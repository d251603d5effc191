"""Turn statements into machine code, with the address of every label, marker and padding.

A text is assembled as a whole, so its jumps have their true lengths. Its sections are laid end to
end. A statement that llvm-mc refuses gets an error of its own, and the rest is assembled again.
"""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import iced_x86 as iced

from llearn.blocks.extract.functions import LINE_BYTES, Binary, read_binary
from llearn.blocks.extract.routine import Region, Routine
from llearn.blocks.io import assembler
from llearn.blocks.io.labelling import Labelling
from llearn.blocks.io.syntax.listings import target_name
from llearn.blocks.io.syntax.statements import Kind, Source, Statement
from llearn.blocks.loops.graph import jump_target
from llearn.core import Toolchain, UserError
from llearn.core.llvm.elf import ElfFile

# The gap is too wide for a short jump, which cannot go from one section to another either.
_NEW_SECTION = ".fill 256, 1, 0xcc; .p2align 6, 0xcc"
_LARGEST_ALIGNMENT, _LEAST_KNOWN_ALIGNMENT = 12, 5  # Powers of two
_RELATIVE_JUMP = re.compile(r"[\w{} ]+ \.( ?[+-] ?\w+)?")
_ENDS_FLOW = re.compile(r"(\S+ )?(jmpq?|ret[qn]?|ud2)\b", re.I)


def lay_out(source: Source, toolchain: Callable[[], Toolchain]) -> Iterator[Routine]:
    """The code of a text. A listing that shows bytes needs no LLVM."""
    sections = _sections(_with_paired_markers(source.statements))
    if any(statement.code for statement in source.statements):
        yield from (_from_bytes(section, source) for section in sections if _has_code(section))
    elif any(map(_has_code, sections)):
        yield _from_text(list(itertools.chain.from_iterable(sections)), source, toolchain())


def _has_code(section: list[Statement]) -> bool:
    return any(statement.kind in (Kind.INSTRUCTION, Kind.BYTES) for statement in section)


def _with_paired_markers(statements: list[Statement]) -> list[Statement]:
    """Check the markers. As for llvm-mca, a first END without a BEGIN ends a region at the top."""
    markers = [s for s in statements if s.kind in (Kind.BEGIN, Kind.END)]
    if markers and markers[0].kind == Kind.END:
        opening = Statement(Kind.BEGIN, markers[0].text)
        markers, statements = [opening, *markers], list(statements)
        is_listing = statements[0].kind == Kind.SECTION
        first = next(n for n, s in enumerate(statements) if s.kind != Kind.SECTION)
        statements.insert(first + (is_listing and statements[first].kind == Kind.FUNCTION), opening)
    unclosed: list[str] = []
    for marker in markers:
        if marker.kind == Kind.BEGIN:
            unclosed.append(marker.text)
        elif unclosed and (not marker.text or marker.text in unclosed):
            unclosed.remove(marker.text or unclosed[-1])
        else:
            name = f" {marker.text}" if marker.text else ""
            raise UserError(f"The marker END{name} ends no open region.", "Add its BEGIN marker.")
    return statements


def _sections(statements: list[Statement]) -> list[list[Statement]]:
    """Gather the statements of each section. Each list starts with its SECTION statement."""
    sections: dict[str, list[Statement]] = defaultdict(lambda: [Statement(Kind.SECTION)])
    name = ".text"
    for statement in statements:
        if statement.kind == Kind.SECTION:
            name = statement.text
        else:
            sections[name].append(statement)
    return list(sections.values())


def _from_bytes(statements: list[Statement], source: Source) -> Routine:
    start = next(statement.address for statement in statements if statement.code) or 0
    addresses = list(itertools.accumulate((len(s.code) for s in statements), initial=start))
    routine = Routine(start, b"".join(statement.code for statement in statements))
    for statement, address in zip(statements, addresses, strict=False):
        for offset, relocation in statement.relocations:
            routine.symbols.relocations[address + offset] = relocation
        if statement.kind == Kind.FUNCTION:
            routine.functions[address] = statement.text
        elif name := target_name(statement):
            target = iced.Decoder(64, statement.code, ip=address).decode().near_branch_target
            if not start <= target < routine.end or statement.code[0] == 0xE8:
                routine.symbols.names[target] = name
    for instruction in routine.decoder(start, routine.end):
        if (target := jump_target(instruction)) is not None:
            routine.labels[target] = routine.functions.get(target, f".L{target:x}")
    _annotate(routine, statements, addresses, source)
    return routine


def _from_text(statements: list[Statement], source: Source, toolchain: Toolchain) -> Routine:
    labelling = Labelling(statements)
    statements = _without_data(statements, labelling)
    texts = [_spelled(statement, number, labelling) for number, statement in enumerate(statements)]
    content, errors = _assemble(statements, texts, toolchain)
    binary = read_binary(content)
    (function,) = binary.functions
    offsets = {symbol.name: symbol.value for symbol in ElfFile(content).symbols()}
    addresses = [function.address + offsets[f"llearn.{n}"] for n in range(len(statements) + 1)]
    relocations = {
        address: entry._replace(symbol=entry.symbol.replace("llearn.L", ".L"))
        for address, entry in binary.relocations.items()
    }
    routine = Routine(function.address, function.code, Binary(relocations=relocations))
    for number, (statement, address) in enumerate(zip(statements, addresses, strict=False)):
        if number in errors:
            routine.texts[address] = statement.text.partition("\n")[0]
            routine.errors[address] = f"{errors[number]}: {routine.texts[address]}"
            statements[number] = replace(statement, kind=Kind.OMITTED)
        elif number in labelling.functions:
            routine.functions[address] = statement.text
        if statement.kind == Kind.FUNCTION:
            routine.entries.add(address)
        if number in labelling.targets:
            routine.labels[address] = statement.text
    _annotate(routine, statements, addresses, source)
    return routine


def _without_data(statements: list[Statement], labelling: Labelling) -> list[Statement]:
    """Omit the bytes that are data: those that execution does not reach, or an operand names."""
    if not any(statement.kind == Kind.BYTES for statement in statements):
        return statements
    instructions = (s.text for s in statements if s.kind == Kind.INSTRUCTION)
    operands = {name.strip('"') for text in instructions for name in assembler.NAME.findall(text)}
    kept, is_reached, has_label = [], True, False
    for number, statement in enumerate(statements):
        if statement.kind == Kind.INSTRUCTION:
            is_reached, has_label = not _ENDS_FLOW.match(statement.text), False
        elif statement.kind in (Kind.FUNCTION, Kind.BEGIN) or number in labelling.targets:
            is_reached, has_label = True, False
        elif statement.kind == Kind.LABEL:
            is_reached, has_label = is_reached and statement.text not in operands, True
        elif statement.kind == Kind.OMITTED:
            is_reached = False
        elif statement.kind == Kind.BYTES and has_label and ".byte" not in statement.text:
            is_reached = False  # Compiler Explorer shows constants without their sections.
        is_data = statement.kind == Kind.BYTES and not is_reached
        kept.append(Statement(Kind.OMITTED) if is_data else statement)
    return kept


def _spelled(statement: Statement, number: int, labelling: Labelling) -> str:
    """A statement's text for llvm-mc."""
    match statement.kind:
        case Kind.INSTRUCTION | Kind.BYTES | Kind.DEFINITION:
            return labelling.resolved(number)
        case Kind.LABEL if statement.text.isdigit():
            return f"{statement.text}:"
        case Kind.SECTION if number:
            return _NEW_SECTION
        case Kind.PADDING:
            return f".nops {statement.text}"
        case Kind.ALIGNMENT:
            power = re.compile(r"\d+")
            return ".p2align " + power.sub(
                lambda found: str(min(int(found[0]), _LARGEST_ALIGNMENT)),
                statement.text.removeprefix(".p2align "),
                count=1,
            )
    return ""


def _assemble(
    statements: list[Statement], texts: list[str], toolchain: Toolchain
) -> tuple[bytes, dict[int, str]]:
    """Give an object with a symbol `llearn.N` at each statement, and the errors by statement."""
    reasons = (assembler.reason_to_refuse(text.split("\n")) for text in texts)
    errors = {number: reason for number, reason in enumerate(reasons) if reason}
    while True:
        chunks, is_intel = [], False
        for number, (statement, text) in enumerate(zip(statements, texts, strict=True)):
            switch = ""
            # In Intel syntax, llvm-mc does not know `.` as the instruction's own address.
            wants_intel = statement.is_intel and not _RELATIVE_JUMP.fullmatch(text)
            if text and wants_intel != is_intel:
                is_intel = wants_intel
                switch = ".intel_syntax noprefix\n" if is_intel else ".att_syntax\n"
            chunks.append(f"{switch}llearn.{number}:\n{'clc' if number in errors else text}\n")
        content, stderr = assembler.run_llvm_mc(f"{''.join(chunks)}llearn.{len(texts)}:", toolchain)
        if content:
            return content, errors
        last_lines = list(itertools.accumulate(chunk.count("\n") for chunk in chunks))
        known = len(errors)
        for line, message in assembler.errors_by_line(stderr):
            if (number := bisect.bisect_left(last_lines, line)) < len(texts):
                errors.setdefault(number, message)
        if len(errors) == known:
            message = stderr.strip().partition("\n")[0].rpartition("error: ")[2]
            raise UserError(f"The text cannot be assembled: {message}.", "Correct its directives.")


def _annotate(
    routine: Routine, statements: list[Statement], addresses: list[int], source: Source
) -> None:
    """Record a text's padding, alignment, samples and regions. `addresses` has one for its end."""
    routine.event = source.event
    unclosed: list[Region] = []
    for statement, (start, end) in zip(statements, itertools.pairwise(addresses), strict=True):
        kind = statement.kind
        if kind in (Kind.ALIGNMENT, Kind.PADDING, Kind.SECTION) and end > start:
            routine.padding[start] = end
        if statement.samples:
            routine.samples[start] = statement.samples
        if kind in (Kind.OMITTED, Kind.SECTION):
            routine.line_offsets[end] = None
        elif kind == Kind.ALIGNMENT and _fixes_the_offset(statement.text):
            routine.line_offsets[end] = (end - routine.address) % LINE_BYTES
        elif source.is_linked and statement.address is not None:
            routine.line_offsets[start] = statement.address % LINE_BYTES
        if kind == Kind.BEGIN:
            unclosed.append(Region(statement.text, start, routine.end))
        elif kind == Kind.END:
            named = [region for region in unclosed if statement.text in ("", region.name)]
            if not named:
                cause = "A marked region goes from one function or section into another."
                raise UserError(cause, "Put both of its markers in one.")
            unclosed.remove(named[-1])
            routine.regions.append(named[-1]._replace(end=start))
    routine.regions = sorted(routine.regions + unclosed, key=lambda region: region.start)


def _fixes_the_offset(directive: str) -> bool:
    """Whether an alignment is wide enough, and has no limit on its padding."""
    power, _, limit = [*directive.removeprefix(".p2align ").split(","), "", ""][:3]
    return power.strip().isdigit() and int(power) >= _LEAST_KNOWN_ALIGNMENT and not limit.strip()
