"""Read JSON Lines as a table. A first pass finds a type for each key that holds all its values."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from llearn.blocks.io.tables import ROWS_AT_ONCE, Notes, heading, with_numeric_cycles
from llearn.core import UserError

type Rows = tuple[dict[str, Any], ...]
_NO_SUCH_TYPE = (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError)
_LARGEST_EXACT_FLOAT = 2**53


def read_json_lines(file: BinaryIO, notes: Notes) -> Iterator[pa.Table]:
    """Stream the rows. A key whose values share no type becomes a column of their JSON text."""
    types = _column_types(_batches(file))
    if mixed := [name for name, kind in types.items() if kind is None and name != "cycles"]:
        notes.add(f"Kept as text, since their values are of several types: {', '.join(mixed)}.")
    file.seek(0)
    for rows in _batches(file):
        columns = {
            name: _column([row.get(name) for row in rows], kind) for name, kind in types.items()
        }
        yield with_numeric_cycles(pa.table(columns))


def _batches(file: BinaryIO) -> Iterator[Rows]:
    rows = (_row(number, line) for number, line in enumerate(file, 1) if line.strip())
    return itertools.batched(rows, ROWS_AT_ONCE, strict=False)


def _row(number: int, line: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(given := json.loads(line), dict):
            row = {heading(key): value for key, value in given.items()}
            if len(row) < len(given):
                raise UserError(f"Line {number} has two keys for one column.", "Rename one.")
            return row
    raise UserError(f"Line {number} is not a JSON object.", "Give one object on each line.")


def _column_types(batches: Iterator[Rows]) -> dict[str, pa.DataType | None]:
    """Each key's Arrow type, or None if no one type holds all its values exactly."""
    types: dict[str, pa.DataType | None] = {}
    too_large_for_float = set()
    for rows in batches:
        for name in dict.fromkeys(name for row in rows for name in row):
            values = [row.get(name) for row in rows]
            types[name] = _widened(types.get(name, pa.null()), values)
            if any(type(v) is int and abs(v) > _LARGEST_EXACT_FLOAT for v in values):
                too_large_for_float.add(name)
    return types | {name: None for name in too_large_for_float if types[name] != pa.int64()}


def _widened(kind: pa.DataType | None, values: list[Any]) -> pa.DataType | None:
    """A type that holds these values as well as all that `kind` does, or None if there is none."""
    kinds = {type(value) for value in values} - {type(None)}
    if kind is None or (len(kinds) > 1 and kinds != {int, float}):
        return None
    try:
        schemas = [pa.schema({"value": option}) for option in (kind, pa.array(values).type)]
        return pa.unify_schemas(schemas, promote_options="permissive").field("value").type
    except _NO_SUCH_TYPE:
        return None


def _column(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    if kind is None:
        texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
        return pa.array(texts, pa.string())
    return pa.array(values, pa.string() if kind == pa.null() else kind)
