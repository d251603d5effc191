"""Tables of blocks: their columns, and how they are written as CSV, TSV, JSON Lines and Parquet.

A table gives its blocks in a `hex` column or, failing that, in `instructions`.
"""

import csv
import functools
import io
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import pyarrow.parquet as pq

from llearn.core import UserError
from llearn.core.store.files import replacing
from llearn.core.text import CONTROL_CHARACTERS, harmless

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
ROWS_AT_ONCE = 32768
INPUT_ERROR = "\0error"
"""The name of an internal column that says why a row has no bytes. It is never written."""
Notes = set[str]
"""What a reader must tell the user: whatever it left out or changed."""
_COLUMNS = "hex|instructions|cycles|predicted_cycles|error|cpu|loop|memory"
# Hugging Face's viewer puts a column's type and range after its name.
_KNOWN_HEADING = re.compile(rf"({_COLUMNS})(\s+(large_)?(string|float|int)\S*( .*)?)?", re.I)
_PARQUET_GROUP_ROWS = 65536
_FORMULA = re.compile(r"\s*[=@+-]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|-")
_MAY_NEED_ESCAPING = rf"^(\s*[=@+-]|[\t\r])|[{CONTROL_CHARACTERS}]"


@functools.lru_cache(maxsize=1024)
def heading(cell: str) -> str:
    """A column's name. One that llearn knows is normalised, so `Cycles` becomes `cycles`."""
    known = _KNOWN_HEADING.fullmatch(cell.strip())
    return known[1].lower() if known else cell


def unique_headings(names: Iterable[str], notes: Notes) -> list[str]:
    """Make column names distinct, by adding a number to each repeated one."""
    unique: list[str] = []
    for name in names:
        if name in unique and name in ("hex", "instructions", "cycles"):
            raise UserError(f"The table has two columns called {name}.", "Rename one.")
        unique.append(_free_name(name, unique))
        if name and unique[-1] != name:
            notes.add(f"A second column {name} is called {unique[-1]}.")
    return unique


def _free_name(name: str, taken: Collection[str]) -> str:
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in names if candidate not in taken)


def read_parquet(file: BinaryIO, notes: Notes) -> Iterator[pa.Table]:
    """Stream a Parquet file."""
    parquet = pq.ParquetFile(file)
    names = unique_headings(map(heading, parquet.schema_arrow.names), notes)
    yield with_numeric_cycles(parquet.schema_arrow.empty_table().rename_columns(names))
    for batch in parquet.iter_batches(ROWS_AT_ONCE):
        yield with_numeric_cycles(pa.Table.from_batches([batch]).rename_columns(names))


def with_numeric_cycles(table: pa.Table, decimal_comma: bool = False) -> pa.Table:
    """Turn a `cycles` column of text into numbers. `1,498` is 1498, and `99,5` is 99.5."""
    if "cycles" not in table.column_names or not _is_text(table["cycles"].type):
        return table
    cells = table["cycles"].cast(pa.string()).to_pylist()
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


def with_typed_columns(table: pa.Table, types: dict[str, pa.DataType]) -> pa.Table:
    """Convert some columns that llearn wrote, and that a CSV file gives back as text."""
    for name in types.keys() & set(table.column_names):
        column = table[name]
        try:
            if _is_text(column.type):
                text = pc.replace_substring(pc.utf8_trim_whitespace(column), ",", ".")
                column = pc.if_else(pc.equal(text, ""), None, text)
                if pc.any(pc.match_substring_regex(column, "[.eE]")).as_py():
                    column = column.cast(pa.float64())
            table = with_columns(table, {name: column.cast(types[name])})
        except pa.ArrowException as error:
            cause = f"The {name} column holds something other than llearn's numbers: {error}."
            raise UserError(cause, "Correct that cell, or rename the column.") from None
    return table


def with_columns(table: pa.Table, columns: dict[str, pa.Array]) -> pa.Table:
    """Add columns to a table, replacing any of the same name."""
    for name, column in columns.items():
        if name in table.column_names:
            table = table.set_column(table.column_names.index(name), name, column)
        else:
            table = table.append_column(name, column)
    return table


def with_results(table: pa.Table, columns: dict[str, pa.Array], prefix: str = "given") -> pa.Table:
    """Add columns to a table. One that already has such a name is kept, as `PREFIX_NAME`."""
    for name in (name for name in columns if name in table.column_names):
        table = table.append_column(_free_name(f"{prefix}_{name}", table.column_names), table[name])
    return with_columns(table, columns)


def check_table_name(path: Path) -> None:
    """Refuse a file name whose suffix is not that of a table format."""
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"{path} names no table format.", f"End it in {' or '.join(SUFFIXES)}.")


def write_table(parts: Iterable[pa.Table], path: Path) -> int:
    """Write tables with the same columns as one file, and count the rows. One part is required."""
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
    """Gather small parts, so that the file's row groups are large."""
    waiting = [next(parts)]
    with pq.ParquetWriter(file, waiting[0].schema, compression="zstd") as writer:
        for part in parts:
            if sum(map(len, waiting)) >= _PARQUET_GROUP_ROWS:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
            waiting.append(part)
        writer.write_table(pa.concat_tables(waiting))


def _write_text(parts: Iterator[pa.Table], file: BinaryIO, separator: str) -> None:
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
    for number, part in enumerate(parts):
        if number == 0:
            header = io.StringIO()
            writer = csv.writer(header, delimiter=separator, lineterminator="\n")
            writer.writerow(map(_escaped, part.column_names))
            file.write(header.getvalue().encode())
        columns = [_as_csv_column(column) for column in part.columns]
        pyarrow.csv.write_csv(pa.table(columns, part.column_names), file, options)


def _as_csv_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Turn nested values into JSON text, and escape text that is unsafe in a spreadsheet."""
    if pa.types.is_nested(column.type):
        return pa.chunked_array(
            [[json.dumps(v, default=str) for v in column.to_pylist()]], pa.string()
        )
    if not _is_text(column.type):
        return column
    column = column.cast(pa.large_string())
    if not pc.any(pc.match_substring_regex(column, _MAY_NEED_ESCAPING)).as_py():
        return column
    return pa.chunked_array([[v and _escaped(v) for v in column.to_pylist()]], pa.large_string())


def _is_text(kind: pa.DataType) -> bool:
    return bool(re.search("string|binary", str(kind))) and not pa.types.is_nested(kind)


def _escaped(text: str) -> str:
    """Escape text that a spreadsheet would take for a formula, or a terminal for a command."""
    is_formula = _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text)
    shown = "\r".join(map(harmless, text.split("\r")))
    return f"'{shown}" if is_formula else shown
