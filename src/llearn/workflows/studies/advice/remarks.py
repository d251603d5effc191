"""Choose the remarks of LLVM's that are about one loop of a program.

The program may come from another compiler, so the two are joined by their source lines.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from llearn.core.llvm.remarks import Remark, read_remarks
from llearn.policy.observe.spills import spills_of
from llearn.workflows.studies.heat.functions import stem_of
from llearn.workflows.studies.heat.loops import HotLoop

OVERLAP_CHECK = "OverlapCheck"
"""The name of llearn's own remark for a run-time check that the vectoriser added."""
RELOADS = ("LoadWithLoopInvariantAddressInvalidated", "LoadClobbered")
_TELLING = (
    rb"Pass: +loop-vectorize|^Missed\nPass: +inline|LoopInvariantAddressInvalidated"
    rb"|ClobberedBy: +store|LoopSpillReloadCopies[\s\S]*(Spills|Reloads):|vector\.memcheck"
)
_SAYS_LITTLE = ("MissedDetails", "InterleavingNotBeneficial", "CantVectorizeInstruction")


def read_loop_remarks(file: Path, loops: Iterable[HotLoop]) -> list[Remark]:
    """The remarks in a file that may be about any of some loops."""
    numbers = {str(line) for loop in loops for _, line in _lines_of(loop)}
    on_a_line = rf"Line: +(?:{'|'.join(sorted(numbers))}),".encode()
    remarks = read_remarks(file, on_a_line, _TELLING)
    return [_reworded(remark) for remark in remarks if remark.name not in _SAYS_LITTLE]


def remarks_about(loop: HotLoop, candidates: list[Remark]) -> list[Remark]:
    """A loop's remarks, each once and in the order of their lines."""
    lines = _lines_of(loop)
    remarks = [r for r in candidates if r.file and (Path(r.file).name, r.line) in lines]
    # Where the same lines were inlined into several functions, each has remarks of its own.
    stem = stem_of(loop.function.symbol)
    passes = {remark.pass_name for remark in remarks if stem_of(remark.function) == stem}
    distinct = {
        (remark.file, remark.line, remark.name, remark.values.get("Callee")): remark
        for remark in remarks
        if stem_of(remark.function) == stem or remark.pass_name not in passes
        if _is_about(loop, remark)
    }
    return sorted(distinct.values(), key=lambda remark: (remark.file, remark.line))


def _lines_of(loop: HotLoop) -> set[tuple[str, int]]:
    """The lines of a loop's own instructions, and of the calls that were inlined into it."""
    if loop.source is None:
        return set()
    depth = len(loop.source.stack) - 1
    stacks = (loop.function.places.get(step.address, ()) for step in loop.steps)
    places = [loop.source.place, *(place for stack in stacks for place in stack[depth:])]
    return {(Path(place.file).name, place.line) for place in places if place.line}


def _is_about(loop: HotLoop, remark: Remark) -> bool:
    """An outer loop shares lines with its inner ones, but is never vectorised itself."""
    if remark.pass_name == "loop-vectorize":
        return loop.loop.is_innermost
    if remark.pass_name == "regalloc":
        return loop.source is not None and remark.line == loop.source.place.line
    return True


def _reworded(remark: Remark) -> Remark:
    if remark.pass_name == "asm-printer":
        message = "the vector loop runs only if a check finds that the arrays do not overlap"
        return replace(remark, pass_name="loop-vectorize", name=OVERLAP_CHECK, message=message)
    if remark.pass_name == "regalloc":
        spills = spills_of(remark)
        return replace(remark, message=f"{spills.stores} spills and {spills.reloads} reloads")
    return replace(remark, message=re.sub(r"\s+", " ", remark.message).strip())
