"""Advice that changes only how a loop is built."""

from collections.abc import Iterator

from iced_x86 import Register

from llearn.blocks.anatomy.steps import is_vector_register
from llearn.workflows.studies.advice.evidence import Advice, Evidence, Forecast
from llearn.workflows.studies.advice.trials import Trial

_LEAST_FRAME_SHARE, _FEW_VECTORS = 0.25, 8
_SAVED_BY_OPTIMISED_CODE = frozenset(range(Register.R13, Register.R15 + 1))
# Two different loops are compared, and each prediction has its own error.
_LEAST_SPEEDUP = 1.3


def is_unoptimised(evidence: Evidence) -> bool:
    """Whether a loop's function keeps its variables in its frame, though registers are free."""
    code = evidence.loop.code
    if not code.has_frame_pointer:
        return False
    steps = code.steps(range(len(code.nodes)))
    in_frame = sum(step.instruction.memory_base == Register.RBP for step in steps)
    used = {register for step in steps for register in step.writes}
    vectors = sum(map(is_vector_register, used))
    has_free_registers = used.isdisjoint(_SAVED_BY_OPTIMISED_CODE) and vectors <= _FEW_VECTORS
    return has_free_registers and in_frame >= _LEAST_FRAME_SHARE * len(steps)


def unoptimised(evidence: Evidence) -> Advice:
    return Advice(
        "level",
        "The program was built without optimisation",
        "Its hot loop keeps every variable on the stack, as at `-O0`.",
        "Build it with `-O2 -g`, and measure again. In CMake that is `RelWithDebInfo`.",
        evidence.loop.share,
        is_for_the_whole_build=True,
    )


def better_flags(evidence: Evidence) -> Iterator[Advice]:
    """Flags with which the compiler makes a clearly faster loop."""
    if (recipe := evidence.recipe) is None:
        return
    model = evidence.predictor.model
    if forecast := _clear_gain(evidence, Trial.NO_ERRNO):
        flags = [flag for flag in Trial.NO_ERRNO.flags(recipe, model) if flag != recipe.level]
        yield Advice(
            "errno",
            "A square root has to set `errno`",
            "So each one is checked, and the loop stays scalar.",
            f"If nothing reads `errno` after it, build with `{' '.join(flags)}`.",
            evidence.path_share * forecast.saving,
            forecast,
            evidence.remarks_named("CantVectorizeLibcall"),
            certainty=0.6,
        )
    if forecast := _clear_gain(evidence, Trial.LEVEL_3):
        verb = "vectorises" if evidence.outcomes[Trial.LEVEL_3].is_vector else "improves"
        yield Advice(
            "level",
            f"{recipe.compiler} {verb} the loop at `-O3`",
            f"It does not at `{recipe.level}`.",
            "Build this file with `-O3`.",
            evidence.path_share * forecast.saving,
            forecast,
            evidence.remarks_named("Vectorized"),
            # Below -O2, what looks like the source's fault is often the compiler's choice.
            certainty=0.5 if recipe.level == "-O2" else 1.5,
        )
    if forecast := _clear_gain(evidence, Trial.HOST):
        yield Advice(
            "cpu",
            f"The loop does not use all that {model.llvm_cpu} has",
            "It is built for an older CPU.",
            f"Build this file with `-march={model.llvm_cpu}`, if it need not run on older ones. "
            "Fused multiply-adds may change rounding.",
            evidence.path_share * forecast.saving,
            forecast,
            certainty=0.4,
        )


def _clear_gain(evidence: Evidence, trial: Trial) -> Forecast | None:
    """The flag must also beat a build without it, which may differ from the program's."""
    forecast = evidence.after_trial(trial)
    is_gcc = evidence.recipe and evidence.recipe.module.own
    plain = evidence.outcomes.get(Trial.PLAIN if is_gcc else Trial.REMARKS)
    if not (forecast and plain):
        return None
    gain = min(forecast.before, plain.cycles) / forecast.after
    return forecast if gain >= _LEAST_SPEEDUP else None
