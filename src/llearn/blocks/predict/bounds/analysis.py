"""Compute every bound of many blocks, and the counts that the trees use as features."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from llearn.blocks.model.cpus import Pipeline
from llearn.blocks.predict.bounds import frontend
from llearn.blocks.predict.bounds.chain import ChainState, chain_bound, chain_state
from llearn.blocks.predict.bounds.events import Event
from llearn.blocks.predict.bounds.ports import PortSets, port_bound
from llearn.blocks.predict.bounds.timing import Timings
from llearn.blocks.x86 import template as t
from llearn.blocks.x86.decoder import Decoded
from llearn.blocks.x86.template import Family, Op
from llearn.core.kernel import Array, kernel, step

OUTLINED = 5
"""How many instructions a block's outline describes: its first four and its last."""


class Bound(IntEnum):
    """What can limit a block. Of equal bounds, the first is named as the bottleneck."""

    DEPENDENCIES = 0
    PORTS = 1
    ISSUE = 2
    DECODE = 3
    """In a loop that fits the micro-op cache, this is that cache's bound."""
    PREDECODE = 4
    FORWARDING = 5
    """Loads that fail store forwarding, and so wait for the store to reach the cache."""

    def label(self, is_loop: bool) -> str:
        """What reports call it."""
        return "micro-op cache" if is_loop and self == Bound.DECODE else self.name.lower()


class Count(IntEnum):
    """What is counted in a block, besides its instructions by family. Models store these names."""

    INSTRUCTIONS = 0
    BYTES = 1
    LOADS = 2
    STORES = 3
    UPDATES = 4
    """Instructions that load, compute and store."""
    COPIES = 5
    ZEROINGS = 6
    COMPLEX = 7
    """Instructions that decode to more than one fused micro-op."""
    UNLAMINATED = 8
    """Micro-fused pairs that an indexed address splits at renaming."""
    INDEXED = 9
    RIP_RELATIVE = 10
    LENGTH_CHANGES = 11
    PARTIAL_WRITES = 12
    HIGH_BYTES = 13
    WIDE_CONSTANTS = 14
    WIDE_VECTORS = 15
    FUSIBLE = 16
    STACK_SYNCHRONISATIONS = 17
    TOTAL_LATENCY = 18
    SCALED_LEAS = 19
    IMMEDIATES = 20
    LOAD_AND_COMPUTE = 21
    STACK_ADDRESSES = 22
    NARROW_STORES = 23
    VECTOR_STORES = 24
    VECTOR_LOADS = 25
    CONSTANT_BYTES = 26
    BRANCHES = 27
    FUSED_BRANCHES = 28
    TAKEN_BRANCHES = 29
    """Those inside a path through a loop, without the last."""
    JCC_ERRATUM = 30
    """1 if Intel's JCC erratum keeps a loop out of the micro-op cache."""
    EXTRA_WINDOWS = 31
    """The cycles that the micro-op cache loses because a loop crosses 32-byte boundaries."""


@dataclass(frozen=True)
class Analysis:
    """Arrays with one row for each block. Figures are for one iteration."""

    bounds: Array
    busiest_units: Array
    """The mask of the execution units behind the port bound."""
    group_loads: Array
    """The cycles for which the block holds each of the schedule's groups of units."""
    counts: Array
    families: Array
    events: Array
    outline: Array
    """The kind and the length of the first few instructions, and of the last."""

    def __getitem__(self, rows: Array) -> Analysis:
        return Analysis(*(array[rows] for array in vars(self).values()))


def analyse(
    decoded: Decoded,
    timings: Timings,
    sets: PortSets,
    pipeline: Pipeline,
    *,
    bhive: bool,
    loops: Array,
    line_offsets: Array,
) -> Analysis:
    """Analyse every block. `loops` says which run as loops, and the others run unrolled.

    `line_offsets` says where each starts in its cache line, or is -1.
    """
    count = len(decoded.starts) - 1
    widths = (len(Bound), len(sets.shares), len(Count), len(Family), len(Event))
    bounds, group_loads, counts, families, events = (np.zeros((count, n), "f4") for n in widths)
    busiest, outline = np.zeros(count, np.int64), np.zeros((count, 2 * OUTLINED), np.uint8)
    longest = int(np.diff(decoded.starts).max(initial=0))
    _analyse(
        (decoded.instructions, decoded.starts, loops, line_offsets),
        (decoded.templates, timings.records, timings.usage),
        sets,
        pipeline,
        bhive,
        chain_state(longest),
        (bounds, busiest, group_loads, counts, families, events, outline),
    )
    return Analysis(bounds, busiest, group_loads, counts, families, events, outline)


@kernel
def _analyse(
    blocks: tuple[Array, Array, Array, Array],
    tables: tuple[Array, Array, Array],
    sets: PortSets,
    pipeline: Pipeline,
    bhive: bool,
    state: ChainState,
    results: tuple[Array, Array, Array, Array, Array, Array, Array],
) -> None:
    scratch = np.empty(len(sets.masks), np.float32), np.empty(len(state.runs), np.int32)
    _analyse_each(blocks, tables, sets, pipeline, bhive, state, scratch, results)


@step
def _analyse_each(
    blocks: tuple[Array, Array, Array, Array],
    tables: tuple[Array, Array, Array],
    sets: PortSets,
    pipeline: Pipeline,
    bhive: bool,
    state: ChainState,
    scratch: tuple[Array, Array],
    results: tuple[Array, Array, Array, Array, Array, Array, Array],
) -> None:
    """This is a step so that its many slices of arrays need no reference counts."""
    instructions, starts, loops, line_offsets = blocks
    templates, timings, usage = tables
    all_bounds, busiest, group_loads, counts, families, events, outlines = results
    pressure, all_ids = scratch
    for index in range(len(starts) - 1):
        block = instructions[starts[index] : starts[index + 1]]
        ids, bounds, is_loop = all_ids[: len(block)], all_bounds[index], loops[index]
        if len(block) == 0:
            continue
        for position in range(len(block)):
            ids[position] = block[position].template
        _count(ids, templates, timings, counts[index], families[index])
        _outline(ids, templates, outlines[index])
        placing = is_loop, line_offsets[index]
        _front_end_bounds(
            block, ids, (templates, timings), pipeline, placing, counts[index], bounds
        )
        _add_up_usage(ids, templates, timings, usage, group_loads[index])
        chain = chain_bound(block, templates, timings, pipeline, bhive, is_loop, state)
        bounds[Bound.DEPENDENCIES] = chain
        group_loads[index, sets.microcode_group] += state.memory.events[Event.MICROCODE]
        bounds[Bound.PORTS], busiest[index] = port_bound(group_loads[index], sets, pressure)
        commits = _commit_bound(state.memory.events, pipeline)
        if commits > bounds[Bound.PORTS]:
            bounds[Bound.PORTS], busiest[index] = commits, sets.store_units
        stalls = state.memory.events[Event.FORWARD_FAILED]
        bounds[Bound.FORWARDING] = stalls * pipeline.failed_forward_cycles
        for event in range(len(state.memory.events)):
            events[index, event] = state.memory.events[event]


@step
def _front_end_bounds(
    block: Array,
    ids: Array,
    tables: tuple[Array, Array],
    pipeline: Pipeline,
    placing: tuple[bool, int],
    counts: Array,
    bounds: Array,
) -> None:
    templates, timings = tables
    is_loop, offset = placing
    micro_ops = frontend.issued_micro_ops(ids, templates, timings)
    if is_loop and templates[ids[-1]].op < Op.JUMP:
        micro_ops += 1  # A loop that was given without its branch still needs one.
    synchronisations = frontend.stack_synchronisations(ids, templates)
    counts[Count.STACK_SYNCHRONISATIONS] = synchronisations
    bounds[Bound.ISSUE] = (micro_ops + synchronisations) / pipeline.issue_width
    for position in range(len(ids) - 1 if is_loop else 0):
        counts[Count.TAKEN_BRANCHES] += frontend.is_taken(block[position], templates[ids[position]])
    # After a taken branch, it is not known where the code lies.
    is_placed = (
        is_loop and offset >= 0 and pipeline.has_jcc_erratum and not counts[Count.TAKEN_BRANCHES]
    )
    if is_placed:
        counts[Count.JCC_ERRATUM] = frontend.meets_jcc_erratum(ids, templates, timings, offset)
    if not is_loop or micro_ops > pipeline.cache_size or counts[Count.JCC_ERRATUM]:
        start = offset if is_placed else 0
        bounds[Bound.DECODE] = frontend.decode_bound(ids, templates, timings, pipeline)
        bounds[Bound.PREDECODE] = frontend.predecode_bound(ids, templates, pipeline, is_loop, start)
    elif micro_ops <= pipeline.loop_buffer_size:
        bounds[Bound.DECODE] = 1 + counts[Count.TAKEN_BRANCHES]
    else:
        cycles = frontend.cache_bound(block, ids, templates, timings, pipeline.cache_width)
        if is_placed:
            windows = (
                offset % frontend.WINDOW + int(counts[Count.BYTES]) - 1
            ) // frontend.WINDOW + 1
            counts[Count.EXTRA_WINDOWS] = max(windows - cycles, 0)
        bounds[Bound.DECODE] = cycles + counts[Count.EXTRA_WINDOWS]


@step
def _commit_bound(events: Array, pipeline: Pipeline) -> float:
    """The cycles that an iteration's stores take to commit to the first-level cache."""
    cycles = 0.0
    if pipeline.commit_bytes > 0 and events[Event.STORE_MOVES_ON] > 0:
        cycles = events[Event.COMMITS]
    if events[Event.NARROW_STORE_LEFT] > 0.5:
        cycles = max(cycles, pipeline.narrow_store_cycles)
    return cycles


@step
def _add_up_usage(ids: Array, templates: Array, timings: Array, usage: Array, load: Array) -> None:
    """Add to `load` the cycles for which the block's instructions hold each group of units."""
    for position in range(len(ids)):
        index = ids[position]
        last = position + 1 == len(ids)
        # A macro-fused pair is one micro-op, on the branch's port. If it loads, both are counted.
        fused = not last and frontend.is_fused_branch(ids, position + 1, templates, timings)
        if fused and not templates[index].loads:
            continue
        for group in range(len(load)):
            load[group] += usage[index, group]


@step
def _outline(ids: Array, templates: Array, outline: Array) -> None:
    """Record the kind and the length of the block's first few instructions, and of its last."""
    for slot in range(OUTLINED):
        position = slot if slot < OUTLINED - 1 else len(ids) - 1
        if position < len(ids):
            template = templates[ids[position]]
            outline[2 * slot] = 1 + 4 * template.family + 2 * template.loads + template.stores
            outline[2 * slot + 1] = template.length


@step
def _count(ids: Array, templates: Array, timings: Array, counts: Array, families: Array) -> None:
    counts[Count.INSTRUCTIONS] = len(ids)
    for index in ids:
        template, timing = templates[index], timings[index]
        writes_general = 0 <= template.writes[0] < t.GENERAL_REGISTERS
        families[template.family] += 1
        counts[Count.BYTES] += template.length
        counts[Count.LOADS] += template.loads
        counts[Count.STORES] += template.stores
        counts[Count.UPDATES] += template.loads and template.stores
        counts[Count.COPIES] += template.is_copy
        counts[Count.ZEROINGS] += template.is_zeroing
        counts[Count.COMPLEX] += timing.decoded > 1
        counts[Count.UNLAMINATED] += timing.issued - timing.decoded
        counts[Count.INDEXED] += template.index != t.NONE
        counts[Count.RIP_RELATIVE] += template.base == t.RIP
        counts[Count.LENGTH_CHANGES] += template.changes_length
        counts[Count.PARTIAL_WRITES] += writes_general and template.target_size < 4
        counts[Count.HIGH_BYTES] += template.uses_high_byte
        counts[Count.WIDE_CONSTANTS] += template.displacement_size + template.immediate_size > 4
        counts[Count.WIDE_VECTORS] += max(template.target_size, template.source_size) >= 32
        counts[Count.FUSIBLE] += timing.fuses_with != 0
        counts[Count.TOTAL_LATENCY] += timing.latency
        counts[Count.SCALED_LEAS] += template.op == Op.LEA and template.scale > 1
        counts[Count.IMMEDIATES] += template.immediate_size > 0
        counts[Count.LOAD_AND_COMPUTE] += template.loads and timing.latency > 0
        counts[Count.STACK_ADDRESSES] += template.base in (t.RSP, t.RBP)
        is_vector = max(template.target, template.source) >= t.FIRST_VECTOR
        counts[Count.NARROW_STORES] += template.stores and template.access_size < 4
        counts[Count.VECTOR_STORES] += template.stores and is_vector
        counts[Count.VECTOR_LOADS] += template.loads and is_vector
        counts[Count.CONSTANT_BYTES] += template.displacement_size + template.immediate_size
        counts[Count.BRANCHES] += template.op == Op.BRANCH
    counts[Count.FUSED_BRANCHES] = frontend.is_fused_branch(ids, len(ids) - 1, templates, timings)
