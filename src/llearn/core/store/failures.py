"""The table of failures that every stage writes."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from llearn.core.errors import Failure
from llearn.core.store.files import printable, replacing

FAILURE_SCHEMA = pa.schema([(field.name, pa.string()) for field in fields(Failure)])


def write_failures(failures: Iterable[Failure], path: Path) -> None:
    """Write failures as Parquet, also if there are none."""
    rows = [{key: printable(text) for key, text in asdict(f).items()} for f in failures]
    with replacing(path) as partial:
        pq.write_table(pa.Table.from_pylist(rows, FAILURE_SCHEMA), partial)
