"""The events of a recording: which of them stands for time, and which one a record belongs to.

The layouts are those of `perf_event_attr` and of `sample_id` in perf_event_open(2).
"""

import struct
from collections import Counter
from dataclasses import dataclass
from enum import IntFlag

import numpy as np

from llearn.core.sampling.perf_file import Batch, DamageError, Integers, PerfFile, RecordType

_HARDWARE, _SOFTWARE = 0, 1
_TIME_EVENTS = {
    (_HARDWARE, 0): "cycles",
    (_SOFTWARE, 0): "cpu-clock",
    (_SOFTWARE, 1): "task-clock",
    (_HARDWARE, 9): "ref-cycles",
}
_EXCLUDE_USER, _EXCLUDE_KERNEL, _SAMPLE_ID_ALL = 1 << 4, 1 << 5, 1 << 18
_ATTRIBUTE = struct.Struct("<I4xQ8xQQQ24xQQ")


class Field(IntFlag):
    """The PERF_SAMPLE_ bits, which say what a sample holds."""

    IP = 1 << 0
    TID = 1 << 1
    TIME = 1 << 2
    ADDR = 1 << 3
    READ = 1 << 4
    CALLCHAIN = 1 << 5
    ID = 1 << 6
    CPU = 1 << 7
    PERIOD = 1 << 8
    STREAM_ID = 1 << 9
    RAW = 1 << 10
    BRANCH_STACK = 1 << 11
    REGS_USER = 1 << 12
    STACK_USER = 1 << 13
    IDENTIFIER = 1 << 16


@dataclass(frozen=True, eq=False)
class Event:
    """One event that was recorded."""

    name: str
    ids: tuple[int, ...]
    type: int
    config: int
    fields: int
    read_format: int
    flags: int
    branch_format: int
    user_registers: int
    """A bit for each register that its samples hold."""

    @property
    def kind(self) -> tuple[int, int]:
        """What it counts. On a hybrid CPU, the upper half of `config` is the type of core."""
        return self.type, self.config & 0xFFFFFFFF

    @property
    def is_time(self) -> bool:
        return self.kind in _TIME_EVENTS

    @property
    def has_kernel(self) -> bool:
        return not self.flags & _EXCLUDE_KERNEL

    @property
    def plain_name(self) -> str:
        """Its name, which for an event of time has no modifiers."""
        return _TIME_EVENTS.get(self.kind, self.name or f"event {self.type}:{self.config:#x}")

    def size_of(self, fields: Field) -> int:
        """The bytes that those of some 8-byte fields take which this event has."""
        return 8 * (self.fields & fields).bit_count()

    def overlaps(self, other: Event) -> bool:
        """Whether some time would count twice if the samples of both were added."""
        shared_modes = ~(self.flags | other.flags) & (_EXCLUDE_USER | _EXCLUDE_KERNEL)
        return self.config == other.config and bool(shared_modes)


class Events:
    """All the events of a recording."""

    def __init__(self, file: PerfFile) -> None:
        names = dict(enumerate(file.event_names()))
        self._events = [
            Event(
                names.get(index, ""),
                tuple(np.frombuffer(ids, "<i8", len(ids) // 8).tolist()),
                *_ATTRIBUTE.unpack_from(attribute.ljust(_ATTRIBUTE.size, b"\0")),
            )
            for index, (attribute, ids) in enumerate(file.attributes)
        ]
        if not self._events:
            raise DamageError("it does not say what was recorded")
        self._by_id = {number: event for event in self._events for number in event.ids}

    def samples_of(self, event: Event, batch: Batch) -> Integers:
        """The numbers, within a batch, of one event's samples."""
        numbers = batch.select(RecordType.SAMPLE)
        if len(self._events) == 1:
            return numbers
        # perf puts the id at the same place in the samples of all events.
        first, position = self._events[0], 8
        if not first.fields & Field.IDENTIFIER:
            position += first.size_of(Field.IP | Field.TID | Field.TIME | Field.ADDR)
        return numbers[np.isin(batch.words(batch.offsets[numbers] + position), event.ids)]

    def count_samples(self, batch: Batch) -> Counter[Event]:
        """How many samples each event has in a batch."""
        return Counter({event: len(self.samples_of(event, batch)) for event in self._events})

    def time_of(self, record: bytes) -> int | None:
        """When a record that is not a sample was made, if the recording has times."""
        event = self._events[0]
        if event.fields & Field.IDENTIFIER:
            event = self._by_id.get(int.from_bytes(record[-8:], "little"), event)
        if not (event.flags & _SAMPLE_ID_ALL and event.fields & Field.TIME):
            return None
        after = event.size_of(Field.ID | Field.STREAM_ID | Field.CPU | Field.IDENTIFIER)
        time: int = struct.unpack_from("<q", record, len(record) - after - 8)[0]
        return time


def choose_events(counts: Counter[Event]) -> list[Event]:
    """The event that is most like time, with those that count the same on other cores or modes."""
    sampled = [event for event, count in counts.most_common() if count]
    sampled.sort(key=lambda event: not event.is_time)
    chosen = sampled[:1]
    for event in sampled[1:]:
        if event.is_time and event.kind == chosen[0].kind and not any(map(event.overlaps, chosen)):
            chosen.append(event)
    return chosen
