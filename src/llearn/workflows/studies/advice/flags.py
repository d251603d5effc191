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
    if forecast := _clear_gain(evidence, Trial.NO_ERRNO):
        yield Advice(
            "errno",
            "A square root has to set `errno`",
            "So each one is checked, and the loop stays scalar.",
            "If nothing reads `errno` after it, build with `-fno-math-errno`.",
            evidence.path_share * forecast.saving,
            forecast,
            evidence.remarks_named("CantVectorizeLibcall"),
            certainty=0.6,
        )
    if forecast := _clear_gain(evidence, Trial.LEVEL_3):
        is_vector = evidence.outcomes[Trial.LEVEL_3].is_vector
        yield Advice(
            "level",
            f"GCC {'vectorises' if is_vector else 'improves'} the loop at `-O3`",
            "At `-O2` it hardly vectorises or unrolls.",
            "Build this file with `-O3`.",
            evidence.path_share * forecast.saving,
            forecast,
            evidence.remarks_named("Vectorized"),
            certainty=0.5,
        )
    if forecast := _clear_gain(evidence, Trial.HOST):
        cpu = evidence.predictor.model.llvm_cpu
        yield Advice(
            "cpu",
            f"The loop does not use all that {cpu} has",
            "It is built for an older CPU.",
            f"Build this file with `-march={cpu}`, if it need not run on older ones. Fused "
            "multiply-adds may change rounding.",
            evidence.path_share * forecast.saving,
            forecast,
            certainty=0.4,
        )


def _clear_gain(evidence: Evidence, trial: Trial) -> Forecast | None:
    forecast = evidence.after_trial(trial)
    return forecast if forecast and forecast.speedup >= _LEAST_SPEEDUP else None
