"""Read the container of perf.data: its events, its features and its records.

The format is in Linux's tools/perf/Documentation/perf.data-file-format.txt. In short:

- A file has a header, which gives the offset and size of a table of events and of the records.
  After the records come the offset and size of each feature whose bit is set in the header.
- What perf writes to a pipe has only a magic number, and its events and features are records.
- With `--threads` there is a folder: such a file named `data`, and bare records in `data.N`.
- A record starts with 4 bytes of type, 2 of flags and 2 of size. With `-z`, some records hold
  the pieces of one zstd stream, which holds more records.
"""

import functools
import mmap
import os
import struct
from collections.abc import Iterator
from compression import zstd
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from llearn.core.errors import UserError

type Integers = NDArray[np.int64]
type Content = bytes | mmap.mmap

RECORD_AGAIN = "Record again, with `perf record --call-graph dwarf COMMAND`, and let perf finish."
_MAGIC = b"PERFILE2"
_PIPE_HEADER_BYTES = 16
_RECORD_HEADER = struct.Struct("<I2xH")
# A batch is small enough for the parts of it that are read to stay in the CPU's cache.
_BATCH_RECORDS, _BATCH_BYTES = 1 << 14, 1 << 26
_HAS_BUILD_ID_SIZE = 1 << 15


class RecordType(IntEnum):
    """The PERF_RECORD_ types that llearn reads."""

    MMAP = 1
    LOST = 2
    COMM = 3
    FORK = 7
    SAMPLE = 9
    MMAP2 = 10
    HEADER_ATTR = 64
    HEADER_TRACING_DATA = 66
    HEADER_BUILD_ID = 67
    AUXTRACE = 71
    HEADER_FEATURE = 80
    COMPRESSED = 81
    COMPRESSED2 = 83


class Feature(IntEnum):
    """The HEADER_ features that llearn reads."""

    BUILD_ID = 2
    ARCH = 6
    CMDLINE = 11
    EVENT_DESC = 12
    DIR_FORMAT = 24


# These records are followed by data that their size leaves out. Their first field is its size.
_TRAILING_DATA: dict[int, str] = {RecordType.HEADER_TRACING_DATA: "<I", RecordType.AUXTRACE: "<Q"}


class DamageError(ValueError):
    """A recording is not whole. The message is a clause that says how."""


@dataclass(frozen=True)
class Batch:
    """Some consecutive records, in a form in which numpy can read a field of all at once."""

    content: Content
    offsets: Integers

    @functools.cached_property
    def _types(self) -> Integers:
        return self.words(self.offsets) & 0xFFFFFFFF

    def words(self, offsets: Integers) -> Integers:
        """The 8 bytes at each offset, which need not be aligned."""
        view = np.ndarray((max(len(self.content) - 7, 0),), "<i8", self.content, strides=(1,))
        return view[offsets]

    def select(self, *types: RecordType) -> Integers:
        """The numbers, within this batch, of the records of some types."""
        return np.flatnonzero(np.isin(self._types, types))

    def records(self, *types: RecordType) -> Iterator[tuple[int, int, bytes]]:
        """The number, the type and the bytes of each record of some types."""
        numbers = self.select(*types)
        for number, offset in zip(numbers.tolist(), self.offsets[numbers].tolist(), strict=True):
            kind, size = _RECORD_HEADER.unpack_from(self.content, offset)
            yield number, kind, self.content[offset : offset + size]


class PerfFile:
    """A perf.data file or folder. Damage raises `DamageError`, `struct.error` or `IndexError`."""

    def __init__(self, path: Path) -> None:
        main = path / "data" if path.is_dir() and (path / "data").exists() else path
        content = _map(main)
        _check_magic(path, content)
        self.written_ns = main.stat().st_mtime_ns
        self.attributes: list[tuple[bytes, bytes]] = []
        """Each event's `perf_event_attr`, and the ids that its records carry."""
        self.features: dict[int, bytes] = {}
        self._parts: list[list[Batch]] = []
        if struct.unpack_from("<Q", content, 8)[0] == _PIPE_HEADER_BYTES:
            self._add_part(content, _PIPE_HEADER_BYTES, len(content))
            self._read_pipe_header()
        else:
            self._read_header(content)
        if Feature.DIR_FORMAT in self.features:
            for part in map(_map, sorted(main.parent.glob("data.[0-9]*"))):
                self._add_part(part, 0, len(part))

    def batches(self) -> Iterator[tuple[int, Batch]]:
        """All the records, in batches, each with the number of records that came before it."""
        count = 0
        for batches in self._parts:
            for batch in _with_decompressed(batches):
                yield count, batch
                count += len(batch.offsets)

    def strings(self, feature: Feature) -> list[str]:
        """The words of CMDLINE, or the one string of a feature such as ARCH."""
        content, strings = self.features.get(feature, b""), []
        position = 4 if feature == Feature.CMDLINE else 0
        while position + 4 < len(content):
            string, position = _string(content, position)
            strings.append(string)
        return strings[: int.from_bytes(content[:4], "little") if feature == Feature.CMDLINE else 1]

    def event_names(self) -> list[str]:
        """The name of each event, if the file gives them."""
        content, names, position = self.features.get(Feature.EVENT_DESC, bytes(8)), [], 8
        count, attribute_bytes = struct.unpack_from("<II", content)
        for _ in range(count):
            (id_count,) = struct.unpack_from("<I", content, position + attribute_bytes)
            name, position = _string(content, position + attribute_bytes + 4)
            names.append(name)
            position += 8 * id_count
        return names

    def build_ids(self) -> dict[str, bytes]:
        """The build id that each file had when the recording ended, by its path."""
        content, build_ids = self.features.get(Feature.BUILD_ID, b""), {}
        for offset in _walk(content, 0, len(content))[0].tolist():
            flags, size, build_id, id_size = struct.unpack_from("<4xHH4x20sB", content, offset)
            path = c_string(content[offset + 36 : offset + size])
            build_ids[path] = build_id[:id_size] if flags & _HAS_BUILD_ID_SIZE else build_id
        return build_ids

    def _read_header(self, content: Content) -> None:
        entry_bytes, table, table_bytes, start, size = struct.unpack_from("<5Q", content, 16)
        if not size:
            raise DamageError("perf was killed or is still running, and has not finished it")
        if entry_bytes <= 16 or table + table_bytes > len(content):
            raise DamageError("its table of events is not whole")
        self._add_part(content, start, start + size)
        for entry in range(table, table + table_bytes, entry_bytes):
            ids = entry + entry_bytes - 16
            self.attributes.append((content[entry:ids], _section(content, ids)))
        bits = int.from_bytes(content[72:104], "little")
        for index, feature in enumerate(bit for bit in range(256) if bits >> bit & 1):
            self.features[feature] = _section(content, start + size + 16 * index)

    def _read_pipe_header(self) -> None:
        types = RecordType.HEADER_ATTR, RecordType.HEADER_FEATURE, RecordType.HEADER_BUILD_ID
        build_ids = []
        for batch in self._parts[0]:
            for _, kind, record in batch.records(*types):
                if kind == RecordType.HEADER_ATTR:
                    end = 8 + struct.unpack_from("<I", record, 12)[0]
                    self.attributes.append((record[8:end], record[end:]))
                elif kind == RecordType.HEADER_FEATURE:
                    self.features[struct.unpack_from("<Q", record, 8)[0]] = record[16:]
                else:
                    build_ids.append(record)
        self.features[Feature.BUILD_ID] = b"".join(build_ids)

    def _add_part(self, content: Content, start: int, end: int) -> None:
        if end > len(content):
            raise DamageError(f"it ends at byte {len(content):,}, and should have {end:,} or more")
        offsets, position = _walk(content, start, end)
        if position != end:
            raise DamageError(f"it ends inside the record at byte {position:,}")
        firsts = range(0, len(offsets), _BATCH_RECORDS)
        batches = [Batch(content, offsets[first : first + _BATCH_RECORDS]) for first in firsts]
        self._parts.append(batches)


def c_string(content: bytes) -> str:
    """Decode a path or a name that ends with a zero byte."""
    return os.fsdecode(content.partition(b"\0")[0])


def _map(path: Path) -> Content:
    try:
        with path.open("rb") as file:
            if not os.fstat(file.fileno()).st_size:  # It is empty, or it is a pipe.
                return file.read()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
    except PermissionError:
        remedy = "perf lets only its own user read what it writes. Change the owner with `chown`."
        raise UserError(f"You may not read {path}.", remedy) from None
    except OSError as error:
        remedy = "Name a file that `perf record` wrote."
        raise UserError(f"{path}: {error.strerror}.", remedy) from None


def _check_magic(path: Path, content: Content) -> None:
    if not len(content):
        raise UserError(f"{path} is empty.", RECORD_AGAIN)
    if content[:8] == _MAGIC[::-1]:
        cause = f"{path} was recorded on a big-endian machine."
        raise UserError(cause, "Record on a little-endian one, such as x86-64.")
    if content[:8] != _MAGIC:
        raise UserError(
            f"{path} is not a perf.data file: it does not start with {_MAGIC.decode()}.",
            "Name the file that `perf record` wrote, and not an archive of it or a report.",
        )


def _section(content: Content, position: int) -> bytes:
    offset, size = struct.unpack_from("<QQ", content, position)
    if offset + size > len(content):
        raise DamageError(f"it ends at byte {len(content):,}, inside its header's tables")
    return content[offset : offset + size]


def _string(content: bytes, position: int) -> tuple[str, int]:
    end = position + 4 + struct.unpack_from("<I", content, position)[0]
    return c_string(content[position + 4 : end]), end


def _walk(content: Content, position: int, end: int) -> tuple[Integers, int]:
    """The offset of each whole record, and the position after the last."""
    offsets, read_header = [], _RECORD_HEADER.unpack_from
    while position + 8 <= end:
        kind, size = read_header(content, position)
        if size < 8:
            raise DamageError(f"the record at byte {position:,} has no size")
        if kind in _TRAILING_DATA:
            size += struct.unpack_from(_TRAILING_DATA[kind], content, position + 8)[0]
        if position + size > end:
            break
        offsets.append(position)
        position += size
    return np.array(offsets, np.int64), position


def _with_decompressed(batches: list[Batch]) -> Iterator[Batch]:
    """Each batch, and then those that it holds compressed. A record may span two pieces."""
    stream, rest = zstd.ZstdDecompressor(), b""
    for batch in batches:
        yield batch
        for content in _decompress(batch, stream):
            content = rest + content
            offsets, position = _walk(content, 0, len(content))
            rest = content[position:]
            yield Batch(content, offsets)


def _decompress(batch: Batch, stream: zstd.ZstdDecompressor) -> Iterator[bytes]:
    pending = bytearray()
    for _, kind, record in batch.records(RecordType.COMPRESSED, RecordType.COMPRESSED2):
        piece = record[8:]
        if kind == RecordType.COMPRESSED2:  # It starts with a size, because it ends with padding.
            piece = piece[8 : 8 + struct.unpack_from("<Q", piece)[0]]
        try:
            pending += stream.decompress(piece)
        except (zstd.ZstdError, EOFError) as error:
            raise DamageError("its compressed records cannot be unpacked") from error
        if len(pending) > _BATCH_BYTES:
            yield pending.take_bytes()
    yield pending.take_bytes()
