"""Advice on loads that miss the cache. The predictor knows nothing of those, but samples do."""

from llearn.blocks.anatomy.dataflow import Access, Uneven
from llearn.blocks.anatomy.footprint import footprint
from llearn.workflows.studies.advice.evidence import Advice, Evidence

_CORES_CACHE_BYTES = 2 << 20
"""As much as the caches of any one x86 core hold."""
_LARGE_CACHE_BYTES = 32 << 20
_LONG_STRIDE = 256
_LEAST_WAIT, _LEAST_WAIT_WITHOUT_ADDRESSES = 0.5, 0.85
_MEMORY_BYTES_A_CYCLE = 4


def cache_misses(evidence: Evidence) -> Advice | None:
    """Loads that jump about in more memory than a core's caches hold, and take most of the time."""
    loop = evidence.loop
    if not (evidence.is_measured and loop.own_share):
        return None
    far, unknown = {}, []
    for access in filter(_jumps_about, evidence.accesses):
        size = footprint(access.step, evidence.steps, loop.function.registers)
        if size is None and access.step not in evidence.chain:
            unknown.append(access)
        elif size and size > _CORES_CACHE_BYTES:
            far[access] = size

    def wait(*accesses: Access) -> float:
        return evidence.time_waiting_for(access.step for access in accesses) / loop.own_share

    if wait(*far) >= _LEAST_WAIT:
        worst, part = max(far, key=wait), wait(*far)
        title, size_text = "The loop waits for memory", f"ranges over some {_megabytes(far[worst])}"
    elif unknown and wait(worst := max(unknown, key=wait)) >= _LEAST_WAIT_WITHOUT_ADDRESSES:
        title, size_text, part = "The loop probably waits for memory", "jumps about", wait(worst)
    else:
        return None
    is_irregular = worst.stride == Uneven.IRREGULAR
    return Advice(
        "cache",
        title,
        f"{part:.0%} of its time goes on loads such as `{worst.step.text}`, which {size_text}"
        + ("." if is_irregular else ", and reaches a new cache line in each iteration."),
        "Make the data smaller, visit it in order, or prefetch what later iterations will need."
        if is_irregular
        else "Swap the loops so that the inner one walks along memory, or work in blocks.",
        loop.own_share * part,
        certainty=0.8 if far else 0.5,
        stack=evidence.stack_of(worst.step),
    )


def _jumps_about(access: Access) -> bool:
    """Whether a load follows no pattern that a prefetcher keeps up with."""
    is_near = isinstance(access.stride, int) and abs(access.stride) < _LONG_STRIDE
    return access.step.loads and not is_near and not access.is_on_stack


def streaming_note(evidence: Evidence) -> str | None:
    """Say so if a loop could use data faster than memory delivers it, and has enough to need to."""
    streams = [a for a in evidence.accesses if isinstance(a.stride, int) and a.stride]
    if not (streams and evidence.explanation):
        return None
    registers = evidence.loop.function.registers
    size = max(footprint(access.step, evidence.steps, registers) or 0 for access in streams)
    rate = sum(access.step.bytes_moved for access in streams) / evidence.explanation.cycles
    if size < _LARGE_CACHE_BYTES or rate < _MEMORY_BYTES_A_CYCLE:
        return None
    return (
        f"It streams through some {_megabytes(size)}. Unless it works on that in blocks, memory "
        "will limit what any change to its instructions gains."
    )


def _megabytes(size: int) -> str:
    return f"{float(f'{size / 1e6:.1g}'):,.0f} MB"
