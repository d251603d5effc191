"""The front end's bounds: predecoding, decoding, the micro-op cache and issue.

Each function takes one block as `ids`, its instructions' indices into `templates` and `timings`.
"""

from llearn.blocks.model.cpus import Pipeline
from llearn.blocks.x86.template import Op
from llearn.core.kernel import Array, Record, step

_MOST_FROM_A_DECODER = 4
_MICROCODE_SWITCH_CYCLES = 2
WINDOW = 32
"""The bytes of code that one way of Skylake's micro-op cache holds the micro-ops of."""


@step
def predecode_bound(
    ids: Array, templates: Array, pipeline: Pipeline, is_loop: bool, offset: int
) -> float:
    """The cycles per iteration that the predecoder needs to find the instructions' lengths.

    It takes one aligned window of bytes at a time, and marks a few instructions in it each cycle.
    An instruction counts in the window where it ends, and also in the one before if its opcode is
    there. Unrolled copies are followed until one starts on a window's boundary again. A loop starts
    at `offset` in its cache line.
    """
    width = pipeline.fetch_bytes
    cycles = copies = marked = stalls = previous = 0
    position = offset % width
    while copies == 0 or (position != 0 and not is_loop):
        for index in ids:
            template = templates[index]
            opcode_is_here = position + template.opcode_offset < width
            position += template.length
            if position > width:
                marked += opcode_is_here
                stalls += opcode_is_here and template.changes_length
                previous, spent = _window_cycles(marked, stalls, previous, pipeline)
                cycles += spent
                position -= width
                marked, stalls = 1, int(template.changes_length and not opcode_is_here)
            else:
                marked += 1
                stalls += template.changes_length
            if position == width:
                previous, spent = _window_cycles(marked, stalls, previous, pipeline)
                cycles += spent
                position = marked = stalls = 0
        copies += 1
    return (cycles + _window_cycles(marked, stalls, previous, pipeline)[1]) / copies


@step
def _window_cycles(marked: int, stalls: int, previous: int, pipeline: Pipeline) -> tuple[int, int]:
    """A window's cycles, without and with its stalls at length-changing prefixes.

    The stalls overlap with the extra cycles of the window before, which took `previous` cycles.
    """
    plain = 0
    while plain * pipeline.predecode_width < marked:  # This is quicker than a division.
        plain += 1
    return plain, plain + max(0, pipeline.length_change_cycles * stalls - max(previous - 1, 0))


@step
def decode_bound(ids: Array, templates: Array, timings: Array, pipeline: Pipeline) -> float:
    """The cycles per iteration that the decoders need.

    Each cycle decodes a group of instructions, of which only the first may have several micro-ops.
    """
    if pipeline.counts_macro_ops:
        return _symmetric_decode_bound(ids, templates, timings, pipeline)
    simple = 0
    for position in range(len(ids)):
        if timings[ids[position]].decoded > 1:
            break
        simple += not is_fused_branch(ids, position, templates, timings)
    else:
        return simple / min(pipeline.decoders, pipeline.decode_width)
    cycles = free_decoders = free_micro_ops = 0
    for _ in range(2):  # Such an instruction starts a group, so every later copy is as the second.
        cycles = 0
        for position in range(len(ids)):
            if is_fused_branch(ids, position, templates, timings):
                continue
            size = timings[ids[position]].decoded
            if size > 1 or free_decoders == 0 or free_micro_ops == 0:
                cycles += 1
                free_decoders, free_micro_ops = pipeline.decoders, pipeline.decode_width
            free_decoders -= 1
            free_micro_ops -= size
            if size > 2 and pipeline.decodes_long_alone:
                free_decoders = 0
            if size > _MOST_FROM_A_DECODER:
                cycles += (size - 1) // _MOST_FROM_A_DECODER + _MICROCODE_SWITCH_CYCLES
                free_decoders = 0
    return float(cycles)


@step
def _symmetric_decode_bound(
    ids: Array, templates: Array, timings: Array, pipeline: Pipeline
) -> float:
    """The cycles per iteration of decoders that can each take an instruction of two micro-ops."""
    instructions = micro_ops = 0
    for position in range(len(ids)):
        if not is_fused_branch(ids, position, templates, timings):
            instructions += 1
            micro_ops += min(timings[ids[position]].decoded, 2)  # More come from microcode.
    return max(instructions / pipeline.decoders, micro_ops / pipeline.decode_width)


@step
def is_fused_branch(ids: Array, position: int, templates: Array, timings: Array) -> bool:
    """Whether the instruction at `position` is a branch that macro-fuses with the one before."""
    template = templates[ids[position]]
    if position == 0 or template.op != Op.BRANCH:
        return False
    return bool(timings[ids[position - 1]].fuses_with >> template.condition & 1)


@step
def issued_micro_ops(ids: Array, templates: Array, timings: Array) -> int:
    """The fused micro-ops that take an issue slot, without the stack engine's."""
    total = 0
    for position in range(len(ids)):
        if not is_fused_branch(ids, position, templates, timings):
            total += timings[ids[position]].issued
    return total


@step
def stack_synchronisations(ids: Array, templates: Array) -> int:
    """How many micro-ops the stack engine adds in an iteration.

    It adds one whenever code names %rsp after a push or a pop has moved it.
    """
    offset = count = 0
    for _ in range(2):  # The first pass finds the offset that an iteration inherits.
        count = 0
        for index in ids:
            template = templates[index]
            if template.names_stack_pointer:
                count += offset != 0
                offset = 0
            offset += template.stack_step
    return count


@step
def cache_bound(block: Array, ids: Array, templates: Array, timings: Array, width: int) -> int:
    """The cycles that the micro-op cache needs for a loop, in which a taken branch ends a cycle."""
    cycles = micro_ops = 0
    for position in range(len(ids)):
        if not is_fused_branch(ids, position, templates, timings):
            micro_ops += timings[ids[position]].issued
        if position + 1 < len(ids) and is_taken(block[position], templates[ids[position]]):
            cycles += (micro_ops + width - 1) // width
            micro_ops = 0
    micro_ops += templates[ids[-1]].op < Op.JUMP  # A loop that lacks its branch still needs one.
    return int(cycles + (micro_ops + width - 1) // width)


@step
def is_taken(instruction: Record, template: Record) -> bool:
    """Whether an instruction inside a path jumps. A branch does if it leads to the next one."""
    if template.op == Op.BRANCH:
        return bool(template.length == 2 and instruction.immediate == 0)
    return bool(template.op >= Op.CALL)


@step
def meets_jcc_erratum(ids: Array, templates: Array, timings: Array, offset: int) -> bool:
    """Whether a jump, with what it fuses with, crosses or ends at the boundary of a window."""
    start = before = offset
    for position in range(len(ids)):
        template = templates[ids[position]]
        first = before if is_fused_branch(ids, position, templates, timings) else start
        before, start = start, start + template.length
        if template.op >= Op.CALL and first // WINDOW != start // WINDOW:
            return True
    return False
