"""The bound from dependencies that one iteration hands to the next.

A few iterations run on an ideal core, with no limit but latency. The chain's cycles are the
fastest rate at which any instruction's finishing time grows. Addresses are emulated along the
way, so that chains through memory count, and what happens in memory is tallied for the residual.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from llearn.blocks.bounds import values as emulation
from llearn.blocks.cpus import Pipeline
from llearn.blocks.kernel import Array, Record, step
from llearn.blocks.x86 import template as t
from llearn.blocks.x86.template import Op

_SETTLING, _COUNTED = 4, 4
# A pointer that steps through memory soon leaves the addresses that it started beside.
_SKIP_AT, _SKIPPED_ITERATIONS = 2, 128
_STORE_BUFFER = 32
_PAGE, _LINE = 4096, 64
_SMALL_OFFSET = 2048

_STORE = np.dtype(
    [(name, "i8") for name in ("address", "size", "value", "order", "ready", "addressed")]
)


class Event(IntEnum):
    """What happens in an iteration. Under `distinct`, none from ALIASED to NEAR_BANK does."""

    FORWARDED = 0
    """A load takes its data from a recent store."""
    FORWARD_FAILED = 1
    FORWARD_DISTANCE = 2
    """Grows the closer such loads follow their stores."""
    ALIASED = 3
    """A load has the same offset in its page as a recent store to another page."""
    SPLIT_LOAD = 4
    SPLIT_STORE = 5
    SPLIT_PAGE = 6
    MOVING_LOAD = 7
    """The address differs from the iteration before."""
    MOVING_STORE = 8
    NEW_PAGE_LOAD = 9
    NEW_PAGE_STORE = 10
    STORE_CHANGES_LINE = 11
    STORE_CHANGES_PAGE = 12
    STORE_ALIASED = 13
    """A store has the same line in its page as a recent store to another page."""
    LINE_ALIASED = 14
    """The same for a load."""
    SAME_BANK = 15
    """Two loads in a row are in different lines, but the same bank of the cache."""
    NEAR_BANK = 16
    """The same for loads with one other between them."""
    ON_CHAIN = 17
    """An instruction is on the longest chain, or waits for it."""
    ON_ANY_CHAIN = 18
    COPY_ON_CHAIN = 19
    LOAD_ON_CHAIN = 20
    STORE_ON_CHAIN = 21
    DEPTH = 22
    """Not a count, but the latency of one iteration on its own."""
    WAITS = 23
    """An instruction needs a result of its own iteration."""


HARNESS_EVENTS = [
    *range(Event.ALIASED, Event.SPLIT_PAGE + 1),
    *(Event.NEW_PAGE_LOAD, Event.NEW_PAGE_STORE),
    *range(Event.STORE_ALIASED, Event.NEAR_BANK + 1),
]
"""Those that slow a block in BHive's harness, and need not in a program."""


class ChainState(NamedTuple):
    """Room to work in, made once for many blocks."""

    values: Array
    earlier_values: Array
    ready: Array
    """When each register's value is there."""
    was_loaded: Array
    stores: Array
    """A ring of the latest stores."""
    finished: Array
    """For each instruction, when it last finished."""
    finished_when_settled: Array
    addresses: Array
    events: Array


def chain_state(most_instructions: int) -> ChainState:
    """Allocate for blocks up to a length."""
    return ChainState(
        np.zeros(emulation.VALUES, np.int64),
        np.zeros((_SKIP_AT + 1, t.GENERAL_REGISTERS), np.int64),
        np.zeros(t.REGISTERS, np.int64),
        np.zeros(t.REGISTERS, np.bool_),
        np.zeros(_STORE_BUFFER, _STORE),
        np.zeros(most_instructions, np.int64),
        np.zeros(most_instructions, np.int64),
        np.zeros(most_instructions, np.int64),
        np.zeros(len(Event), np.float32),
    )


@step
def chain_bound(
    block: Array,
    templates: Array,
    timings: Array,
    pipeline: Pipeline,
    bhive: bool,
    is_loop: bool,
    state: ChainState,
) -> float:
    """The cycles of the longest chain. `state.events` is left with counts for each iteration."""
    values, events = state.values, state.events
    emulation.reset(values, bhive)
    state.ready[:] = 0
    state.was_loaded[:] = False
    stored = next_byte = order = last_load = load_before = depth = waits = 0
    for iteration in range(_SETTLING + _COUNTED):
        _skip_ahead(iteration, values, state.earlier_values)
        if iteration == _SETTLING:
            events[:] = 0
        if is_loop or not bhive:
            next_byte = 0
        for position in range(len(block)):
            instruction = block[position]
            template, timing = templates[instruction.template], timings[instruction.template]
            next_byte += template.length
            order += 1
            address = values[t.RSP] + min(template.stack_step, 0)
            addressed = state.ready[t.RSP]
            if template.has_address:
                address = emulation.address_of(template, instruction, values, next_byte)
                addressed = _address_ready(template, state.ready)
            start = _inputs_ready(template, timing, state.ready)
            loaded = 0
            if template.loads:
                fast = _is_pointer_chase(template, instruction, state.was_loaded)
                arrival = addressed + (pipeline.chase_latency if fast else timing.load_latency)
                loaded, forwarded = _load(address, template, stored, order, pipeline, bhive, state)
                start = max(start, arrival, forwarded)
                if bhive and pipeline.has_cache_banks:
                    events[Event.SAME_BANK] += _share_a_bank(address, last_load)
                    events[Event.NEAR_BANK] += _share_a_bank(address, load_before)
                    last_load, load_before = address, last_load
            elif template.op == Op.LEA:
                start = addressed
            finish = start + timing.latency
            result = emulation.execute(template, instruction.immediate, address, loaded, values)
            _produce(template, timing, finish, state)
            if bhive and (template.loads or template.stores):
                _tally_access(address, state.addresses[position], template, events)
                state.addresses[position] = address
            if template.op != Op.CALL:  # The callee's return puts the stack back.
                values[t.RSP] += template.stack_step
            if template.stores:
                if template.stack_step < 0:
                    address, addressed = values[t.RSP], state.ready[t.RSP]
                if bhive:
                    _tally_store(address, stored, state)
                store = state.stores[stored % _STORE_BUFFER]
                store.address = address
                store.size, store.value, store.order = template.access_size, result, order
                store.ready, store.addressed = finish, addressed
                finish = max(finish, addressed)
                stored += 1
            if iteration == 0:
                depth = max(depth, finish)
                waits += (addressed if template.loads else start) > 0
            state.finished[position] = finish
            if iteration < _SETTLING:
                state.finished_when_settled[position] = finish
    for event in range(len(events)):
        events[event] /= _COUNTED
    growth = 0
    for position in range(len(block)):
        growth = max(growth, state.finished[position] - state.finished_when_settled[position])
    events[Event.DEPTH], events[Event.WAITS] = depth, waits
    for position in range(len(block)):
        template = templates[block[position].template]
        own = state.finished[position] - state.finished_when_settled[position]
        events[Event.ON_ANY_CHAIN] += own > 0
        if own == growth > 0:
            events[Event.ON_CHAIN] += 1
            events[Event.COPY_ON_CHAIN] += template.is_copy
            events[Event.LOAD_ON_CHAIN] += template.loads
            events[Event.STORE_ON_CHAIN] += template.stores
    return growth / _COUNTED


@step
def _share_a_bank(address: int, other: int) -> bool:
    return not (address ^ other) & 0x3C and (address ^ other) % _PAGE >= _LINE


@step
def _skip_ahead(iteration: int, values: Array, earlier: Array) -> None:
    """Move the registers that take even steps to where they are much later."""
    if iteration > _SKIP_AT:
        return
    for register in range(t.GENERAL_REGISTERS):
        earlier[iteration, register] = values[register]
        if iteration == _SKIP_AT:
            stride = earlier[2, register] - earlier[1, register]
            if stride == earlier[1, register] - earlier[0, register]:
                values[register] += stride * _SKIPPED_ITERATIONS


@step
def _address_ready(template: Record, ready: Array) -> int:
    base = ready[template.base] if template.base >= 0 else 0
    return int(max(base, ready[template.index] if template.index >= 0 else 0))


@step
def _inputs_ready(template: Record, timing: Record, ready: Array) -> int:
    start = ready[template.target] if timing.waits_for_target else 0
    for slot in range(t.MAX_READS):
        if template.reads[slot] == t.NONE:
            break
        start = max(start, ready[template.reads[slot]])
    return int(start)


@step
def _produce(template: Record, timing: Record, finish: int, state: ChainState) -> None:
    is_load = template.loads and timing.latency == 0
    for slot in range(t.MAX_WRITES):
        register = template.writes[slot]
        if register == t.NONE:
            break
        state.ready[register] = finish
        state.was_loaded[register] = is_load or (
            template.is_copy and state.was_loaded[template.source]
        )


@step
def _is_pointer_chase(template: Record, instruction: Record, was_loaded: Array) -> bool:
    simple = template.base >= 0 and template.index == t.NONE and template.access_size <= 8
    return bool(
        simple and was_loaded[template.base] and 0 <= instruction.displacement < _SMALL_OFFSET
    )


@step
def _load(
    address: int,
    template: Record,
    stored: int,
    order: int,
    pipeline: Pipeline,
    bhive: bool,
    state: ChainState,
) -> tuple[int, int]:
    """Look for the latest store to the same bytes. Give the data, and when a store provides it."""
    size, events = template.access_size, state.events
    value, unseen = emulation.unwritten(address, bhive), -1
    arrival, aliased, line_aliased = 0, False, False
    for age in range(min(stored, _STORE_BUFFER)):
        store = state.stores[(stored - 1 - age) % _STORE_BUFFER]
        offset = address - store.address
        # Under BHive every page is the same memory, so only the offset in the page counts.
        nearest = (offset + _PAGE // 2) % _PAGE - _PAGE // 2 if bhive else offset
        if not -_LINE < nearest < _LINE:
            continue
        line_aliased |= nearest != offset
        if not -size < nearest < store.size:
            continue
        value, unseen = _overlay(value, unseen, store, nearest)
        if nearest != offset:
            aliased = True
        elif not arrival:
            arrival = _forward(store, offset, size, pipeline, events)
            events[Event.FORWARD_DISTANCE] += 1 / (order - store.order)
        if arrival and not emulation.truncated(unseen, size):
            break
    events[Event.ALIASED] += aliased
    events[Event.LINE_ALIASED] += line_aliased and not arrival
    return value, arrival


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
def _tally_store(address: int, stored: int, state: ChainState) -> None:
    aliased = False
    for age in range(min(stored, _STORE_BUFFER)):
        apart = address ^ state.stores[(stored - 1 - age) % _STORE_BUFFER].address
        aliased |= apart % _PAGE < _LINE and not 0 <= apart < _PAGE
        if age == 0:
            state.events[Event.STORE_CHANGES_LINE] += not 0 <= apart < _LINE
            state.events[Event.STORE_CHANGES_PAGE] += not 0 <= apart < _PAGE
    state.events[Event.STORE_ALIASED] += aliased


@step
def _tally_access(address: int, before: int, template: Record, events: Array) -> None:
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
