"""Simulate loads and stores: store forwarding, and the events that slow an access."""

from typing import NamedTuple

import numpy as np

from llearn.blocks.model.cpus import Pipeline
from llearn.blocks.predict.bounds import values as emulation
from llearn.blocks.predict.bounds.events import Event
from llearn.core.kernel import Array, Record, step

_STORE_BUFFER = 32
_PAGE, _LINE = 4096, 64
_STORE = np.dtype(
    [(name, "i8") for name in ("address", "size", "value", "order", "ready", "addressed")]
)
_HISTORY = np.dtype(
    [
        (name, "i8")
        for name in ("stores", "instructions", "last_load", "load_before", "unpaired", "streamed")
    ]
)


class MemoryState(NamedTuple):
    """The memory accesses of the block that is being simulated."""

    stores: Array
    """The store buffer: a ring of the latest stores."""
    history: Array
    """One record: how many stores and instructions there have been, and some latest addresses."""
    events: Array


def memory_state() -> MemoryState:
    """Allocate a state, to be reused for many blocks."""
    events = np.zeros(len(Event), np.float32)
    return MemoryState(np.zeros(_STORE_BUFFER, _STORE), np.zeros(1, _HISTORY), events)


@step
def reset(memory: MemoryState) -> None:
    """Forget the accesses of the block before."""
    history = memory.history[0]
    history.stores = history.instructions = history.last_load = history.load_before = 0
    history.unpaired, history.streamed = False, 0


@step
def load(
    address: int, size: int, pipeline: Pipeline, bhive: bool, is_loop: bool, memory: MemoryState
) -> tuple[int, int]:
    """Simulate a load. Give its value, and the cycle in which a store forwards that value.

    The cycle is 0 if no recent store overlaps the load, and complemented as by `_forward`.
    """
    history, events = memory.history[0], memory.events
    if bhive and pipeline.has_cache_banks:
        events[Event.SAME_BANK] += _share_a_bank(address, history.last_load)
        events[Event.NEAR_BANK] += _share_a_bank(address, history.load_before)
        history.last_load, history.load_before = address, history.last_load
    value, missing_bits = emulation.unwritten(address, bhive), -1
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
        value, missing_bits = _overlay(value, missing_bits, earlier, nearest)
        if nearest != offset:
            aliased = True
        elif not arrival:
            arrival = _forward(earlier, offset, size, pipeline, is_loop, events)
            events[Event.FORWARD_DISTANCE] += 1 / (history.instructions - earlier.order)
        if arrival and not emulation.truncated(missing_bits, size):
            break
    events[Event.ALIASED] += aliased
    events[Event.LINE_ALIASED] += line_aliased and not arrival
    return value, arrival


@step
def store(address: int, size: int, value: int, times: tuple[int, int], memory: MemoryState) -> None:
    """Add a store to the buffer. `times` are the cycles when its data and its address are ready."""
    history = memory.history[0]
    entry = memory.stores[history.stores % _STORE_BUFFER]
    entry.address, entry.size, entry.value = address, size, value
    entry.order, entry.ready, entry.addressed = history.instructions, times[0], times[1]
    history.stores += 1


@step
def _share_a_bank(address: int, other: int) -> bool:
    return not (address ^ other) & 0x3C and (address ^ other) % _PAGE >= _LINE


@step
def _overlay(value: int, missing_bits: int, store: Record, offset: int) -> tuple[int, int]:
    """Copy into a load's value the bytes of a store that no later store has provided."""
    if not -8 < offset < 8:
        return value, missing_bits
    data, mask = store.value, emulation.truncated(-1, store.size)
    if offset < 0:
        data, mask = data << -8 * offset, mask << -8 * offset
    elif offset > 0:
        data, mask = data >> 8 * offset, emulation.truncated(mask >> 8 * offset, 8 - offset)
    mask &= missing_bits
    return value & ~mask | data & mask, missing_bits & ~mask


@step
def _forward(
    store: Record, offset: int, size: int, pipeline: Pipeline, is_loop: bool, events: Array
) -> int:
    """The cycle in which a load gets the data of a store that it overlaps.

    If memory renaming passes the data, the result is that cycle's bitwise complement.
    """
    if offset < 0 or offset + size > store.size:
        events[Event.FORWARD_FAILED] += 1
        return int(max(store.ready, store.addressed) + pipeline.failed_forward_latency)
    events[Event.FORWARDED] += 1
    is_whole = size == store.size and size in (4, 8)
    events[Event.RENAMED] += is_whole
    events[Event.FORWARDED_NARROW] += size < 4
    events[Event.FORWARDED_VECTOR] += size > 8
    if is_whole and is_loop and pipeline.renames_memory:
        return ~int(store.ready)
    by_address = store.addressed + pipeline.address_forward_latency
    return int(max(store.ready + pipeline.forward_latency, by_address))


@step
def tally_store(
    address: int, size: int, pipeline: Pipeline, bhive: bool, memory: MemoryState
) -> None:
    """Count the events that come from where a store lies, relative to the stores before it."""
    history, events = memory.history[0], memory.events
    is_near = aliased = False
    for age in range(min(history.stores, _STORE_BUFFER if bhive else 1)):
        earlier = memory.stores[(history.stores - 1 - age) % _STORE_BUFFER]
        apart = address ^ earlier.address
        aliased |= bhive and apart % _PAGE < _LINE and not 0 <= apart < _PAGE
        if age == 0:
            same_line, is_near = 0 <= apart < _LINE, 0 <= apart < pipeline.commit_bytes
            events[Event.STORE_MOVES_ON] += not is_near
            events[Event.STORE_CHANGES_LINE] += not same_line
            events[Event.STORE_CHANGES_PAGE] += not 0 <= apart < _PAGE
            events[Event.NARROW_STORE_LEFT] += earlier.size < 4 and not same_line
    history.unpaired = not (history.unpaired and is_near)
    events[Event.COMMITS] += history.unpaired
    events[Event.STORE_ALIASED] += aliased
    events[Event.SPLIT_HALF_STORE] += (address ^ (address + size - 1)) >= _LINE // 2


@step
def tally_streaming(address: int, cycles: int, memory: MemoryState) -> None:
    """Charge an access that goes past the cache, unless it merges with the one before."""
    history = memory.history[0]
    memory.events[Event.MICROCODE] += cycles if address != history.streamed else 0
    history.streamed = address


@step
def tally_access(address: int, before: int, template: Record, events: Array) -> None:
    """Count an access that crosses a line or a page, or that has moved from address `before`."""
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
