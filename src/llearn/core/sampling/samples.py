"""Decode PERF_RECORD_SAMPLE, a field of many samples at a time.

A sample has the fields that its event asks for, in the order that perf_event_open(2) gives.
Addresses are held as signed numbers, which makes the kernel's negative.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from llearn.core.sampling.events import Event, Field
from llearn.core.sampling.perf_file import Batch, DamageError, Integers

_USER_MODES = (2, 5)  # PERF_RECORD_MISC_USER and PERF_RECORD_MISC_GUEST_USER
_CONTEXT_USER = -512
_REGISTERS_64_BIT = 2
_BP, _SP, _IP = 6, 7, 8
_GENERAL_REGISTERS = (0, 2, 3, 1, _SP, _BP, 4, 5, *range(16, 24))
"""perf's numbers for %rax to %r15, in the order of their encoding."""
_READ_TIMES, _READ_PER_VALUE, _READ_GROUP = 0b00011, 0b10100, 0b01000
_BRANCH_HW_INDEX, _BRANCH_COUNTERS = 1 << 17, 1 << 19


class Spans(NamedTuple):
    """For each sample, a part of its batch's content."""

    starts: Integers
    sizes: Integers


class UserStacks(NamedTuple):
    """For each sample, the x86-64 registers of user code, and the stack from `sp` upwards."""

    ip: Integers
    sp: Integers
    bp: Integers
    copies: Spans
    general: Integers | None
    """A row for each of the sixteen general registers, if they were all sampled."""


@dataclass(frozen=True)
class Samples:
    """Some samples of one event."""

    batch: Batch
    in_kernel: NDArray[np.bool_]
    ip: Integers
    pid: Integers
    tid: Integers
    time: Integers | None
    period: Integers
    chains: Spans | None
    """The part of each call chain that is in user code, which starts with the innermost address."""
    stacks: UserStacks | None


class _Cursor:
    """A position in each of many samples."""

    def __init__(self, batch: Batch, offsets: Integers, event: Event) -> None:
        self.batch, self.event = batch, event
        self.positions = offsets + 8
        self._ends = offsets + (batch.words(offsets) >> 48 & 0xFFFF)

    def skip(self, sizes: Integers | int) -> Spans:
        starts, self.positions = self.positions, self.positions + sizes
        if ((self.positions < starts) | (self.positions > self._ends)).any():
            raise DamageError("a sample is shorter than its fields")
        return Spans(starts, self.positions - starts)

    def word(self) -> Integers:
        return self.batch.words(self.skip(8).starts)

    def field(self, field: Field, default: int = 0) -> Integers:
        return self.word() if self.event.fields & field else np.full_like(self.positions, default)

    def words_where(self, present: NDArray[np.bool_], offsets: Integers) -> Integers:
        return np.where(present, self.batch.words(np.where(present, offsets, 0)), 0)


def decode_samples(batch: Batch, numbers: Integers, event: Event, *, is_x86: bool) -> Samples:
    """Decode the samples that have these numbers in a batch."""
    offsets = batch.offsets[numbers]
    in_kernel = ~np.isin(batch.words(offsets) >> 32 & 7, _USER_MODES)
    cursor = _Cursor(batch, offsets, event)
    cursor.skip(event.size_of(Field.IDENTIFIER))
    ip, task = cursor.field(Field.IP), cursor.field(Field.TID)
    time = cursor.word() if event.fields & Field.TIME else None
    cursor.skip(event.size_of(Field.ADDR | Field.ID | Field.STREAM_ID | Field.CPU))
    period = cursor.field(Field.PERIOD, default=1)
    if event.fields & Field.READ:
        _skip_counts(cursor)
    chains = _user_chains(cursor) if event.fields & Field.CALLCHAIN else None
    stacks = _user_stacks(cursor) if is_x86 and _has_user_stacks(event) else None
    pid, tid = task & 0xFFFFFFFF, task >> 32 & 0xFFFFFFFF
    return Samples(batch, in_kernel, ip, pid, tid, time, period, chains, stacks)


def _has_user_stacks(event: Event) -> bool:
    fields, registers = Field.REGS_USER | Field.STACK_USER, 1 << _BP | 1 << _SP | 1 << _IP
    return event.fields & fields == fields and event.user_registers & registers == registers


def _skip_counts(cursor: _Cursor) -> None:
    read_format = cursor.event.read_format
    values = cursor.word() if read_format & _READ_GROUP else 1
    words_per_value = 1 + (read_format & _READ_PER_VALUE).bit_count()
    cursor.skip(8 * ((read_format & _READ_TIMES).bit_count() + values * words_per_value))


def _user_chains(cursor: _Cursor) -> Spans:
    """Skip the kernel's part of each chain, which ends with a marker."""
    starts = cursor.skip(8 * cursor.word()).starts.copy()
    ends = cursor.positions
    searching = np.flatnonzero(starts < ends)
    while len(searching):
        is_marker = cursor.batch.words(starts[searching]) == _CONTEXT_USER
        starts[searching] += 8
        searching = searching[~is_marker & (starts[searching] < ends[searching])]
    return Spans(starts, ends - starts)


def _user_stacks(cursor: _Cursor) -> UserStacks:
    _skip_raw_and_branches(cursor)
    abi, mask = cursor.word(), cursor.event.user_registers
    # A thread of the kernel has no user registers.
    starts = cursor.skip(np.where(abi != 0, 8 * mask.bit_count(), 0)).starts

    def values(register: int) -> Integers:
        return cursor.words_where(abi != 0, starts + 8 * (mask & (1 << register) - 1).bit_count())

    has_general = all(mask >> register & 1 for register in _GENERAL_REGISTERS)
    general = np.stack(list(map(values, _GENERAL_REGISTERS))) if has_general else None
    room = cursor.skip(cursor.word())
    # The number of bytes that the kernel was able to copy follows the room for them.
    filled = cursor.words_where(room.sizes > 0, cursor.skip(np.where(room.sizes, 8, 0)).starts)
    sizes = np.where(abi == _REGISTERS_64_BIT, np.minimum(filled, room.sizes), 0)
    return UserStacks(values(_IP), values(_SP), values(_BP), Spans(room.starts, sizes), general)


def _skip_raw_and_branches(cursor: _Cursor) -> None:
    event = cursor.event
    if event.fields & Field.RAW:
        cursor.skip(4 + (cursor.batch.words(cursor.positions) & 0xFFFFFFFF))
    if event.fields & Field.BRANCH_STACK:
        entry_bytes = 32 if event.branch_format & _BRANCH_COUNTERS else 24
        index_bytes = 8 if event.branch_format & _BRANCH_HW_INDEX else 0
        cursor.skip(index_bytes + entry_bytes * cursor.word())
