"""All the steps that a rework may take. plugin/cpp/speed/ carries them out.

A step is `VERB NUMBER at SITE`, or else names a pass for the whole function. Each keeps the results
of any program, floating-point ones too, and is left out where the plugin cannot be sure of that. A
policy with a step that is not listed here is refused.
"""

import re

AT_LOOPS = frozendict(
    unroll=(1, 2, 4, 8, 16),  # With a remainder loop. 1 forbids unrolling.
    repeat=tuple(range(2, 129)),  # With every test of the exit kept. It may unroll fully.
    peel=(1, 2, 4),
    reciprocals=(1,),  # Multiply, in place of dividing integers by a divisor that stays the same.
    vectorise=(1, 2, 4, 8, 16, 32),  # The width. 1 forbids vectorising.
    interleave=(1, 2, 4, 8),
    align=(32, 64),
)
AT_BRANCHES = frozendict(
    predicate=(1, 2),  # 1 as far as the two sides meet, and 2 as far as can be. A select stays one.
    branch=(0, 1),  # A select becomes a branch, whose condition mostly has that value.
)
FOR_A_FUNCTION = (
    *("omit slp-vectorizer", "omit loop-vectorize", "omit loop-unroll", "omit loop-mssa"),
    "run function-simplification<O3>",
)
_AT_A_SITE = re.compile(r"(\w+) (\d{1,3}) at (\d{1,9})", re.ASCII)


def is_known_step(step: str) -> bool:
    """Whether a rework may take a step."""
    if found := _AT_A_SITE.fullmatch(step):
        return int(found[2]) in (AT_LOOPS | AT_BRANCHES).get(found[1], ())
    return step in FOR_A_FUNCTION


def with_step(steps: tuple[str, ...], step: str) -> tuple[str, ...]:
    """Some steps and one more, without any that does the same at the same site."""
    return (*(other for other in steps if subject_of_step(other) != subject_of_step(step)), step)


def subject_of_step(step: str) -> str:
    """A step without its number."""
    return _AT_A_SITE.sub(r"\1 at \3", step)
