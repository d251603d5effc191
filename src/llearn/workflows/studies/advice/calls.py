"""Advice on the calls that a hot loop makes."""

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
        r"strcoll": "If the order of bytes will do, use `strcmp` or `memcmp`.",
        r"s?rand(om)?|[dlm]rand48": "It takes a lock. Use a small generator that can be inlined.",
        r"strlen": "If the string does not change, measure it once before the loop.",
        r"(__)?mem(cpy|move|set)(_chk)?": "Copy or clear less, or make the size a constant.",
        r"(pow|exp|exp2|log|log2|log10|sin|cos|sincos|tan|atan2|tanh|hypot|fmod)[fl]?": (
            "Compute it once for arguments that repeat, or use a table or a recurrence."
        ),
        r"(floor|ceil|trunc|l?l?rint|nearbyint)f?": (
            "With `-march=x86-64-v2 -fno-math-errno`, that is one instruction."
        ),
        r"(__)?(f?printf|f?put[cs]|putchar|f?getc|getchar|f?read|f?write|fflush)(_chk)?": (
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


def not_inlined(evidence: Evidence) -> Iterator[Advice]:
    """Calls of functions so short that calling them is much of their cost."""
    by_callee: dict[HotFunction, list[_Site]] = defaultdict(list)
    for site in _sites(evidence):
        if not site.callee.is_library:
            by_callee[site.callee].append(site)
    for callee, sites in by_callee.items():
        way = callee.code.way_to_return(callee.heat_at) if callee.code else None
        if way is None or len(way) > _MOST_INLINED_STEPS:
            continue
        site = max(sites, key=lambda site: site.call.share)
        share = sum(site.call.callees[callee] for site in sites)
        on_the_way = sum(callee.heat_at(step.address) for step in way)
        if on_the_way < _MOST_OF_A_CALL * max(share, callee.share):
            continue  # That is only a way out of the function, and the time goes elsewhere.
        if forecast := _forecast(evidence, site.step, way):
            if not if_faster(forecast):
                continue
            saving = (evidence.path_share + share) * forecast.saving
        else:
            overhead = sum(map(is_call_overhead, way)) + _LEAST_OVERHEAD_STEPS - 1
            saving = share * overhead / (len(way) + _LEAST_OVERHEAD_STEPS - 1)
        remarks = tuple(
            remark
            for remark in evidence.remarks
            if stem_of(remark.values.get("Callee", "")) == stem_of(callee.symbol)
        )[:1]
        yield Advice(
            "call",
            f"The call to `{callee.symbol}` is not inlined",
            f"It takes {share:.0%} of the time from here, in {len(way)} instructions a call, and "
            "the compiler cannot optimise or vectorise across it.",
            _how_to_inline(site.step, callee, evidence.loop.function, remarks),
            saving,
            forecast,
            remarks,
            stack=evidence.stack_of(site.step),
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


def library_calls(evidence: Evidence) -> Iterator[Advice]:
    """Calls that spend their time in the system's libraries, or in the kernel."""
    by_name: dict[str, list[_Site]] = defaultdict(list)
    for site in _sites(evidence):
        if site.callee.is_library:
            by_name[site.step.callee or site.callee.symbol].append(site)
    for name, sites in by_name.items():
        share = sum(site.call.share for site in sites)
        hottest = max(sites, key=lambda site: site.call.share)
        remedies = (text for known, text in _LIBRARY_REMEDIES.items() if re.fullmatch(known, name))
        remedy = next(remedies, None)
        if share >= (_LEAST_LIBRARY_SHARE if remedy else _LEAST_SHARE_WITHOUT_REMEDY):
            yield Advice(
                "library",
                f"The loop spends its time in `{name}`",
                f"Those calls take {share:.0%} of the time, in {hottest.callee.program}.",
                remedy or "Call it less often, or with less to do.",
                share,
                certainty=0.5,
                stack=evidence.stack_of(hottest.step),
            )
