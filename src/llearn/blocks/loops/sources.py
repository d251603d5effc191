"""Make routines, in which loops are looked for, of ELF files and of tables of blocks."""

import bisect
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import iced_x86 as iced
import pyarrow as pa
from iced_x86 import FlowControl

from llearn.blocks.extract.cut import PADDING
from llearn.blocks.extract.extraction import binary_functions, unreadable
from llearn.blocks.extract.functions import LINE_BYTES, Binary, BinaryFunction
from llearn.blocks.extract.linking import function_starts, imported_names
from llearn.blocks.extract.padding import nops_of
from llearn.blocks.extract.routine import Routine
from llearn.blocks.io.tables import Notes, with_typed_columns
from llearn.blocks.loops.graph import CALLS, JUMPS, jump_target
from llearn.blocks.loops.rows import Row
from llearn.blocks.x86.code import MachineCode
from llearn.core import UserError
from llearn.core.llvm.elf import ElfError, ElfFile

_USED_COLUMNS = ("module", "function", "offset", "frequency", "hex", "instructions", "line_offset")
_TABLE_ADDRESS = 1 << 32
"""Where a table's function is put, so that no jump out of it goes below address 0."""
_WIDEST_GAP = 1 << 12


def binary_routines(
    path: Path, function: str | None, content: bytes | None, notes: Notes
) -> Iterator[Routine]:
    """Each function of an ELF file or an archive, or the one named."""
    program = None
    for module, candidate, binary in binary_functions(path, function, content, notes):
        if program is None or program.binary is not binary:
            try:
                program = _Program(binary)
            except ElfError as error:
                raise unreadable(path, error) from None
        for start, end in program.pieces(candidate):
            yield Routine(
                start,
                candidate.code[start - candidate.address : end - candidate.address],
                program.symbols,
                module,
                functions={candidate.address: candidate.name},
                line_offsets={candidate.address: candidate.line_offset},
                returns=program.returns,
            )


class _Program:
    """One ELF file, whose stripped stretches are cut where its unwind tables start a function."""

    def __init__(self, binary: Binary) -> None:
        file = ElfFile(binary.image)
        self.binary = binary
        self.symbols = replace(binary, names=imported_names(file) | binary.names)
        self._starts = function_starts(file)
        self._code = {
            start: memoryview(function.code)[start - function.address : end - function.address]
            for function in binary.functions
            if not function.name.startswith(".plt")
            for start, end in self.pieces(function)
        }
        self.returns = functools.cache(self._returns)

    def pieces(self, function: BinaryFunction) -> Iterable[tuple[int, int]]:
        start, end = function.address, function.address + len(function.code)
        if start in self.binary.names:
            return [(start, end)]
        inside = slice(bisect.bisect(self._starts, start), bisect.bisect_left(self._starts, end))
        return itertools.pairwise([start, *self._starts[inside], end])

    def _returns(self, address: int) -> bool:
        """Whether the function at an address may return: it has a return, or a jump out of it."""
        code, flow = bytes(self._code.get(address, b"")), FlowControl.NEXT
        for instruction in iced.Decoder(64, code, ip=address):
            if instruction.mnemonic not in PADDING:
                flow = instruction.flow_control
            if flow in (FlowControl.RETURN, FlowControl.INDIRECT_BRANCH):
                return True
            target = jump_target(instruction) or -1
            if instruction.flow_control in JUMPS and not address <= target < address + len(code):
                return True
        return flow not in (*CALLS, FlowControl.UNCONDITIONAL_BRANCH, FlowControl.EXCEPTION)


def is_extracted(columns: Iterable[str]) -> bool:
    """Whether a table says where its blocks are, as one from `extract` does."""
    return {"function", "offset", "hex"} <= {name.lower() for name in columns}


def table_routines(parts: Iterable[pa.Table], notes: Notes) -> Iterator[Routine]:
    """Put together each function of a table. Its rows must be next to each other."""
    seen: set[int] = set()
    rows = itertools.chain.from_iterable(map(_rows, parts))
    for key, group in itertools.groupby(rows, lambda row: (row.get("module"), row["function"])):
        blocks = [row | {"offset": _offset(row)} for row in group]
        # Static functions of one name may follow each other, and each starts at offset 0.
        firsts = [n for n, row in enumerate(blocks) if row["offset"] == 0]
        if hash(key) in seen and not firsts:
            cause = f"The rows of {key[1]} are not together, so its loops cannot be found."
            raise UserError(cause, "Sort the table by module, function and offset.")
        seen.add(hash(key))
        for first, last in itertools.pairwise([0, *firsts[1:], len(blocks)]):
            yield from _joined(sorted(blocks[first:last], key=lambda row: row["offset"]), notes)


def _rows(part: pa.Table) -> list[Row]:
    if not is_extracted(part.column_names):
        cause = "The blocks have no function and offset columns, so their loops cannot be found."
        raise UserError(cause, "Give assembly, an ELF file or a table from `extract`.")
    columns = {name.lower(): part[name] for name in part.column_names}
    used = pa.table({name: columns[name] for name in _USED_COLUMNS if name in columns})
    return list(with_typed_columns(used, {"line_offset": pa.int64()}).to_pylist())


def _offset(row: Row) -> int:
    offset = _number(row, "offset")
    if offset is None or not offset.is_integer():
        cause = f"A block of {row['function']} has no offset that is a whole number."
        raise UserError(cause, "Give the table as `extract` wrote it.")
    return int(offset)


def _number(row: Row, column: str) -> float | None:
    """A cell's number. In a CSV file it is text, perhaps with a decimal comma."""
    cell = row.get(column)
    try:
        number = None if cell in (None, "") else float(str(cell).replace(",", "."))
    except ValueError:
        number = -1
    if number is not None and not 0 <= number < float("inf"):
        cause = f"The {column} column holds {cell!r}, which is not a number of 0 or more."
        raise UserError(cause, "Correct that cell.")
    return number


def _joined(rows: list[Row], notes: Notes) -> Iterator[Routine]:
    """Lay a function's blocks at their offsets. A wide gap between them starts another routine."""
    routine, code = None, bytearray()
    for row, block in zip(rows, MachineCode.from_hex([row["hex"] for row in rows]), strict=True):
        address = _TABLE_ADDRESS + row["offset"]
        gap = address - routine.address - len(code) if routine else 0
        if not block or gap < 0:
            notes.add("Rows that have no code, or overlap another, are in no loop.")
            continue
        if routine is None or gap > _WIDEST_GAP:
            if routine:
                yield replace(routine, code=bytes(code))
            names = {_TABLE_ADDRESS: row["function"] or ""}
            routine = Routine(address, b"", module=row.get("module") or None, functions=names)
            code.clear()
        elif _is_padding(gap, row):
            code += nops_of(gap)
        else:
            notes.add("The table has gaps between blocks. No path goes through one.")
            code += b"\xcc" * gap
        code += block
        routine.line_offsets[address] = row.get("line_offset")
        if (frequency := _number(row, "frequency")) is not None:
            routine.frequencies[address] = frequency
        starts = [instruction.ip for instruction in iced.Decoder(64, block, ip=address)]
        if len(lines := (row.get("instructions") or "").splitlines()) == len(starts):
            routine.texts.update(zip(starts, lines, strict=True))
    if routine:
        yield replace(routine, code=bytes(code))


def _is_padding(gap: int, row: Row) -> bool:
    """Whether the gap before a row may be padding, which `extract` leaves out."""
    offset: int = row["offset"] if row.get("line_offset") is None else row["line_offset"]
    alignment = math.gcd(offset, LINE_BYTES)
    return gap <= 1 or gap < alignment
