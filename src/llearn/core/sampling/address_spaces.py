"""Replay the records of mmap, fork and exec, to say which file was at an address at some time.

The layouts of the records are in perf_event_open(2).
"""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from llearn.core.sampling.perf_file import Integers, RecordType, c_string
from llearn.core.sampling.recording import ANONYMOUS, UNKNOWN, VDSO

CHANGES = (RecordType.MMAP, RecordType.MMAP2, RecordType.COMM, RecordType.FORK)
# These are flags in a record's header. One bit has a meaning for each type of record.
_MMAP_DATA = _COMM_EXEC = _FORK_SYNTHESIZED = 1 << 13
_MMAP_BUILD_ID = 1 << 14
_NOT_FILES = ("//anon", "/anon_hugepage", "/dev/zero", "/memfd:", "/SYSV")


class MappedFile(NamedTuple):
    """What a recording says about the identity of a file. Unknown fields are empty or 0."""

    path: str
    """An absolute path, or a name in brackets."""
    build_id: bytes = b""
    device: tuple[int, int] = (0, 0)
    inode: int = 0
    generation: int = 0
    """It tells apart the files that have had the same inode."""


class _Mapping(NamedTuple):
    start: int
    end: int
    shift: int
    """What turns an address into an offset in the file."""
    file: int


class _Space(NamedTuple):
    """The mappings of a process, from some time until one of them is replaced."""

    pid: int
    since: int
    mappings: list[_Mapping]


class _PairIndex:
    """Searches sorted pairs of a group and a value, for many pairs at once."""

    def __init__(self, pairs: Sequence[tuple[int, int]]) -> None:
        self._groups, values = np.array([(-1, 0), *pairs], np.int64).T
        self._values = np.unique(values)
        self._keys = self._key(self._groups, values)

    def floor(self, groups: Integers, values: Integers) -> Integers:
        """The number, from 1, of the last pair of each group that is not above a value, or 0."""
        found = np.searchsorted(self._keys, self._key(groups, values), "right") - 1
        return np.where(self._groups[found] == groups, found, 0)

    def _key(self, groups: Integers, values: Integers) -> Integers:
        # A value's rank is small enough to share 64 bits with the group.
        return groups << 30 | np.searchsorted(self._values, values, "right")


class AddressSpaces:
    """The executable mappings of every process, throughout a recording."""

    def __init__(self, changes: Iterable[tuple[int, int, bytes]]) -> None:
        """`changes` has the time, the type and the bytes of records, in any order."""
        self._numbers = {MappedFile(UNKNOWN): 0}
        self._spaces: list[_Space] = []
        self._current: dict[int, list[_Mapping]] = {}
        self.first_mapped: dict[MappedFile, int] = {}
        """The time at which each file was first mapped."""
        for time, kind, record in sorted(changes, key=lambda change: change[0]):
            self._replay(time, kind, record)
        self.files = list(self._numbers)
        """The files by number. The first stands for every address that was not mapped."""
        spaces = sorted(self._spaces, key=lambda space: (space.pid, space.since))
        rows = [(n, m) for n, space in enumerate(spaces, 1) for m in sorted(space.mappings)]
        self._space_index = _PairIndex([(space.pid, space.since) for space in spaces])
        self._mapping_index = _PairIndex([(number, mapping.start) for number, mapping in rows])
        table = np.array([_Mapping(0, 0, 0, 0), *(mapping for _, mapping in rows)], np.int64)
        _, self._ends, self._shifts, self._file_numbers = table.T.copy()

    def spaces_at(self, pids: Integers, times: Integers) -> Integers:
        """Number the address space that each process had at a time."""
        return self._space_index.floor(pids, times)

    def locate(self, spaces: Integers, addresses: Integers) -> tuple[Integers, Integers]:
        """The number of the file at each address, and the offset in it."""
        rows = self._mapping_index.floor(spaces, addresses)
        rows[addresses >= self._ends[rows]] = 0
        return self._file_numbers[rows], np.where(rows, addresses + self._shifts[rows], 0)

    def _replay(self, time: int, kind: int, record: bytes) -> None:
        flags, pid, parent = struct.unpack_from("<4xH2xII", record)
        if kind == RecordType.COMM:
            if flags & _COMM_EXEC:
                self._begin(pid, time, [])
        elif kind == RecordType.FORK:
            if pid != parent and not flags & _FORK_SYNTHESIZED:
                self._begin(pid, time, list(self._current.get(parent, ())))
        elif not flags & _MMAP_DATA:
            start, size, offset = struct.unpack_from("<qqq", record, 16)
            if 0 <= start < start + size < 1 << 63 and offset >= 0:
                file = _mapped_file(kind, flags, record)
                self.first_mapped.setdefault(file, time)
                number = self._numbers.setdefault(file, len(self._numbers))
                shift = 0 if file.path == ANONYMOUS else offset - start
                self._map(pid, time, _Mapping(start, start + size, shift, number))

    def _begin(self, pid: int, time: int, mappings: list[_Mapping]) -> None:
        self._current[pid] = mappings
        self._spaces.append(_Space(pid, time, mappings))

    def _map(self, pid: int, time: int, new: _Mapping) -> None:
        if pid not in self._current:
            self._begin(pid, 0, [])
        mappings = self._current[pid]
        overlapped = [old for old in mappings if old.start < new.end and new.start < old.end]
        if all((old.file, old.shift) == (new.file, new.shift) for old in overlapped):
            # No address changes its meaning. A JIT compiler can do this many thousands of times.
            merged = [new, *overlapped]
            new = new._replace(start=min(m.start for m in merged), end=max(m.end for m in merged))
        else:
            self._begin(pid, time, mappings := list(mappings))
        for old in overlapped:
            mappings.remove(old)
            remains = old._replace(end=new.start), old._replace(start=new.end)
            mappings += [part for part in remains if part.start < part.end]
        mappings.append(new)


def _mapped_file(kind: int, flags: int, record: bytes) -> MappedFile:
    path = c_string(record[40 if kind == RecordType.MMAP else 72 :])
    if path == VDSO:
        return MappedFile(VDSO)
    if not path.startswith("/") or path.startswith(_NOT_FILES):
        return MappedFile(ANONYMOUS)
    path = path.removesuffix(" (deleted)")
    if kind == RecordType.MMAP:
        return MappedFile(path)
    if flags & _MMAP_BUILD_ID:
        size, build_id = struct.unpack_from("<B3x20s", record, 40)
        return MappedFile(path, build_id[:size])
    major, minor, inode, generation = struct.unpack_from("<IIQQ", record, 40)
    return MappedFile(path, b"", (major, minor), inode, generation)
