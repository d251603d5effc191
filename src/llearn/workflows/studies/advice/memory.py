"""Advice on loads and stores that the source does not ask for: from aliasing, and from spills."""

from collections.abc import Iterator

from iced_x86 import Register

from llearn.blocks.anatomy.dataflow import Access
from llearn.blocks.anatomy.edits import in_registers
from llearn.blocks.anatomy.steps import is_vector_register
from llearn.workflows.studies.advice.evidence import (
    LEAST_SPEEDUP,
    Advice,
    Evidence,
    Forecast,
    if_faster,
)
from llearn.workflows.studies.advice.remarks import OVERLAP_CHECK, RELOADS
from llearn.workflows.studies.advice.trials import Trial

_RESTRICT = "If they never overlap, declare the pointers `restrict` (`__restrict` in C++)"
_WITH_RESTRICT = "with `restrict` pointers, as clang compiles it"
# Of sixteen, the stack pointer takes one, and a loop's surroundings often keep a few.
_NEARLY_ALL_REGISTERS = 12
_FEWEST_SPILLS = 3
_LONGEST_REMAINDER = 64


def aliasing(evidence: Evidence) -> Iterator[Advice]:
    """Work that the compiler keeps in the loop, or keeps scalar, as pointers may overlap."""
    if not evidence.is_predictable or any(step.is_call for step in evidence.steps):
        return
    advice = _failed_check(evidence) or _repeated_accesses(evidence) or _not_vectorised(evidence)
    if advice:
        yield advice


def unknown_check(evidence: Evidence) -> Advice:
    """For a loop that was not measured, and has a vector version behind a check for overlap."""
    return Advice(
        "measure",
        "Find out whether the vector loop runs",
        "It runs only if its arrays do not overlap, which a compiler's profile does not record.",
        "Study the program with `--run`.",
        evidence.loop.share,
        remarks=evidence.remarks_named("Vectorized"),
        certainty=0.2,
    )


def _failed_check(evidence: Evidence) -> Advice | None:
    checks = evidence.remarks_named(OVERLAP_CHECK)
    if not (evidence.is_measured and checks and evidence.has_idle_vector_version):
        return None
    if evidence.is_brief or (evidence.trip_count or _LONGEST_REMAINDER) < _LONGEST_REMAINDER:
        return None  # The scalar loop may only be doing what the vector one leaves over.
    return Advice(
        "aliasing",
        "The vector loop does not run, as the arrays may overlap (aliasing)",
        "The program has a vector version of this loop behind a check for overlap, but the "
        "time is spent in the scalar one.",
        "If the arrays do overlap, write to a separate one, or make their distance a constant. If "
        "only their ranges do, and no element is shared, declare the pointers `restrict`.",
        evidence.path_share,
        remarks=checks,
        certainty=0.5,
    )


def _repeated_accesses(evidence: Evidence) -> Advice | None:
    """Loads and stores of one place in every iteration, where a register would do."""
    fixed = [access for access in evidence.accesses if _is_fixed_variable(access, evidence)]
    if not fixed or not any(step.stores for step in evidence.steps):
        return None
    steps = [access.step for access in fixed]
    edited = in_registers(evidence.steps, {step.address for step in steps})
    direct = evidence.after_edit("with those values in registers", edited)
    restricted = if_faster(evidence.after_trial(Trial.NO_ALIASING, _WITH_RESTRICT))
    options = [(direct, 1.0), (restricted, 0.65)]
    forecasts = [(forecast, certainty) for forecast, certainty in options if forecast]
    forecast: Forecast | None = None
    if forecasts:
        forecast, certainty = max(forecasts, key=lambda each: each[0].saving * each[1])
        saving = evidence.path_share * forecast.saving
    else:
        # The predictor takes a store to reach the next load at once, which a branch can prevent.
        saving, certainty = _time_in_round_trips(fixed, evidence), 0.5
        if saving < 0.5 * evidence.path_share:
            return None
    count = len({access.address for access in fixed})
    what = "the same place" if count == 1 else f"the same {count} places"
    verb = "goes to" if any(step.stores for step in steps) else "loads from"
    return Advice(
        "aliasing",
        "Possible aliasing keeps values in memory",
        f"Every iteration {verb} {what} in memory, as in `{steps[0].text}`, because the "
        "compiler cannot tell that the loop's other pointers point elsewhere.",
        f"Keep those values in local variables for the length of the loop. {_RESTRICT}."
        + _about_gcc(evidence),
        saving,
        forecast,
        evidence.remarks_at(steps, *RELOADS),
        certainty,
        evidence.stack_of(steps[0]),
    )


def _is_fixed_variable(access: Access, evidence: Evidence) -> bool:
    """Whether an access has one address throughout, and is neither a spill nor of a constant."""
    step = access.step
    if access.stride != 0 or access.is_on_stack or step.instruction.has_lock_prefix:
        return False
    is_reported = bool(evidence.remarks_at([step], *RELOADS))
    if step.instruction.is_ip_rel_memory_operand and not step.stores:
        return is_reported and not any(map(is_vector_register, step.writes | step.reads))
    # If LLVM has no complaint, the variable may be volatile or atomic. GCC's line may be another.
    is_special = any(remark.name.startswith("NonSimple") for remark in evidence.remarks)
    return is_reported or (bool(evidence.remarks_named(*RELOADS)) and not is_special)


def _time_in_round_trips(fixed: list[Access], evidence: Evidence) -> float:
    """The share of the run that waits for values which the last iteration stored."""
    stored = {access.address for access in fixed if access.step.stores}
    loads = [access.step for access in fixed if access.step.loads and access.address in stored]
    return evidence.time_waiting_for(loads)


def _not_vectorised(evidence: Evidence) -> Advice | None:
    """A loop that clang makes faster with `restrict`, and makes no faster without."""
    forecast = if_faster(evidence.after_trial(Trial.NO_ALIASING, _WITH_RESTRICT))
    plain, checks = evidence.outcomes.get(Trial.REMARKS), evidence.remarks_named(OVERLAP_CHECK)
    if not (forecast and plain):
        return None
    needs_a_check = checks and not evidence.is_vector
    if plain.cycles < LEAST_SPEEDUP * forecast.after and not needs_a_check:
        return None
    is_scalar = evidence.outcomes[Trial.NO_ALIASING].is_vector and not evidence.is_vector
    return Advice(
        "aliasing",
        f"Possible aliasing keeps the loop {'scalar' if is_scalar else 'from being optimised'}",
        "For all that the compiler can tell, a store changes what a later load reads.",
        f"{_RESTRICT}.{_about_gcc(evidence)}",
        evidence.path_share * forecast.saving,
        forecast,
        checks + evidence.remarks_named("CantIdentifyArrayBounds", "CantReorderMemOps", *RELOADS),
        certainty=0.55,
    )


def _about_gcc(evidence: Evidence) -> str:
    restricted = evidence.outcomes.get(Trial.NO_ALIASING)
    if restricted and restricted.is_vector and Trial.LEVEL_3 in evidence.outcomes:
        return " GCC also needs `-O3` to vectorise it."
    return ""


def spills(evidence: Evidence) -> Iterator[Advice]:
    """Values that go through the stack because the loop has run out of registers."""
    slots = [access for access in evidence.accesses if access.is_on_stack]
    if len(slots) < _FEWEST_SPILLS or any(step.is_call for step in evidence.steps):
        return
    used = {register for step in evidence.loop.steps for register in step.reads | step.writes}
    vectors = sum(map(is_vector_register, used))
    general = sum(Register.RAX <= register <= Register.R15 for register in used)
    if max(vectors, general) < _NEARLY_ALL_REGISTERS:
        return
    edited = in_registers(evidence.steps, {access.step.address for access in slots})
    if forecast := evidence.after_edit("with no spills", edited):
        yield Advice(
            "spills",
            "The loop runs out of registers, and spills",
            f"{len(slots)} of its {len(evidence.steps)} instructions load or store one of "
            f"{len({access.address for access in slots})} values on the stack.",
            "Keep fewer values live at once: split the loop into several that each need some of "
            "them, or unroll it less.",
            evidence.path_share * forecast.saving,
            forecast,
            evidence.remarks_named("LoopSpillReloadCopies"),
        )
