"""Follow loads and stores: which store a load takes its data from, and what slows either."""

from typing import NamedTuple

import numpy as np

from llearn.blocks.bounds import values as emulation
from llearn.blocks.bounds.events import Event
from llearn.blocks.cpus import Pipeline
from llearn.blocks.kernel import Array, Record, step

_STORE_BUFFER = 32
_PAGE, _LINE = 4096, 64
_STORE = np.dtype(
    [(name, "i8") for name in ("address", "size", "value", "order", "ready", "addressed")]
)
_HISTORY = np.dtype(
    [(name, "i8") for name in ("stores", "instructions", "last_load", "load_before")]
)


class Memory(NamedTuple):
    """What memory has seen of a block so far."""

    stores: Array
    """A ring of the latest."""
    history: Array
    """One record: how many stores and instructions there have been, and the last two loads."""
    events: Array


def new_memory() -> Memory:
    """Allocate one, for many blocks."""
    events = np.zeros(len(Event), np.float32)
    return Memory(np.zeros(_STORE_BUFFER, _STORE), np.zeros(1, _HISTORY), events)


@step
def reset(memory: Memory) -> None:
    """Forget the last block."""
    history = memory.history[0]
    history.stores = history.instructions = history.last_load = history.load_before = 0


@step
def load(
    address: int, size: int, pipeline: Pipeline, bhive: bool, memory: Memory
) -> tuple[int, int]:
    """Look for the latest store to the same bytes. Give the data, and when a store provides it."""
    history, events = memory.history[0], memory.events
    if bhive and pipeline.has_cache_banks:
        events[Event.SAME_BANK] += _share_a_bank(address, history.last_load)
        events[Event.NEAR_BANK] += _share_a_bank(address, history.load_before)
        history.last_load, history.load_before = address, history.last_load
    value, unseen = emulation.unwritten(address, bhive), -1
    arrival, aliased, line_aliased = 0, False, False
    for age in range(min(history.stores, _STORE_BUFFER)):
        earlier = memory.stores[(history.stores - 1 - age) % _STORE_BUFFER]
        offset = address - earlier.address
        # Under BHive every page is the same memory, so only the offset in the page counts.
        nearest = (offset + _PAGE // 2) % _PAGE - _PAGE // 2 if bhive else offset
        if not -_LINE < nearest < _LINE:
            continue
        line_aliased |= nearest != offset
        if not -size < nearest < earlier.size:
            continue
        value, unseen = _overlay(value, unseen, earlier, nearest)
        if nearest != offset:
            aliased = True
        elif not arrival:
            arrival = _forward(earlier, offset, size, pipeline, events)
            events[Event.FORWARD_DISTANCE] += 1 / (history.instructions - earlier.order)
        if arrival and not emulation.truncated(unseen, size):
            break
    events[Event.ALIASED] += aliased
    events[Event.LINE_ALIASED] += line_aliased and not arrival
    return value, arrival


@step
def store(address: int, size: int, value: int, times: tuple[int, int], memory: Memory) -> None:
    """Add a store. `times` are when its data and its address are ready."""
    history = memory.history[0]
    entry = memory.stores[history.stores % _STORE_BUFFER]
    entry.address, entry.size, entry.value = address, size, value
    entry.order, entry.ready, entry.addressed = history.instructions, times[0], times[1]
    history.stores += 1


@step
def _share_a_bank(address: int, other: int) -> bool:
    return not (address ^ other) & 0x3C and (address ^ other) % _PAGE >= _LINE


@step
def _overlay(value: int, unseen: int, store: Record, offset: int) -> tuple[int, int]:
    """Take from a store the bytes of a load that no later store has provided."""
    if not -8 < offset < 8:
        return value, unseen
    data, mask = store.value, emulation.truncated(-1, store.size)
    if offset < 0:
        data, mask = data << -8 * offset, mask << -8 * offset
    elif offset > 0:
        data, mask = data >> 8 * offset, emulation.truncated(mask >> 8 * offset, 8 - offset)
    mask &= unseen
    return value & ~mask | data & mask, unseen & ~mask


@step
def _forward(store: Record, offset: int, size: int, pipeline: Pipeline, events: Array) -> int:
    """When a load gets the data of a store that it overlaps."""
    if offset < 0 or offset + size > store.size:
        events[Event.FORWARD_FAILED] += 1
        return int(max(store.ready, store.addressed) + pipeline.failed_forward_latency)
    events[Event.FORWARDED] += 1
    by_address = store.addressed + pipeline.address_forward_latency
    return int(max(store.ready + pipeline.forward_latency, by_address))


@step
def tally_store(address: int, memory: Memory) -> None:
    """Count how a store in the harness lies to those before it."""
    stored = memory.history[0].stores
    aliased = False
    for age in range(min(stored, _STORE_BUFFER)):
        apart = address ^ memory.stores[(stored - 1 - age) % _STORE_BUFFER].address
        aliased |= apart % _PAGE < _LINE and not 0 <= apart < _PAGE
        if age == 0:
            memory.events[Event.STORE_CHANGES_LINE] += not 0 <= apart < _LINE
            memory.events[Event.STORE_CHANGES_PAGE] += not 0 <= apart < _PAGE
    memory.events[Event.STORE_ALIASED] += aliased


@step
def tally_access(address: int, before: int, template: Record, events: Array) -> None:
    """Count how an access in the harness lies to lines, to pages, and to its last address."""
    crossed = address ^ (address + template.access_size - 1)
    split, moved = crossed >= _LINE, address != before
    new_pages = min(abs(address - before) / _PAGE, 1)
    events[Event.SPLIT_PAGE] += crossed >= _PAGE
    if template.loads:
        events[Event.SPLIT_LOAD] += split
        events[Event.MOVING_LOAD] += moved
        events[Event.NEW_PAGE_LOAD] += new_pages
    if template.stores:
        events[Event.SPLIT_STORE] += split
        events[Event.MOVING_STORE] += moved
        events[Event.NEW_PAGE_STORE] += new_pages
