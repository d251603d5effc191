"""Read source files out of Parquet or JSON Lines tables, such as The Stack or CodeNet.

A row needs the text, and its language: from a column, from its path's suffix, or from the name of
the table's folder. Letter case in a column's name does not matter.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from llearn.core.errors import UserError
from llearn.core.project.languages import LANGUAGE_OF_SUFFIX, LLVM_IR, SUFFIXES, language_called

TABLE_SUFFIXES = (".parquet", ".jsonl", ".ndjson")
_TEXT = ("source_code", "content", "code", "source", "text")
_PATH = ("path", "max_stars_repo_path", "file_path", "filepath", "filename", "file_name", "file")
_LANGUAGE = ("language", "lang", "programming_language")
_SUFFIX = ("ext", "extension", "filename_ext")
_LICENCE = ("licence", "license", "licenses", "max_stars_repo_licenses", "detected_licenses")
_ROWS_AT_ONCE = 256
_MOST_NAME_CHARACTERS = 60


@dataclass(frozen=True)
class SourceRow:
    """One file of a table."""

    path: str
    """A relative path that cannot lead out of the folder to which the file is written."""
    language: str | None
    text: str
    licence: str | None


def read_sources(table: Path, *, as_ir: bool = False) -> Iterator[SourceRow]:
    """Stream a table's files or, with `as_ir`, the IR of a corpus's pairs."""
    text_columns = ("ir_original",) if as_ir else _TEXT
    wanted = {*text_columns, *_PATH, *_LANGUAGE, *_SUFFIX, *_LICENCE}
    rows = _parquet_rows(table, wanted) if table.suffix.lower() == ".parquet" else _json_rows(table)
    for number, raw in rows:
        row = {key.strip().lower(): value for key, value in raw.items()}
        if not row.keys() & set(text_columns):
            cause = f"Row {number} of {table} has no column of source text."
            raise UserError(cause, f"Call it {' or '.join(text_columns)}.")
        path = PurePosixPath(_first(row, _PATH).replace("\\", "/"))
        language_name = _first(row, _LANGUAGE)
        suffix = path.suffix or "." + _first(row, _SUFFIX).lstrip(".")
        if not language_name and suffix == ".":
            language_name = table.parent.name
            if not language_called(language_name):
                cause = f"Row {number} of {table} does not say its language."
                raise UserError(cause, "Add a language or a path column.")
        language = (
            language_called(language_name) if language_name else LANGUAGE_OF_SUFFIX.get(suffix)
        )
        language = LLVM_IR if as_ir else language
        licence = _first(row, _LICENCE) or None
        yield SourceRow(
            safe_path(str(path), language), language, _first(row, text_columns), licence
        )


def _first(row: dict[str, Any], columns: tuple[str, ...]) -> str:
    """The text of the first of some columns that has a value in a row."""
    value = next((row[column] for column in columns if row.get(column)), "")
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    text = " AND ".join(map(str, value)) if isinstance(value, list) else str(value)
    # JSON can spell half of a surrogate pair, which no file can hold.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def safe_path(given: str, language: str | None) -> str:
    """Make a row's path relative and free of `..`, and give it its language's suffix."""
    path = PurePosixPath(given)
    # An absolute path is another machine's, and may hold its user's name.
    parts = path.parts[-1:] if path.is_absolute() or ":" in str(path)[:3] else path.parts[-16:]
    names = [re.sub(r"[\x00-\x1f/]", "_", p)[-_MOST_NAME_CHARACTERS:] for p in parts if p != ".."]
    safe = "/".join(names) or "source"
    if language and PurePosixPath(safe).suffix not in SUFFIXES[language]:
        return safe + SUFFIXES[language][0]
    return safe


def _parquet_rows(table: Path, wanted: set[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        with pq.ParquetFile(table, buffer_size=1 << 20, pre_buffer=False) as file:
            names = file.schema_arrow.names
            columns = [name for name in names if name.strip().lower() in wanted] or names[:1]
            batches = file.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except pa.ArrowException as error:
        raise UserError(f"{table} is not whole Parquet: {error}", "Copy it again.") from None


def _json_rows(table: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    with table.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                row = json.loads(line) if line.strip() else None
            except ValueError, RecursionError:
                row = ""
            if isinstance(row, dict):
                yield number, row
            elif row is not None:
                cause = f"Line {number} of {table} is not a JSON object."
                raise UserError(cause, "Give one object on each line, in UTF-8.")
