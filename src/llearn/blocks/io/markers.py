"""Find the regions that IACA's byte markers enclose, which OSACA uses too.

    start   movl $111, %ebx; .byte 0x64, 0x67, 0x90     or, for MSVC, movb $111, %gs:111
    end     movl $222, %ebx; .byte 0x64, 0x67, 0x90                   movb $222, %gs:222

They are looked for in machine code, so the syntax that they were written in does not matter.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from llearn.blocks.extract.routine import Region, Routine
from llearn.blocks.io.tables import Notes
from llearn.blocks.loops.graph import Node, jump_target
from llearn.blocks.loops.paths import LoopFinder

_STARTS = (bytes.fromhex("bb6f000000646790"), bytes.fromhex("65c604256f0000006f"))
_ENDS = (bytes.fromhex("bbde000000646790"), bytes.fromhex("65c60425de000000de"))
_MARKER = re.compile(b"|".join(map(re.escape, _STARTS + _ENDS)))
_UD2 = b"\x0f\x0b"  # Older versions of IACA put this before the start marker.


def may_have_markers(content: bytes) -> bool:
    """Whether a file has the bytes of a start marker anywhere."""
    return any(marker in content for marker in _STARTS)


def marked(routines: Iterable[Routine], notes: Notes) -> list[Routine]:
    """The routines that have marked regions, whether by comments or by bytes."""
    found = []
    for routine in routines:
        by_bytes = _byte_regions(routine, notes)
        regions = [_narrowed(region, by_bytes) for region in routine.regions] or by_bytes
        # A kernel is often marked for several tools at once.
        distinct: list[Region] = []
        for region in regions:
            span = routine.without_padding(region.start, region.end)
            same = (d for d in distinct if routine.without_padding(d.start, d.end) == span)
            if not any(d.name == region.name or not (d.name and region.name) for d in same):
                distinct.append(region)
        if distinct:
            found.append(_with_whole_loops(replace(routine, regions=distinct), by_bytes, notes))
    return found


def finder_of(routine: Routine, region: Region) -> tuple[LoopFinder, int, int]:
    """The graph of a region, and its start and end without padding."""
    start, end = routine.without_padding(region.start, region.end)
    code = _closed(routine, start, end) if region.header is None else routine
    return LoopFinder(code, start, end, region.header), start, end


def _with_whole_loops(routine: Routine, by_bytes: list[Region], notes: Notes) -> Routine:
    """Widen each region of byte markers to the loop that it starts in and ends after.

    A compiler may put an arm of the loop above the start marker, or below the end marker.
    """
    finder = LoopFinder(routine, routine.address, routine.end)
    regions, markers = [], {}
    for region in routine.regions:
        nodes = _loop_around(finder, region)
        if not any(node.end <= region.start or node.start >= region.end for node in nodes):
            regions.append(region)
        elif region._replace(name="") in by_bytes:
            start, end = min(node.start for node in nodes), max(node.end for node in nodes)
            regions.append(Region(region.name, start, end, header=nodes[-1].start))
            size = next(len(m) for m in _STARTS if _follows(m, routine, region.start))
            markers[region.start - size] = region.start
        else:
            regions.append(region)
            notes.add("A marked loop has blocks outside its markers, which are left out.")
    return replace(routine, regions=regions, markers=markers)


def _loop_around(finder: LoopFinder, region: Region) -> list[Node]:
    """The nodes of the innermost loop that a region starts in, if the region ends after it.

    The header is the last. A loop of one block, which has no arms, gives none.
    """
    start, _ = finder.routine.without_padding(region.start, region.end)
    for loop in reversed(finder.graph_loops):
        nodes = [finder.nodes[index] for index in loop.body]
        if any(node.start <= start < node.end for node in nodes):
            ends_inside = any(node.start <= region.end < node.end for node in nodes)
            return nodes if finder.branches_inside(loop) and not ends_inside else []
    return []


def _follows(marker: bytes, routine: Routine, address: int) -> bool:
    return routine.code.endswith(marker, 0, address - routine.address)


def _closed(routine: Routine, start: int, end: int) -> Routine:
    """Make the jumps of a region that go back to before it go to its start.

    A start marker is mostly written in a loop's body, so the label of the loop is above it.
    """
    jumps = [
        (instruction, target)
        for instruction in routine.decoder(start, end)
        if (target := jump_target(instruction)) is not None and target < start
    ]
    tops = {target for instruction, target in jumps if instruction.next_ip == end}
    for marker in (*_STARTS, *(_UD2 + marker for marker in _STARTS)):
        if _follows(marker, routine, start):
            tops.add(start - len(marker))
    jumps = [(instruction, target) for instruction, target in jumps if target in tops]
    if not jumps:
        return routine
    code, labels = bytearray(routine.code), dict(routine.labels)
    for instruction, target in jumps:
        size = 4 if instruction.is_jcc_near or instruction.is_jmp_near else 1
        field_end = instruction.next_ip - routine.address
        displacement = (start - instruction.next_ip).to_bytes(size, "little", signed=True)
        code[field_end - size : field_end] = displacement
        if target in labels:
            labels.setdefault(start, labels[target])
    return replace(routine, code=bytes(code), labels=labels)


def _byte_regions(routine: Routine, notes: Notes) -> list[Region]:
    markers = list(_MARKER.finditer(routine.code))
    if not markers:
        return []
    instructions = {i.ip - routine.address for i in routine.decoder(routine.address, routine.end)}
    markers = [marker for marker in markers if marker.start() in instructions]
    regions, start = [], None
    for marker in markers:
        if marker[0] in _STARTS:
            start = routine.address + marker.end()
        elif start is not None:
            regions.append(Region("", start, routine.address + marker.start()))
            start = None
    if len(markers) > 2 * len(regions):
        notes.add("An IACA marker has no partner in its function, and marks nothing.")
    return regions


def _narrowed(region: Region, by_bytes: list[Region]) -> Region:
    """A region that comments mark, without any byte markers just inside them."""
    inside = [inner for inner in by_bytes if region.start <= inner.start <= inner.end <= region.end]
    return inside[0]._replace(name=region.name) if len(inside) == 1 else region
