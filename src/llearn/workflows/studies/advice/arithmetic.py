"""Advice on slow arithmetic: divisions, and chains in which each step waits for the last."""

import re
from collections.abc import Iterator

from llearn.blocks.anatomy.dataflow import Uneven
from llearn.blocks.anatomy.edits import is_division, with_multiplications
from llearn.blocks.anatomy.steps import Step, is_vector_register
from llearn.workflows.studies.advice.evidence import (
    Advice,
    Evidence,
    Forecast,
    if_faster,
    without_bottleneck,
)
from llearn.workflows.studies.advice.trials import Trial

_FLOAT_OPERATIONS = frozendict(
    sum=re.compile(r"(add|sub|fn?m(add|sub)231)[sp][sd]"),
    product=re.compile(r"mul[sp][sd]"),
    minimum=re.compile(r"min[sp][sd]"),
    maximum=re.compile(r"max[sp][sd]"),
)
_LEAST_CHAIN_SPEEDUP = 1.4


def division(evidence: Evidence) -> Iterator[Advice]:
    """Divisions that hold the loop up."""
    divisions = list(filter(is_division, evidence.steps))
    if not (divisions and evidence.loop.path):
        return
    edited = with_multiplications(evidence.steps)
    if not (forecast := evidence.after_edit("multiplying in place of dividing", edited)):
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
    explanation = evidence.explanation
    if not (explanation and evidence.is_predictable and explanation.bottleneck == "dependencies"):
        return
    rows = zip(evidence.steps, explanation.instructions, strict=True)
    links = [step for step, instruction in rows if instruction.critical]
    forecast = without_bottleneck(explanation, "with the chain broken")
    if not links or forecast.speedup < _LEAST_CHAIN_SPEEDUP or any(map(is_division, links)):
        return
    if any(step.is_call for step in evidence.steps):
        return  # What the call does is not predicted, and may well hide the chain.
    work = [step for step in links if not step.is_move]
    saving = evidence.path_share * forecast.saving
    stack = evidence.stack_of((work or links)[-1])
    if operation := _reduction_of(work, links, evidence):
        yield _reduction(operation, work, forecast, evidence)
    elif _follows_pointers(links, evidence):
        yield Advice(
            "pointer chase",
            "Each load waits for the one before",
            "Its address comes from what the last iteration loaded, so the loads cannot overlap.",
            "Keep the items in an array, or walk several lists in the same loop.",
            saving,
            forecast,
            certainty=0.5,
            stack=stack,
        )
    else:
        names = ", ".join(f"`{name}`" for name in dict.fromkeys(s.mnemonic for s in work or links))
        yield Advice(
            "recurrence",
            "A serial chain runs from each iteration to the next",
            f"Each waits {explanation.bounds['dependencies']:g} cycles for the last one's {names}.",
            "Take more data in each step of the chain, or run several independent chains in one "
            "loop and combine them after it.",
            saving,
            forecast,
            certainty=0.7,
            stack=stack,
        )


def _reduction(operation: str, work: list[Step], forecast: Forecast, evidence: Evidence) -> Advice:
    reason = f"Each `{work[-1].mnemonic}` waits for the one before."
    change = f"Keep four or more accumulators for the {operation}, and combine them after the loop."
    if any(map(is_vector_register, work[-1].writes)):
        reason += " The compiler may not reorder floating-point arithmetic."
        if vector := if_faster(evidence.after_trial(Trial.FAST_MATH)):
            change += (
                " Or allow it to, with `#pragma omp simd reduction(...)` and `-fopenmp-simd`, or "
                f"with `-ffast-math`: {vector.condition}, it is predicted to be "
                f"{vector.speedup:.1f} times as fast."
            )
        change += " Rounding may change."
    return Advice(
        "reduction",
        f"The {operation} is a serial reduction",
        reason,
        change,
        evidence.path_share * forecast.saving,
        forecast._replace(condition="with several accumulators"),
        evidence.remarks_named("CantReorderFPOps"),
        stack=evidence.stack_of(work[-1]),
    )


def _reduction_of(work: list[Step], links: list[Step], evidence: Evidence) -> str | None:
    """The name of the operation, if the chain only gathers values and nothing else needs it."""
    operations = {**_FLOAT_OPERATIONS, "product": re.compile(r"imul|pmul\w+|mul[sp][sd]")}
    names = (
        name
        for name, pattern in operations.items()
        if work and all(pattern.fullmatch(step.mnemonic) for step in work)
    )
    name = next(names, None)
    if name is None or evidence.remarks_at(work, "CantReorderFPOps"):
        return name
    # A running total that is stored or used in every iteration is a scan, and cannot be split.
    fixed_stores = [a.step for a in evidence.accesses if a.step.stores and a.stride == 0]
    partial_results: set[int] = set()
    for step in evidence.steps * 2:
        if step in links:
            partial_results |= step.writes
        elif step.reads & partial_results and step not in fixed_stores:
            return None
        else:
            partial_results -= step.writes
    return name


def _follows_pointers(links: list[Step], evidence: Evidence) -> bool:
    written = {register for step in links for register in step.writes}
    return any(
        access.step in links and access.step.loads and access.stride == Uneven.IRREGULAR
        for access in evidence.accesses
        if access.step.is_move and access.step.reads & written
    )
