"""A folder of Parquet shards that a run updates in place, and that survives an interruption.

A table such as `C/Perf_Optimized` is the files `C/Perf_Optimized-00000.parquet` and so on. A run
writes its new shards to `.pending/NUMBER/`, for all tables in one rename, and moves them into place
only when it ends. So readers see the last complete run, and the next run can reuse the work of an
interrupted one.

Every row has a `fingerprint` column, by which a run says which stored rows it keeps.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from llearn.core.errors import UserError
from llearn.core.store.files import replacing

Row = dict[str, Any]

_SHARD = re.compile(r"(?P<table>.+)-(?P<number>\d{5,})\.parquet")
_SHARD_TEXT_BYTES = 64 << 20
_ROW_GROUP_BYTES = 8 << 20
_FIRST_SHARD_ITEMS = 64
_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Dataset:
    """The tables that a finished run left in a folder."""

    folder: Path

    def shards(self, table: str) -> list[Path]:
        """A table's files, in order."""
        unsharded = self.folder / f"{table}.parquet"
        numbered = sorted(self.folder.glob(f"{table}-[0-9]*.parquet"))
        return [unsharded, *numbered] if unsharded.exists() else numbered

    def parts(self, table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Stream a table in batches of rows. Columns that it lacks are left out."""
        return (part for shard in self.shards(table) for part in _row_groups(shard, columns))

    def rows(self, table: str, columns: list[str] | None = None) -> Iterator[Row]:
        """Stream a table row by row."""
        return (row for part in self.parts(table, columns) for row in part.to_pylist())


class DatasetUpdate:
    """One run's changes to a data set. The caller holds the folder's lock."""

    def __init__(self, folder: Path, schemas: Mapping[str, pa.Schema]) -> None:
        self._folder = folder
        self._schemas = schemas
        self._pending = folder / ".pending"
        interrupted = sorted(self._pending.glob("[0-9]*"))
        earlier = [Dataset(path) for path in (folder, *interrupted)]
        self._stored = {
            table: [shard for dataset in earlier for shard in dataset.shards(table)]
            for table in schemas
        }
        self._added: dict[str, list[Path]] = defaultdict(list)
        numbers = [path.name for path in interrupted]
        for shards in self._stored.values():
            numbers += [
                name["number"] for shard in shards if (name := _SHARD.fullmatch(shard.name))
            ]
        self._next_number = max(map(int, numbers), default=-1) + 1
        self._buffer: dict[str, list[Row]] = defaultdict(list)
        self._buffered_items = self._buffered_bytes = self._written_items = 0

    def stored(self, columns: list[str]) -> Iterator[tuple[str, Row]]:
        """The rows of earlier runs, whole or interrupted, each with its table."""
        for table, shards in self._stored.items():
            for shard in shards:
                for group in _row_groups(shard, columns):
                    yield from ((table, row) for row in group.to_pylist())

    def add(self, rows: Mapping[str, Row]) -> None:
        """Add one item's rows, by table. They are stored all together or not at all."""
        for table, row in rows.items():
            self._buffer[table].append(row)
            self._buffered_bytes += sum(len(v) for v in row.values() if isinstance(v, str))
        self._buffered_items += 1
        # Shards grow with the run: there are few of them, and a kill loses a small share.
        enough_items = max(_FIRST_SHARD_ITEMS, self._written_items // 8)
        if self._buffered_items >= enough_items or self._buffered_bytes >= _SHARD_TEXT_BYTES:
            self.flush()

    def flush(self) -> None:
        """Store the rows added so far."""
        if not self._buffer:
            return
        number = f"{self._next_number:05d}"
        partial = self._pending / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        group_rows = max(1, self._buffered_items * _ROW_GROUP_BYTES // (self._buffered_bytes + 1))
        for table, rows in self._buffer.items():
            shard = partial / f"{table}-{number}.parquet"
            shard.parent.mkdir(parents=True, exist_ok=True)
            with _writer(shard, self._schemas[table]) as writer:
                writer.write_table(pa.Table.from_pylist(rows, self._schemas[table]), group_rows)
        partial.rename(self._pending / number)
        for table in self._buffer:
            self._added[table].append(self._pending / number / f"{table}-{number}.parquet")
        self._next_number += 1
        self._written_items += self._buffered_items
        self._buffer.clear()
        self._buffered_items = self._buffered_bytes = 0

    def publish(self, kept: Container[str], unsharded: Collection[str] = ()) -> None:
        """Replace the data set with the added rows and the stored rows that are `kept`.

        `kept` holds fingerprints. Each table in `unsharded` becomes one file, `TABLE.parquet`, even
        if it has no rows.
        """
        self.flush()
        for table, schema in self._schemas.items():
            stored, added = self._stored[table], self._added[table]
            if table in unsharded:
                groups = [_kept_groups(shard, kept) for shard in stored]
                groups += [_row_groups(shard) for shard in added]
                _write_groups(self._folder / f"{table}.parquet", schema, groups)
                continue
            for shard in stored:
                _prune(shard, schema, kept)
            destination = (self._folder / table).parent
            for shard in (shard for shard in stored + added if shard.exists()):
                destination.mkdir(exist_ok=True)
                shard.replace(destination / shard.name)
        shutil.rmtree(self._pending, ignore_errors=True)


def _prune(shard: Path, schema: pa.Schema, kept: Container[str]) -> None:
    """Remove the rows that are not kept from a shard, and delete it if none is left."""
    groups = _row_groups(shard, ["fingerprint"])
    wanted = [fingerprint in kept for group in groups for fingerprint in group[0].to_pylist()]
    if not any(wanted):
        shard.unlink()
    elif not all(wanted):
        _write_groups(shard, schema, [_kept_groups(shard, kept)])


def _kept_groups(shard: Path, kept: Container[str]) -> Iterator[pa.Table]:
    for group in _row_groups(shard):
        yield group.filter([f in kept for f in group["fingerprint"].to_pylist()])


def _write_groups(path: Path, schema: pa.Schema, sources: list[Iterator[pa.Table]]) -> None:
    with replacing(path) as partial, _writer(partial, schema) as writer:
        for group in (group for groups in sources for group in groups if group.num_rows):
            writer.write_table(group)


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, schema, compression="zstd", write_statistics=False)


def _row_groups(shard: Path, columns: list[str] | None = None) -> Iterator[pa.Table]:
    try:
        with pq.ParquetFile(shard) as file:
            for index in range(file.num_row_groups):
                batches = file.iter_batches(_ROWS_AT_ONCE, [index], columns, use_threads=False)
                yield from (pa.Table.from_batches([batch]) for batch in batches)
    except pa.ArrowInvalid as error:
        raise UserError(
            f"{shard} is damaged: {error}", "Delete it and build again, to make its rows anew."
        ) from None
