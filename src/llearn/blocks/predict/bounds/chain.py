"""The bound from loop-carried dependencies, which one iteration hands to the next.

A few iterations are simulated on an ideal core, with no limit but latency. The bound is the fastest
rate at which any instruction's finishing time grows. Addresses are emulated along the way, so that
chains through memory count, and memory events are counted as features for the trees.
"""

from typing import NamedTuple

import numpy as np

from llearn.blocks.model.cpus import Pipeline
from llearn.blocks.predict.bounds import memory, values
from llearn.blocks.predict.bounds.events import Event
from llearn.blocks.predict.bounds.memory import MemoryState, memory_state
from llearn.blocks.x86 import template as t
from llearn.blocks.x86.template import Op
from llearn.core.kernel import Array, Record, step

_WARM_UP_ITERATIONS, _COUNTED_ITERATIONS = 4, 4
# A pointer that steps through memory soon leaves the addresses that it started beside. So at this
# iteration, such pointers are moved ahead by many steps.
_SKIP_AT, _SKIPPED_ITERATIONS = 2, 128
_SMALL_OFFSET = 2048
_MOST_REPEATS, _CYCLES_TO_SCAN = 1 << 20, 2
_RUN = np.dtype(
    [(name, "i8") for name in ("finished", "finished_when_settled", "address", "waited")]
)


class ChainState(NamedTuple):
    """The simulation's scratch arrays. They are allocated once, and reused for many blocks."""

    values: Array
    """The emulated value of each general register, and of the flags."""
    earlier_values: Array
    ready: Array
    """The cycle in which each register's value is available."""
    was_loaded: Array
    """Whether each register's value came straight from a load."""
    runs: Array
    """For each instruction, the finishing time and address of its latest execution."""
    memory: MemoryState


def chain_state(most_instructions: int) -> ChainState:
    """Allocate the scratch arrays for blocks of up to so many instructions."""
    return ChainState(
        np.zeros(values.VALUES, np.int64),
        np.zeros((_SKIP_AT + 1, t.GENERAL_REGISTERS), np.int64),
        np.zeros(t.REGISTERS, np.int64),
        np.zeros(t.REGISTERS, np.bool_),
        np.zeros(most_instructions, _RUN),
        memory_state(),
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
    """The cycles per iteration of the longest loop-carried chain.

    It leaves the counts of one iteration's events in `state.memory.events`.
    """
    runs, events = state.runs[: len(block)], state.memory.events
    values.reset(state.values, bhive)
    memory.reset(state.memory)
    state.ready[:] = 0
    state.was_loaded[:] = False
    stride = position = depth = waits = 0
    if bhive and not is_loop:
        # In BHive's harness, %rip-relative addresses move on with each unrolled copy.
        for instruction in block:
            stride += templates[instruction.template].length
    for iteration in range(_WARM_UP_ITERATIONS + _COUNTED_ITERATIONS):
        _skip_ahead(iteration, state.values, state.earlier_values)
        if iteration <= _WARM_UP_ITERATIONS:
            events[:] = 0
            for run in runs:
                run.finished_when_settled = run.finished
        changed = _iterate(block, templates, timings, pipeline, (bhive, is_loop), position, state)
        position += stride
        if iteration == 0:
            for run in runs:
                depth, waits = max(depth, run.finished), waits + run.waited
        elif _SKIP_AT <= iteration <= _WARM_UP_ITERATIONS and not changed:
            break  # Every later iteration would be the same.
    else:
        for event in range(len(events)):
            events[event] /= _COUNTED_ITERATIONS
    events[Event.DEPTH], events[Event.WAITS] = depth, waits
    return _longest_growth(block, templates, runs, events) / _COUNTED_ITERATIONS


@step
def _iterate(
    block: Array,
    templates: Array,
    timings: Array,
    pipeline: Pipeline,
    setting: tuple[bool, bool],
    next_byte: int,
    state: ChainState,
) -> bool:
    """Run the block once, and say whether any time or address differs from the run before."""
    bhive, is_loop = setting
    registers, ready, changed = state.values, state.ready, False
    for position in range(len(block)):
        instruction, run = block[position], state.runs[position]
        template, timing = templates[instruction.template], timings[instruction.template]
        next_byte += template.length
        state.memory.history[0].instructions += 1
        address, address_ready = registers[t.RSP] + min(template.stack_step, 0), ready[t.RSP]
        if template.has_address:
            address = values.address_of(template, instruction, registers, next_byte)
            address_ready = _address_ready(template, ready)
        start = address_ready if template.op == Op.LEA else _inputs_ready(template, timing, ready)
        run.waited = (address_ready if template.loads else start) > 0
        loaded = 0
        # A string instruction's pointers move on by an amount that is seldom known.
        is_traced = template.family != t.Family.STRING
        if template.loads and is_traced:
            fast = _is_pointer_chase(template, instruction, state.was_loaded)
            arrival = address_ready + (pipeline.chase_latency if fast else timing.load_latency)
            source = registers[t.RSP] if template.op == Op.POP else address
            loaded, forwarded = memory.load(
                source, template.access_size, pipeline, bhive, is_loop, state.memory
            )
            is_renamed = forwarded < 0  # Such a load waits for neither its address nor the cache.
            start = max(start, ~forwarded) if is_renamed else max(start, arrival, forwarded)
        finish = start + timing.latency
        if template.is_repeated:
            _repeat(template, pipeline, registers, state.memory.events)
            result = 0
        else:
            result = values.execute(template, instruction.immediate, address, loaded, registers)
        if template.is_swap:
            finish = _swap(template, timing, ready)
        else:
            _write_results(template, timing, finish, state)
        if template.x87_pops:
            _turn_x87_stack(template.x87_pops, ready)
        if template.loads or template.stores:
            memory.tally_access(address, run.address, template, state.memory.events)
            changed |= address != run.address
            run.address = address
        if timing.moving_cycles:
            memory.tally_streaming(address, timing.moving_cycles, state.memory)
        if template.op != Op.CALL:  # The callee's return puts the stack back.
            registers[t.RSP] += template.stack_step
        if template.stores and is_traced:
            if template.stack_step < 0:
                address, address_ready = registers[t.RSP], ready[t.RSP]
            memory.tally_store(address, template.access_size, pipeline, bhive, state.memory)
            memory.store(
                address, template.access_size, result, (finish, address_ready), state.memory
            )
            finish = max(finish, address_ready)
        changed |= finish != run.finished
        run.finished = finish
    return changed


@step
def _longest_growth(block: Array, templates: Array, runs: Array, events: Array) -> int:
    """The most that any instruction's finishing time has grown since the warm-up.

    The instructions whose time grew by that much are counted as being on the longest chain.
    """
    growth = 0
    for run in runs:
        growth = max(growth, run.finished - run.finished_when_settled)
    for position in range(len(block)):
        template = templates[block[position].template]
        growth_here = runs[position].finished - runs[position].finished_when_settled
        events[Event.ON_ANY_CHAIN] += growth_here > 0
        if growth_here == growth > 0:
            events[Event.ON_CHAIN] += 1
            events[Event.COPY_ON_CHAIN] += template.is_copy
            events[Event.LOAD_ON_CHAIN] += template.loads
            events[Event.STORE_ON_CHAIN] += template.stores
    return growth


@step
def _skip_ahead(iteration: int, registers: Array, earlier: Array) -> None:
    """Advance each register that changes by a constant stride to its value many iterations on."""
    if iteration > _SKIP_AT:
        return
    for register in range(t.GENERAL_REGISTERS):
        earlier[iteration, register] = registers[register]
        if iteration == _SKIP_AT:
            stride = earlier[2, register] - earlier[1, register]
            if stride == earlier[1, register] - earlier[0, register]:
                registers[register] += stride * _SKIPPED_ITERATIONS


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
        register = template.reads[slot]
        is_only_target = register == template.target and register != template.source
        start = max(start, ready[register] - (timing.target_slack if is_only_target else 0))
    return int(start)


@step
def _write_results(template: Record, timing: Record, finish: int, state: ChainState) -> None:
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
def _swap(template: Record, timing: Record, ready: Array) -> int:
    """Exchange two registers' times, and give the later."""
    first, second = ready[template.source] + timing.latency, ready[template.target] + timing.latency
    ready[template.target], ready[template.source] = first, second
    return int(max(first, second))


@step
def _turn_x87_stack(pops: int, ready: Array) -> None:
    """Renumber the x87 registers, which are named by their distance from the top of a ring."""
    last = t.FIRST_X87 + t.X87_REGISTERS - 1
    for _ in range(pops % t.X87_REGISTERS):
        top = ready[t.FIRST_X87]
        for register in range(t.FIRST_X87, last):
            ready[register] = ready[register + 1]
        ready[last] = top


@step
def _repeat(template: Record, pipeline: Pipeline, registers: Array, events: Array) -> None:
    """Count the cycles of a `rep` instruction after its start, if %rcx holds a likely count."""
    count, registers[t.RCX] = registers[t.RCX], 0
    if 0 < count < _MOST_REPEATS:
        in_bulk = count * template.access_size / pipeline.repeat_bytes
        events[Event.MICROCODE] += in_bulk if template.stores else count * _CYCLES_TO_SCAN


@step
def _is_pointer_chase(template: Record, instruction: Record, was_loaded: Array) -> bool:
    """Whether a load is at a small offset from a pointer that was itself loaded."""
    simple = template.base >= 0 and template.index == t.NONE and template.access_size <= 8
    return bool(
        simple and was_loaded[template.base] and 0 <= instruction.displacement < _SMALL_OFFSET
    )
