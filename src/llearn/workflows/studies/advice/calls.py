"""Advice on the calls that a hot loop makes."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from iced_x86 import FlowControl

from llearn.blocks.anatomy.edits import cycles_after_edit, inlined, is_call_overhead, with_callee
from llearn.blocks.anatomy.steps import Step
from llearn.core.llvm.remarks import Remark
from llearn.workflows.studies.advice.evidence import Advice, Evidence, Forecast, if_faster
from llearn.workflows.studies.heat.functions import HotFunction, stem_of
from llearn.workflows.studies.heat.loops import Call

_MOST_INLINED_STEPS = 60
# The call and the return, and about as much again for arguments and for values saved around it.
_LEAST_OVERHEAD_STEPS = 4
_MOST_OF_A_CALL = 0.7
_LEAST_LIBRARY_SHARE, _LEAST_SHARE_WITHOUT_REMEDY = 0.03, 0.1
_LIBRARY_REMEDIES = frozendict(
    {
        r"(m|c|re|aligned_)alloc|free|_Z(n[wa]|d[la]Pv).*": (
            "Allocate before the loop and reuse the memory, or take it from a pool."
        ),
        r"qsort(_r)?": "Use a sort that inlines its comparison, such as `std::sort`.",
        r"sqrtf?": "With `-O2 -fno-math-errno`, that is one instruction.",
        r"strcoll": "If the order of bytes will do, use `strcmp` or `memcmp`.",
        r"s?rand(om)?|[dlm]rand48": "It takes a lock. Use a small generator that can be inlined.",
        r"strlen": "If the string does not change, measure it once before the loop.",
        r"mem(cpy|move|set)": "Copy or clear less, or make the size a constant.",
        r"(pow|exp|exp2|log|log2|log10|sin|cos|sincos|tan|atan2|tanh|hypot|fmod)[fl]?": (
            "Compute it once for arguments that repeat, or use a table or a recurrence."
        ),
        r"(floor|ceil|trunc|l?l?rint|nearbyint)f?": (
            "With `-march=x86-64-v2 -fno-math-errno`, that is one instruction."
        ),
        r"f?printf|f?put[cs]|putchar|f?getc|getchar|f?read|f?write|fflush": (
            "Read and write in larger pieces."
        ),
        r"pthread_(mutex|rwlock|spin)_\w+": "Take the lock once for many iterations.",
    }
)


class _Site(NamedTuple):
    step: Step
    call: Call

    @property
    def callee(self) -> HotFunction:
        """The function that most of the call's time goes to."""
        return max(self.call.callees, key=self.call.callees.__getitem__)


def _sites(evidence: Evidence) -> list[_Site]:
    loop = evidence.loop
    calls = (step for step in loop.steps if step.is_call and step.address in loop.calls)
    return [_Site(step, loop.calls[step.address]) for step in calls]


def advise_on_calls(evidence: Evidence) -> Iterator[Advice]:
    """Short functions that should be inlined, and libraries that take much time."""
    by_callee: dict[tuple[HotFunction, str], list[_Site]] = defaultdict(list)
    for site in _sites(evidence):
        by_callee[site.callee, site.step.callee].append(site)
    for sites in by_callee.values():
        sites.sort(key=lambda site: -site.call.share)
        if advice := _not_inlined(sites, evidence) or _in_a_library(sites, evidence):
            yield advice


def _not_inlined(sites: list[_Site], evidence: Evidence) -> Advice | None:
    """Calls of a function so short that calling it is much of its cost."""
    step, callee = sites[0].step, sites[0].callee
    way = callee.code.way_to_return(callee.heat_at) if callee.code else None
    if way is None or len(way) > _MOST_INLINED_STEPS:
        return None
    share = sum(site.call.callees[callee] for site in sites)
    if sum(callee.heat_at(each.address) for each in way) < _MOST_OF_A_CALL * max(
        share, callee.share
    ):
        return None  # That is only a way out of the function, and the time goes elsewhere.
    if forecast := _forecast(evidence, step, way):
        if not if_faster(forecast):
            return None
        saving = (evidence.path_share + share) * forecast.saving
    else:
        overhead = sum(map(is_call_overhead, way)) + _LEAST_OVERHEAD_STEPS - 1
        saving = share * overhead / (len(way) + _LEAST_OVERHEAD_STEPS - 1)
    name = (step.callee if callee.is_library else "") or callee.symbol
    about_it = (r for r in evidence.remarks if stem_of(r.values.get("Callee", "")) == stem_of(name))
    remarks = tuple(itertools.islice(about_it, 1))
    return Advice(
        "call",
        f"The call to `{name}` is not inlined",
        f"It takes {share:.0%} of the time from here, in {len(way)} instructions a call, and the "
        "compiler cannot optimise or vectorise across it.",
        _library_remedy(name) or f"It is in {callee.program}. Write out the little that it does."
        if callee.is_library
        else _how_to_inline(step, callee, evidence.loop.function, remarks),
        saving,
        forecast,
        remarks,
        stack=evidence.stack_of(step),
    )


def _forecast(evidence: Evidence, call: Step, callee: list[Step]) -> Forecast | None:
    step = next((step for step in evidence.steps if step.address == call.address), None)
    if step is None or not evidence.is_predictable:
        return None
    now, then = with_callee(evidence.steps, step, callee), inlined(evidence.steps, step, callee)
    cycles = cycles_after_edit(now, then, evidence.predictor)
    return Forecast("with the function inlined", *cycles) if cycles else None


def _how_to_inline(
    call: Step, callee: HotFunction, caller: HotFunction, remarks: tuple[Remark, ...]
) -> str:
    reason = remarks[0].name if remarks else ""
    if call.instruction.flow_control == FlowControl.INDIRECT_CALL and not call.callee:
        return (
            "The call is through a pointer or a virtual function. Call it by name, or pass it as a "
            "template argument. Clang and GCC also inline the usual target if they have a profile."
        )
    if callee.program != caller.program:
        return f"It is in {callee.program}. Define it in a header, or link statically with `-flto`."
    if reason == "NeverInline":
        return "Remove what forbids that, such as its `noinline` attribute."
    if reason == "NoDefinition" or (callee.module and callee.module != caller.module):
        return (
            "It is in another file. Define it `static inline` in a header, or build with `-flto`."
        )
    if reason == "TooCostly":
        return "Mark it `always_inline`, or move its rare cases into a function of their own."
    return "Make it `static inline`, with no `noinline` attribute, or mark it `always_inline`."


def _in_a_library(sites: list[_Site], evidence: Evidence) -> Advice | None:
    """Calls that spend their time in the system's libraries, or in the kernel."""
    step, callee = sites[0].step, sites[0].callee
    name, share = step.callee or callee.symbol, sum(site.call.share for site in sites)
    remedy = _library_remedy(name)
    if not callee.is_library or share < (
        _LEAST_LIBRARY_SHARE if remedy else _LEAST_SHARE_WITHOUT_REMEDY
    ):
        return None
    return Advice(
        "library",
        f"The loop spends its time in `{name}`",
        f"Those calls take {share:.0%} of the time, in {callee.program}.",
        remedy or "Call it less often, or with less to do.",
        share,
        certainty=0.5,
        stack=evidence.stack_of(step),
    )


def _library_remedy(symbol: str) -> str | None:
    """A static program calls a variant such as `__strlen_avx2` by that name."""
    name = re.sub(r"^__|_(chk|avx|sse|ssse|evex|fma|erms).*", "", symbol)
    known = (text for pattern, text in _LIBRARY_REMEDIES.items() if re.fullmatch(pattern, name))
    return next(known, None)
