"""Try a remedy on a hot loop's module, and predict the loop that the compiler then makes."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from llearn.blocks import Model, Predictor
from llearn.blocks.anatomy.function import HotPath
from llearn.blocks.anatomy.steps import Step, cycles_of
from llearn.blocks.model.catalog import host_cpu
from llearn.blocks.predict.explanation import MAX_INSTRUCTIONS
from llearn.core import Toolchain
from llearn.workflows.studies.advice.rebuilds import Rebuilder, Rebuilt
from llearn.workflows.studies.advice.twins import Recipe
from llearn.workflows.studies.heat.functions import HotFunction, all_sites, look_up_places, stem_of
from llearn.workflows.studies.heat.loops import HotLoop, loop_source

_MOST_VERSIONS = 24
_LEAST_SHARE = 0.025


class Trial(Enum):
    """A way to compile a module."""

    REMARKS = auto()
    """By clang, as it is."""
    PLAIN = auto()
    """By GCC, as it is."""
    NO_ALIASING = auto()
    HOST = auto()
    LEVEL_3 = auto()
    FAST_MATH = auto()
    NO_ERRNO = auto()

    def flags(self, recipe: Recipe, model: Model) -> tuple[str, ...]:
        """Its level and its further flags. GCC hardly vectorises below -O3."""
        vectorising = "-O3" if recipe.module.own else recipe.level
        cpu = "native" if model.llvm_cpu == host_cpu() else model.llvm_cpu
        return {
            Trial.HOST: (recipe.level, f"-march={cpu}"),
            Trial.LEVEL_3: ("-O3",),
            Trial.FAST_MATH: (vectorising, "-ffast-math"),
            Trial.NO_ERRNO: (vectorising, "-fno-math-errno"),
        }.get(self, (recipe.level,))

    def build(self, recipe: Recipe, model: Model, rebuilder: Rebuilder) -> Rebuilt | None:
        if self == Trial.REMARKS:
            return rebuilder.with_remarks(recipe.module)
        if self == Trial.NO_ALIASING:
            return rebuilder.without_aliasing(recipe.module)
        if self == Trial.PLAIN:
            return rebuilder.at_level(recipe.module, recipe.level)
        return rebuilder.with_flags(recipe.module, self.flags(recipe, model))


@dataclass(frozen=True)
class Outcome:
    """The loop that a trial gave."""

    cycles: float
    """For the work that one iteration of the program's loop does."""
    work: float
    """How many of the program's iterations each of its own stands for."""
    is_vector: bool


def is_worth_trials(loop: HotLoop) -> bool:
    """Whether other flags could make a loop much faster. A call in it would stop most remedies."""
    if loop.share < _LEAST_SHARE or loop.path is None or not loop.loop.is_innermost:
        return False
    steps = loop.path.steps
    return len(steps) <= MAX_INSTRUCTIONS and not any(step.is_call for step in steps)


def trials_for(loop: HotLoop, recipe: Recipe) -> Iterator[Trial]:
    """The trials that could tell something about a loop. Each costs a compile."""
    yield Trial.REMARKS
    if loop.path is None or not is_worth_trials(loop) or recipe.level == "-O0":
        return
    steps = loop.path.steps
    if recipe.module.own:
        yield Trial.PLAIN
    # The call is what sets errno, for a negative argument.
    if any(step.callee in ("sqrt", "sqrtf") for step in loop.steps):
        yield Trial.NO_ERRNO
    yield Trial.HOST
    if any(step.stores for step in steps):
        yield Trial.NO_ALIASING
    if any(step.is_vector for step in steps):
        return
    if recipe.level not in ("-O3", "-Ofast") and (recipe.module.own or recipe.level != "-O2"):
        yield Trial.LEVEL_3
    if any(step.mnemonic.endswith(("ss", "sd")) and not step.is_move for step in steps):
        yield Trial.FAST_MATH


def outcome_of(
    loop: HotLoop, rebuilt: Rebuilt, predictor: Predictor, toolchain: Toolchain
) -> Outcome | None:
    """Find a loop in another build. Of its versions there, the one that does most work counts."""
    if loop.path is None:
        return None
    outcomes = []
    for path in _counterparts(loop, rebuilt, toolchain):
        if any(step.is_call for step in path.steps):
            continue  # Such as to `memset`, whose time is not predicted.
        ratio = loop.path.dataflow.work_ratio(path.dataflow)
        if ratio and (cycles := cycles_of(path.steps, predictor)):
            is_vector = any(step.is_vector for step in path.steps)
            outcomes.append(Outcome(cycles / ratio, ratio, is_vector))
    # Of versions that do as much, the slower is the one that can be promised.
    return max(outcomes, key=lambda outcome: (outcome.work, outcome.cycles), default=None)


def _counterparts(loop: HotLoop, rebuilt: Rebuilt, toolchain: Toolchain) -> list[HotPath]:
    """In each loop with the same lines, the path that is most like the hot one."""
    if loop.source is None or loop.path is None:
        return []
    hot_lines = {_line_of(loop.function, step.address) for step in loop.path.steps}
    hosts = _hosts(loop, rebuilt)
    look_up_places(all_sites(hosts), toolchain)
    paths: list[HotPath | None] = []
    for function in hosts:
        if (code := function.code) is None:
            continue
        for other in filter(lambda other: other.is_innermost, code.loops):
            source = loop_source(code, other, function.places)
            if source and source.has_the_lines_of(loop.source):
                likeness = {
                    step.address: _likeness(step, _line_of(function, step.address) in hot_lines)
                    for step in code.steps(other.nodes)
                }
                paths.append(code.hot_path(other, likeness.__getitem__, alone=True))
    return list(filter(None, paths))[:_MOST_VERSIONS]


def _likeness(step: Step, is_on_a_hot_line: bool) -> float:
    if step.is_call:
        return -100  # The hot path has none.
    return 1 if is_on_a_hot_line else -1


def _hosts(loop: HotLoop, rebuilt: Rebuilt) -> list[HotFunction]:
    """The functions that may hold a loop, which this build may not have inlined as far."""
    stem = stem_of(loop.function.symbol)
    names = (
        {place.function.partition("<")[0] for place in loop.source.stack} if loop.source else set()
    )
    return [
        function
        for function in rebuilt.functions
        if stem_of(function.symbol) in (stem, *names)
        or any(f"{len(name)}{name}" in function.symbol for name in names)
    ]


def _line_of(function: HotFunction, address: int) -> tuple[str, int] | None:
    stack = function.places.get(address)
    return (Path(stack[-1].file).name, stack[-1].line) if stack else None
