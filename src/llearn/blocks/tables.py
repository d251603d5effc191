"""Read and write tables of blocks: CSV, TSV, JSON Lines and Parquet.

A table names its blocks in `hex` or, failing that, in `instructions`. Text is read as people save
it: with any usual separator, a title above the header, or, like BHive's, no header at all.
"""

import contextlib
import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from llearn.core import UserError
from llearn.core.storage import replacing

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
ROWS_AT_ONCE = 8192
_SEPARATORS = "\t,;|"
_COLUMNS = "hex|instructions|cycles|predicted_cycles|error|cpu|loop|memory"
# Hugging Face's viewer puts a column's type and range after its name.
_KNOWN_HEADING = re.compile(rf"({_COLUMNS})(\s+(large_)?(string|float|int)\S*( .*)?)?", re.I)
_HEX = re.compile(r"(0x)?[0-9a-f]{2}([ ]*(0x)?[0-9a-f]{2})*", re.I)
_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?", re.I)
_PARQUET_GROUP_ROWS = 65536


@dataclass(frozen=True)
class TextLayout:
    """How a text file holds a table."""

    separator: str
    columns: list[str]
    lines_above: int


def find_layout(lines: list[str]) -> TextLayout | None:
    """Recognise a table by its first lines. None means that the text is something else."""
    for number, line in enumerate(lines):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            columns = [_heading(cell) for cell in _cells(line, separator)]
            if {"hex", "instructions"} & set(columns):
                return TextLayout(separator, columns, number + 1)
    filled = [line for line in lines if line.strip(f" {_SEPARATORS}")]
    for columns, separator in [*((["hex", "cycles"], s) for s in _SEPARATORS), (["hex"], "\x1f")]:
        fits = [_is_data(_cells(line, separator), len(columns)) for line in lines]
        if 2 * sum(fits) >= len(filled) > 0:
            # Lines above the first row are a title, unless they look like rows gone wrong.
            above = [line.split(separator) for line in lines[: fits.index(True)]]
            is_title = [not re.fullmatch(r"\w+", c[0]) or not re.search(r"\d", c[0]) for c in above]
            return TextLayout(separator, columns, [*is_title, False].index(False))
    return None


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def _heading(cell: str) -> str:
    known = _KNOWN_HEADING.fullmatch(cell)
    return known[1].lower() if known else cell


def _is_data(cells: list[str], width: int) -> bool:
    if len(cells) != width or not _HEX.fullmatch(cells[0]):
        return False
    return width == 1 or bool(_NUMBER.fullmatch(cells[1]))


def read_text_table(file: BinaryIO, layout: TextLayout) -> Iterator[pa.Table]:
    """Stream a CSV or TSV file. Every column but `cycles` stays text."""
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    lines = itertools.islice(text, layout.lines_above, None)
    rows = (
        row
        for row in csv.reader(lines, delimiter=layout.separator, skipinitialspace=True)
        if "".join(row).strip()
    )
    width = len(layout.columns)
    csv.field_size_limit(1 << 26)
    first = True
    while (batch := list(itertools.islice(rows, ROWS_AT_ONCE))) or first:
        first = False
        batch = [row if len(row) == width else _fitted(row, layout) for row in batch]
        columns = zip(*batch, strict=True) if batch else [()] * width
        arrays = [pa.array(column, pa.string()) for column in columns]
        yield with_numeric_cycles(pa.table(arrays, layout.columns), layout.separator == ";")


def _fitted(row: list[str], layout: TextLayout) -> list[str]:
    """Pad a short row, and keep a long one's surplus in its last cell."""
    last = len(layout.columns) - 1
    padded = row + [""] * last
    return [*padded[:last], layout.separator.join(row[last:]).rstrip(layout.separator)]


def read_json_lines(file: BinaryIO) -> Iterator[pa.Table]:
    """Stream JSON Lines. The first rows decide the columns."""
    schema = None
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    while batch := list(itertools.islice(lines, ROWS_AT_ONCE)):
        rows = [_json_row(number, line) for number, line in batch]
        names = dict.fromkeys(name for row in rows for name in row)
        table = pa.table({name: [row.get(name) for row in rows] for name in names})
        texts = [f.with_type(pa.string()) if f.type == pa.null() else f for f in table.schema]
        schema = schema or pa.schema(texts)
        if added := set(names) - set(schema.names):
            cause = f"The key {added.pop()} first appears after line {batch[0][0]}."
            raise UserError(cause, "Give every row the same keys.")
        yield with_numeric_cycles(pa.Table.from_pylist(rows, schema))


def _json_row(number: int, line: bytes) -> dict[str, object]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line), dict):
            return {_heading(key): value for key, value in row.items()}
    raise UserError(f"Line {number} is not a JSON object.", "Give one object on each line.")


def read_parquet(file: BinaryIO) -> Iterator[pa.Table]:
    """Stream a Parquet file."""
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(file)
    names = [_heading(name) for name in parquet.schema_arrow.names]
    yield parquet.schema_arrow.empty_table().rename_columns(names)
    for batch in parquet.iter_batches(ROWS_AT_ONCE):
        yield pa.Table.from_batches([batch]).rename_columns(names)


def with_numeric_cycles(table: pa.Table, decimal_comma: bool = False) -> pa.Table:
    """Turn a `cycles` column of text into numbers. `1,498` is 1498, and `99,5` is 99.5."""
    if "cycles" not in table.column_names or not pa.types.is_string(table["cycles"].type):
        return table
    cells = table["cycles"].to_pylist()
    numbers = pa.array([_number(cell, decimal_comma) for cell in cells], pa.float64())
    return table.set_column(table.column_names.index("cycles"), "cycles", numbers)


def _number(cell: str | None, decimal_comma: bool) -> float | None:
    text = "".join((cell or "").split())
    if decimal_comma and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        cause = f"The cycles column holds {cell}, which with semicolons may be a whole number."
        raise UserError(cause, "Write it without a thousands separator, or with a decimal comma.")
    if text.lower() in ("", "na", "n/a", "null", "none", "-"):
        return None
    if "," in text:
        grouped = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text) and not decimal_comma
        text = text.replace(",", "") if grouped else text.replace(".", "").replace(",", ".")
    try:
        return float(text)
    except ValueError:
        cause = f"The cycles column holds {cell!r}, which is not a number."
        raise UserError(cause, "Correct or empty that cell.") from None


def with_columns(table: pa.Table, columns: dict[str, pa.Array]) -> pa.Table:
    """Add columns, each in the place of any that has its name."""
    for name, column in columns.items():
        if name in table.column_names:
            table = table.set_column(table.column_names.index(name), name, column)
        else:
            table = table.append_column(name, column)
    return table


def check_table_name(path: Path) -> None:
    """Refuse a name that says no format."""
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"{path} names no table format.", f"End it in {' or '.join(SUFFIXES)}.")


def write_table(parts: Iterable[pa.Table], path: Path) -> int:
    """Write parts with the same columns, of which there is at least one, and count the rows."""
    check_table_name(path)
    count = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal count
        for part in parts:
            count += part.num_rows
            yield part

    with replacing(path) as partial, partial.open("wb") as file:
        match path.suffix.lower():
            case ".parquet":
                _write_parquet(counted(), file)
            case ".jsonl":
                for row in (row for part in counted() for row in part.to_pylist()):
                    file.write(json.dumps(row, ensure_ascii=False, default=str).encode() + b"\n")
            case suffix:
                _write_text(counted(), file, "\t" if suffix == ".tsv" else ",")
    return count


def _write_parquet(parts: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    waiting = [next(parts)]
    with pq.ParquetWriter(file, waiting[0].schema, compression="zstd") as writer:
        for part in parts:
            if sum(map(len, waiting)) >= _PARQUET_GROUP_ROWS:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
            waiting.append(part)
        writer.write_table(pa.concat_tables(waiting))


def _write_text(parts: Iterator[pa.Table], file: BinaryIO, separator: str) -> None:
    for number, part in enumerate(parts):
        if not number:
            header = io.StringIO()
            csv.writer(header, delimiter=separator, lineterminator="\n").writerow(part.column_names)
            file.write(header.getvalue().encode())
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
        pyarrow.csv.write_csv(
            pa.table(list(map(_as_cell, part.columns)), part.column_names), file, options
        )


def _as_cell(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Flatten a column, and keep a spreadsheet from taking its text for a formula."""
    if pa.types.is_nested(column.type):
        return pa.chunked_array(
            [[json.dumps(v, default=str) for v in column.to_pylist()]], pa.string()
        )
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    first = pc.utf8_slice_codeunits(column, 0, 1)
    if not pc.any(pc.is_in(first, pa.array(list("=+-@"), first.type))).as_py():
        return column
    return pc.replace_substring_regex(column, r"^([=@]|[+-][\d.]*[^\d.e])", r"'\1")
