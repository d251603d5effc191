"""Read CSV and TSV as people save them: with any usual separator, a title, or no header at all.

No row is lost and no cell changes, unless a note says so.
"""

import csv
import io
import itertools
import operator
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa

from llearn.blocks.io.tables import (
    ROWS_AT_ONCE,
    Notes,
    heading,
    unique_headings,
    with_numeric_cycles,
)
from llearn.core import UserError

_SEPARATORS = "\t,;|"
_NO_SEPARATOR = "\x1f"
_HEX = re.compile(r"(0x)?[0-9a-f]{2}([ ]*(0x)?[0-9a-f]{2})*", re.I)
_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?", re.I)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[?!]?|Err:\d+")
_COMMENT = re.compile(r"^\s*(#|;+)\s+\S|^\s*#\w.*\s|\s#\s|//|/\*")
_TIDY_BYTES = f"{string.ascii_letters}{string.digits}._+-\n".encode()
_LARGEST_CELL = 1 << 26
_CLOSE_THE_QUOTE = "Close the quote, and double any quote that is part of a cell's text."


@dataclass(frozen=True)
class TextLayout:
    """How a text file holds a table."""

    separator: str
    columns: list[str]
    title: list[str]
    """The lines above the header or, without one, above the first row."""
    has_header: bool

    @property
    def lines_above_rows(self) -> int:
        """How many lines come before the first row."""
        return len(self.title) + 1 if self.has_header else len(self.title)


def find_layout(lines: list[str], *, may_be_assembly: bool = True) -> TextLayout | None:
    """Recognise a table by its first lines. None means that the text is something else."""
    for number, line in enumerate(lines):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            columns = [heading(cell) for cell in _cells(line, separator)]
            names_blocks = not {"hex", "instructions"}.isdisjoint(columns)
            if names_blocks and not (may_be_assembly and _is_comment(line, separator, columns)):
                return TextLayout(separator, columns, lines[:number], has_header=True)
    # Without a header, a table is hex and cycles as in BHive's files, or hex alone.
    filled = [line for line in lines if line.strip(f" {_SEPARATORS}")]
    layouts = [*((["hex", "cycles"], s) for s in _SEPARATORS), (["hex"], _NO_SEPARATOR)]
    for columns, separator in layouts:
        rows = [_filled_cells(line, separator) for line in lines]
        fitting = sum(_is_data(row, len(columns)) for row in rows)
        # A file with a table's suffix needs one row that fits. Other text needs half its lines.
        if fitting and (2 * fitting >= len(filled) or not may_be_assembly):
            title = itertools.takewhile(_is_title, rows)
            return TextLayout(separator, columns, lines[: len(list(title))], has_header=False)
    return None


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def _filled_cells(line: str, separator: str) -> list[str]:
    return _cells(line.rstrip(f" {separator}"), separator)


def _is_comment(line: str, separator: str, columns: list[str]) -> bool:
    """Whether a line of assembly only mentions a column's name in its comment."""
    follows_code = separator == ";" and " " in columns[0] and columns[0].split()[0].isalpha()
    before = re.split(r"(?i)\b(?:hex|instructions)\b", line)[0] + "x"
    return follows_code or bool(_COMMENT.search(before)) or (separator != ";" and ";" in before)


def _is_data(cells: list[str], width: int) -> bool:
    if len(cells) != width or not _HEX.fullmatch(cells[0]):
        return False
    return width == 1 or bool(_NUMBER.fullmatch(cells[1]))


def _is_title(cells: list[str]) -> bool:
    """Whether a line is only words. A row whose hex a spreadsheet has mangled is not a title."""
    marks = (_HEX, _NUMBER, _SPREADSHEET_ERROR, re.compile(r"\w*\d\w*"))
    return not any(mark.fullmatch(cell) for cell in cells for mark in marks)


def read_text_table(file: BinaryIO, layout: TextLayout, notes: Notes) -> Iterator[pa.Table]:
    """Stream a CSV or TSV file. Every column but `cycles` stays text."""
    if title := [line for line in layout.title if line.strip(f" {_SEPARATORS}")]:
        notes.add(f"Lines left out above the table: {len(title)}, from {title[0][:60]!r}.")
    columns = unique_headings(layout.columns, notes)
    lines = io.TextIOWrapper(file, "utf-8-sig", newline="")
    for cells in _columns(itertools.islice(lines, layout.lines_above_rows, None), layout, notes):
        arrays = [pa.array(column, pa.string()) for column in cells]
        yield with_numeric_cycles(pa.table(arrays, columns), layout.separator == ";")


def _columns(
    lines: Iterator[str], layout: TextLayout, notes: Notes
) -> Iterator[Iterable[Sequence[str]]]:
    """Give batches of rows, at least one, as columns. Tidy lines need no parser, which is slow."""
    separator, width, above = layout.separator, len(layout.columns), layout.lines_above_rows
    while _are_tidy(head := list(itertools.islice(lines, ROWS_AT_ONCE)), separator, width):
        cells = "".join(head).replace("\n", separator).split(separator)[:-1]
        yield [cells[column::width] for column in range(width)]
        above += len(head)
    rows = _rows(itertools.chain(head, lines), above, layout, notes)
    batches = itertools.batched(rows, ROWS_AT_ONCE, strict=False)
    if first := next(batches, None):
        yield from (zip(*batch, strict=True) for batch in itertools.chain([first], batches))
    elif above == layout.lines_above_rows:
        yield [()] * width


def _are_tidy(lines: list[str], separator: str, width: int) -> bool:
    """Whether each line is a whole row that is not blank, and has no quote or space."""
    return (
        set(map(operator.methodcaller("count", separator), lines)) == {width - 1}
        and lines[-1].endswith("\n")
        and separator * (width - 1) + "\n" not in lines
        and not "".join(lines).encode().translate(None, _TIDY_BYTES + separator.encode())
    )


def _rows(
    lines: Iterable[str], above: int, layout: TextLayout, notes: Notes
) -> Iterator[list[str]]:
    separator, width = layout.separator, len(layout.columns)
    csv.field_size_limit(_LARGEST_CELL)
    tidied = (_without_padding(line, separator) if '" ' in line else line for line in lines)
    reader = csv.reader(tidied, delimiter=separator, skipinitialspace=True, strict=True)
    lines_read = 0
    try:
        for row in reader:
            if reader.line_num > lines_read + 1 and _swallows_rows(row, layout):
                raise csv.Error("it takes in the rows below")
            lines_read = reader.line_num
            if len(row) > width and any(map(str.strip, row[width:])):
                notes.add("Cells past the last column were joined to it.")
            if "".join(row).strip():
                yield row if len(row) == width else _fit_to_width(row, layout)
    except csv.Error as error:
        cause = f"A quote that opens on line {above + lines_read + 1} does not close: {error}."
        raise UserError(cause, _CLOSE_THE_QUOTE) from None


def _without_padding(line: str, separator: str) -> str:
    """Drop the spaces that people type after a quoted cell, on a line that is one whole row."""
    between = re.escape(separator)
    cell = rf' *(?:("(?:[^"]|"")*") *|[^"{between}]*)'
    if not re.fullmatch(rf"{cell}(?:{between}{cell})*", line.rstrip("\r\n")):
        return line
    return re.sub(r'("(?:[^"]|"")*") *', r"\1", line)


def _swallows_rows(row: list[str], layout: TextLayout) -> bool:
    """Whether a cell holds what look like later rows, as when two stray quotes pair up."""
    if "hex" not in layout.columns:
        return False
    place = layout.columns.index("hex")
    below = (line.split(layout.separator) for cell in row for line in cell.splitlines()[1:])
    whole = (cells for cells in below if len(cells) == len(layout.columns))
    return any(_HEX.fullmatch(cells[place].strip(' "')) for cells in whole)


def _fit_to_width(row: list[str], layout: TextLayout) -> list[str]:
    """Pad a row that has too few cells. In one that has too many, join the extra to the last."""
    last = len(layout.columns) - 1
    padded = row + [""] * last
    return [*padded[:last], layout.separator.join(row[last:]).rstrip(layout.separator)]
