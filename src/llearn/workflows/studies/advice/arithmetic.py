"""Advice on slow arithmetic: divisions, and chains in which each step waits for the last."""

import re
from collections.abc import Iterator
from dataclasses import replace

from llearn.blocks.anatomy.dataflow import Uneven
from llearn.blocks.anatomy.edits import is_division, with_multiplications
from llearn.blocks.anatomy.steps import Step
from llearn.workflows.studies.advice.evidence import (
    Advice,
    Evidence,
    if_faster,
    without_bottleneck,
)
from llearn.workflows.studies.advice.trials import Trial

_ASSOCIATIVE = frozendict(
    sum=re.compile(r"add|padd[bwdq]|(add|sub|fn?m(add|sub)231)[sp][sd]"),
    product=re.compile(r"imul|pmul\w+|mul[sp][sd]"),
    minimum=re.compile(r"min[sp][sd]"),
    maximum=re.compile(r"max[sp][sd]"),
)
_BIT_WORK = ("sh", "sa", "xor", "imul", "ro")
_LEAST_CHAIN_SPEEDUP = 1.4


def division(evidence: Evidence) -> Iterator[Advice]:
    """Divisions that hold the loop up."""
    divisions = list(filter(is_division, evidence.steps))
    if not (divisions and evidence.loop.path):
        return
    edited = with_multiplications(evidence.steps)
    if not (forecast := evidence.after_edit("with multiplications instead", edited)):
        return
    first, dataflow = divisions[0], evidence.loop.path.dataflow
    is_fixed = all(map(dataflow.last_operand_is_constant, divisions))
    which = f"`{first.text}`" if len(divisions) == 1 else f"{len(divisions)} divisions"
    reason = f"Each iteration waits for {which}"
    reason += ", though the divisor never changes." if is_fixed else "."
    yield Advice(
        "division",
        "A division in the loop holds it up",
        reason,
        _remedy_for(first, is_fixed),
        evidence.path_share * forecast.saving,
        forecast,
        stack=evidence.stack_of(first),
    )


def _remedy_for(division: Step, is_fixed: bool) -> str:
    if division.mnemonic not in ("div", "idiv"):
        if is_fixed:
            return (
                "Compute `1 / divisor` before the loop, and multiply by that. It can change the "
                "last bit of a result, which is why the compiler does not."
            )
        return "Divide less often: put terms over one denominator, or share one reciprocal."
    if is_fixed:
        return (
            "Make the divisor a constant or a power of two, or compute its reciprocal once and "
            "multiply. For an index that wraps round, compare and subtract in place of `%`."
        )
    return "Keep a running quotient and remainder, or look up reciprocals of the usual divisors."


def chain(evidence: Evidence) -> Iterator[Advice]:
    """A chain of dependent instructions that leaves the core idle."""
    links = evidence.chain
    # The chains of a loop that soon ends overlap with each other, and with the code around it.
    if not (links and evidence.explanation and evidence.is_predictable) or evidence.is_brief:
        return
    forecast = without_bottleneck(evidence.explanation, "with the chain broken")
    if forecast.speedup < _LEAST_CHAIN_SPEEDUP or any(map(is_division, links)):
        return
    if any(step.is_call for step in evidence.steps):
        return  # What the call does is not predicted, and may well hide the chain.
    work = [step for step in links if not step.is_move] or links
    names = ", ".join(f"`{name}`" for name in dict.fromkeys(step.mnemonic for step in work))
    wait = evidence.explanation.bounds["dependencies"]
    recurrence = Advice(
        "recurrence",
        "A serial chain runs from each iteration to the next",
        f"Each iteration waits {wait:g} cycles for the last one's {names}.",
        "Make the chain shorter, or run several independent ones in the same loop.",
        evidence.path_share * forecast.saving,
        forecast,
        certainty=0.7,
        stack=evidence.stack_of(work[-1]),
    )
    if _goes_through_a_load(evidence):
        is_lookup = any(step.mnemonic.startswith(_BIT_WORK) for step in links)
        yield replace(
            recurrence,
            kind="pointer chase",
            title="Each load waits for the one before",
            reason="Its address comes from the last iteration's load, so the two cannot overlap.",
            change="Take more input with each lookup, or work through several inputs in one loop."
            if is_lookup
            else "Keep the items in an array, or walk several chains in the same loop.",
            certainty=0.5,
        )
    elif evidence.remarks_at(work, "CantReorderFPOps") or _only_gathers(evidence):
        yield _as_reduction(recurrence, work, evidence)
    else:
        yield recurrence


def _as_reduction(advice: Advice, work: list[Step], evidence: Evidence) -> Advice:
    """Advice for a chain of which only the final value is needed."""
    mnemonics = {step.mnemonic for step in work}
    names = (name for name, known in _ASSOCIATIVE.items() if all(map(known.fullmatch, mnemonics)))
    if (operation := next(names, None)) is None:
        return replace(
            advice,
            kind="reduction",
            title="The loop is one serial reduction",
            change="If it is linear, as `h * B + x` is, keep four accumulators that each step by "
            "the fourth power of `B`, and combine them after the loop. Otherwise take more data "
            "in each step, or reduce several inputs in one loop.",
        )
    reason = advice.reason
    change = f"Keep four or more accumulators for the {operation}, and combine them after the loop."
    if any(mnemonic.endswith(("ss", "sd", "ps", "pd")) for mnemonic in mnemonics):
        reason += " The compiler may not reorder floating-point arithmetic."
        if vector := if_faster(evidence.after_trial(Trial.FAST_MATH)):
            change += (
                " Or allow it to, with `#pragma omp simd reduction(...)` and `-fopenmp-simd`: "
                f"{vector.condition}, it is predicted to be {vector.speedup:.1f} times as fast."
            )
        change += " Rounding may change."
    return replace(
        advice,
        kind="reduction",
        title=f"The {operation} is a serial reduction",
        reason=reason,
        change=change,
        remarks=evidence.remarks_named("CantReorderFPOps"),
        certainty=1,
    )


def _only_gathers(evidence: Evidence) -> bool:
    """Whether the chain takes in values from memory, and only its final value is needed."""
    links = evidence.chain
    if not any(access.step.loads and access.stride != 0 for access in evidence.accesses):
        return False
    fixed_stores = [a.step for a in evidence.accesses if a.step.stores and a.stride == 0]
    partial_results: set[int] = set()
    for step in evidence.steps * 2:
        if step in links:
            if (step.stores and step not in fixed_stores) or _is_no_fold(step, partial_results):
                return False
            partial_results |= step.writes
        elif step.reads & partial_results and step not in fixed_stores:
            return False
        else:
            partial_results -= step.writes
    return True


def _is_no_fold(step: Step, partial_results: set[int]) -> bool:
    """Whether a step multiplies the chain's value by itself, or subtracts it."""
    count = step.instruction.op_count
    if count < 2 or step.register(count - 1) not in partial_results:
        return False
    is_square = "mul" in step.mnemonic and step.register(count - 2) in partial_results
    return is_square or step.mnemonic.startswith("sub")


def _goes_through_a_load(evidence: Evidence) -> bool:
    links = evidence.chain
    written = {register for step in links for register in step.writes}
    return any(
        access.step in links and access.step.loads and access.stride == Uneven.IRREGULAR
        for access in evidence.accesses
        if access.step.is_move and access.step.reads & written
    )
