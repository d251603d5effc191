"""Lay out a hot loop for the page: its source, its calls and its assembly, each with heat."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from llearn.blocks.anatomy.steps import Step
from llearn.blocks.loops.graph import jump_target
from llearn.blocks.predict.explanation import Explanation
from llearn.workflows.studies.advice.bottleneck import bottleneck_in_words
from llearn.workflows.studies.advice.caches import streaming_note
from llearn.workflows.studies.advice.diagnosis import Diagnosis
from llearn.workflows.studies.advice.evidence import Evidence
from llearn.workflows.studies.advice.remarks import OVERLAP_CHECK
from llearn.workflows.studies.heat.loops import HotLoop, inlined_shares
from llearn.workflows.studies.hot_spots import Describer, LoopShare
from llearn.workflows.studies.sources import SourceLine, listing

_MOST_LINES, _MOST_INSTRUCTIONS, _CONTEXT = 60, 150, 2
_MOST_INLINED_LISTINGS, _MOST_ROWS, _MOST_REMARKS = 3, 12, 8
_LEAST_PART = 0.02
"""What takes less of a loop's time than this is not listed on its own."""


class Listing(NamedTuple):
    """Lines of one function. Their shares are of the loop's time."""

    function: str
    file: str
    lines: list[SourceLine]


class AssemblyLine(NamedTuple):
    """An instruction, with its share of the loop's time."""

    offset: int
    text: str
    share: float
    line: int | None
    is_on_path: bool
    is_critical: bool
    follows_a_gap: bool


class Part(NamedTuple):
    """A call in a loop, inlined or not, with its share of the loop's time."""

    name: str
    where: str
    share: float
    depth: int
    is_inlined: bool


@dataclass(frozen=True)
class LoopSection:
    """All that the page shows of one loop."""

    summary: LoopShare
    inline_stack: list[tuple[str, str]]
    """Each function that the loop is inlined through, outermost first, with the place in it."""
    listings: list[Listing]
    parts: list[Part]
    assembly: list[AssemblyLine]
    explanation: Explanation | None
    bottleneck: str
    """The explanation's bottleneck in words."""
    remarks: list[tuple[str, str, str]]
    """The place, the pass and the message of each."""
    notes: list[str]


def loop_section(diagnosis: Diagnosis, summary: LoopShare, describer: Describer) -> LoopSection:
    """Lay out one loop."""
    evidence = diagnosis.evidence
    loop, remarks = evidence.loop, evidence.remarks
    heat_of_line = _heat_of_lines(loop)
    remarks = sorted(remarks, key=lambda r: -heat_of_line.get((Path(r.file or "").name, r.line), 0))
    remarks = [
        remark
        for remark in remarks
        if remark.pass_name in ("loop-vectorize", "regalloc")
        or heat_of_line.get((Path(remark.file or "").name, remark.line), 0) >= _LEAST_PART
    ][:_MOST_REMARKS]
    messages = describer.toolchain.demangle([r.message for r in remarks], short=True)
    stack = loop.source.stack if loop.source else ()
    return LoopSection(
        summary,
        [(place.function, describer.place(place)) for place in stack],
        list(_listings(loop, describer)),
        _parts(loop, describer),
        _assembly(evidence, _depth_shown(loop, describer)),
        evidence.explanation,
        bottleneck_in_words(evidence, evidence.explanation) if evidence.explanation else "",
        [
            (f"{describer.sources.shown(r.file or '')}:{r.line}", r.pass_name, messages[r.message])
            for r in remarks
        ],
        list(_notes(evidence)),
    )


def _time_of(loop: HotLoop) -> float:
    """The share of the version that is shown."""
    return sum(loop.heat_with_calls(step.address) for step in loop.steps) or 1


def _heat_of_lines(loop: HotLoop) -> dict[tuple[str, int | None], float]:
    """Each line's share, with that of what is inlined there, by its file's base name."""
    shares: dict[tuple[str, int | None], float] = defaultdict(float)
    total = _time_of(loop)
    for step in loop.steps:
        for place in loop.function.places.get(step.address, ()):
            shares[Path(place.file).name, place.line] += loop.heat_with_calls(step.address) / total
    return shares


def _line_shares(loop: HotLoop, depth: int) -> dict[int, float]:
    shares: dict[int, float] = defaultdict(float)
    total = _time_of(loop)
    for step in loop.steps:
        stack = loop.function.places.get(step.address, ())[depth:]
        if loop.source and stack and stack[0][:2] == loop.source.place[:2]:
            shares[stack[0].line] += loop.heat_with_calls(step.address) / total
    return shares


def _depth_shown(loop: HotLoop, describer: Describer) -> int:
    """A loop in a library's header, as in std::accumulate, is shown by the line that calls it."""
    stack = loop.source.stack if loop.source else ()
    own = [depth for depth, place in enumerate(stack) if describer.sources.find(place.file)]
    return own[-1] if own else max(len(stack) - 1, 0)


def _listings(loop: HotLoop, describer: Describer) -> Iterator[Listing]:
    """The loop's own lines, and then those of the hottest functions that are inlined into it."""
    if loop.source is None:
        return
    stack, own_lines = loop.source
    total = _time_of(loop)
    inlined: dict[tuple[str, str], dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for step in loop.steps:
        for place in loop.function.places.get(step.address, ())[len(stack) :]:
            if place.line:
                inlined[place[:2]][place.line] += loop.heat_with_calls(step.address) / total
    shares = _line_shares(loop, len(stack) - 1)
    shown = [(stack[-1][:2], shares, range(min(own_lines) - 1, max(own_lines) + 2))]
    if (call := stack[_depth_shown(loop, describer)]) != stack[-1]:
        shown = [(call[:2], {call.line: 1}, range(call.line - _CONTEXT, call.line + _CONTEXT + 1))]
    hottest = sorted(inlined.items(), key=lambda item: -sum(item[1].values()))
    hottest = [item for item in hottest if describer.sources.find(item[0][1])]
    for key, lines in hottest[:_MOST_INLINED_LISTINGS]:
        if sum(lines.values()) >= 5 * _LEAST_PART:
            shown.append((key, lines, range(min(lines) - 1, max(lines) + 2)))
    for (function, path), lines, numbers in shown:
        if file := describer.sources.find(path):
            kept = _around_the_hottest(list(numbers), lines, _MOST_LINES)
            yield Listing(function, file.path, listing(file, kept, lines))


def _around_the_hottest(keys: list[int], shares: dict[int, float], most: int) -> list[int]:
    """All the keys or, if they are too many, the hottest with their neighbours, in order."""
    if len(keys) <= most:
        return keys
    kept: set[int] = set()
    for index in sorted(range(len(keys)), key=lambda index: -shares.get(keys[index], 0)):
        if len(kept) >= most or not shares.get(keys[index]):
            break
        kept.update(keys[max(0, index - _CONTEXT) : index + _CONTEXT + 1])
    return sorted(kept)


def _parts(loop: HotLoop, describer: Describer) -> list[Part]:
    total = _time_of(loop)
    parts = [
        Part(stack[-1].function, describer.place(stack[-1]), share / total, len(stack) - 1, True)
        for stack, share in inlined_shares(loop)
        if share >= _LEAST_PART * total
    ]
    calls: dict[tuple[str, str], float] = defaultdict(float)
    for step in loop.steps:
        if call := loop.calls.get(step.address):
            where = describer.where(loop.function.places.get(step.address, ()), loop.function)
            for callee, share in call.callees.items():
                calls[step.callee or callee.symbol, where] += share / total
    hottest = sorted(calls.items(), key=lambda item: -item[1])[:_MOST_ROWS]
    names = describer.toolchain.demangle([name for (name, _), _ in hottest], short=True)
    return parts[:_MOST_ROWS] + [
        Part(names[name], where, share, 0, False)
        for (name, where), share in hottest
        if share >= _LEAST_PART
    ]


def _assembly(evidence: Evidence, depth: int) -> list[AssemblyLine]:
    loop = evidence.loop
    total = _time_of(loop)
    shares = {step.address: loop.heat_with_calls(step.address) / total for step in loop.steps}
    on_path = {step.address for step in evidence.steps}
    critical = {step.address for step in evidence.chain}
    blocks = ([step.address for step in loop.code.steps([node])] for node in loop.loop.own_nodes)
    # Blocks that were never seen to run are left out.
    running = [b for b in blocks if any(shares[at] or at in on_path for at in b)]
    addresses = [address for block in running for address in block]
    kept = set(_around_the_hottest(addresses, shares, _MOST_INSTRUCTIONS))
    steps = [step for step in loop.steps if step.address in kept]
    return [
        AssemblyLine(
            step.address - loop.function.start,
            _text_of(step, loop),
            shares[step.address],
            next((p.line for p in loop.function.places.get(step.address, ())[depth:]), None),
            not on_path or step.address in on_path,
            step.address in critical,
            before is not None and before.address + len(before.code) != step.address,
        )
        for before, step in itertools.pairwise([None, *steps])
        if step
    ]


def _text_of(step: Step, loop: HotLoop) -> str:
    """A jump within the function names its target's offset, as the margin does."""
    target, function = jump_target(step.instruction), loop.function
    if target is None or not function.start <= target < function.start + function.size:
        return step.text
    return f"{step.text.partition(' ')[0]} +{target - function.start}"


def _notes(evidence: Evidence) -> Iterator[str]:
    loop = evidence.loop
    if not evidence.is_measured and evidence.remarks_named(OVERLAP_CHECK):
        yield "This is the loop's scalar version, since only that is sure to be able to run."
    elif loop.versions:
        rest = sum(version.share for version in loop.versions) / loop.share
        yield f"Other versions of this loop, such as for its last elements, take {rest:.0%} of it."
    if loop.is_dispatch:
        yield "Indirect jumps close this loop, as in an interpreter, so it has no path to predict."
    elif loop.path and loop.path.paths > 1 and loop.own_share:
        part = evidence.path_share / loop.own_share
        yield f"The hottest of its paths is predicted. That holds {part:.0%} of its time."
    if evidence.trip_count:
        yield f"It runs about {float(f'{evidence.trip_count:.2g}'):,.0f} iterations at a time."
    if not loop.loop.is_innermost:
        yield "It has inner loops, whose time is not counted here."
    if evidence.explanation and any(step.is_call for step in evidence.steps):
        yield "The prediction leaves out the functions that it calls."
    if streaming := streaming_note(evidence):
        yield streaming
    yield from evidence.explanation.notes if evidence.explanation else ()
