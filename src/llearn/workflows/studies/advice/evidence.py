"""What is known about a hot loop, and the form of advice about it."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from llearn.blocks import Predictor, explain
from llearn.blocks.anatomy.dataflow import Access
from llearn.blocks.anatomy.edits import cycles_after_edit
from llearn.blocks.anatomy.steps import Step, block_of, cycles_of
from llearn.blocks.anatomy.trip_count import trip_count
from llearn.blocks.predict.explanation import Explanation
from llearn.core import UserError
from llearn.core.llvm.remarks import Remark
from llearn.core.llvm.symbolizer import InlineStack
from llearn.workflows.studies.advice.trials import Outcome, Trial
from llearn.workflows.studies.advice.twins import Recipe
from llearn.workflows.studies.heat.loops import HotLoop

LEAST_SPEEDUP = 1.12
"""A smaller gain is within the predictor's error, and is not advised."""
_BRIEF_INSTRUCTIONS = 200
"""A core has about as many in flight, so a shorter run overlaps with the code around it."""
_FEWEST_WIDE_TRIPS = 4


class Forecast(NamedTuple):
    """The predicted cycles for the work of one iteration, now and after a change."""

    condition: str
    before: float
    after: float

    @property
    def speedup(self) -> float:
        return self.before / self.after

    @property
    def saving(self) -> float:
        """The share of the cycles that the change saves."""
        return 1 - self.after / self.before


@dataclass(frozen=True)
class Advice:
    """One thing to try. In its sentences, `backticks` enclose code."""

    kind: str
    title: str
    reason: str
    change: str
    saving: float
    """The share of the whole run that it is expected to save or, with no forecast, concerns."""
    forecast: Forecast | None = None
    remarks: tuple[Remark, ...] = ()
    """What LLVM says in support."""
    certainty: float = 1
    """Its weight. That is below 1 for a gain that rests on more than the loop's instructions."""
    stack: InlineStack = ()
    """The line to look at, if that is not the loop's first."""
    is_for_the_whole_build: bool = False
    """Whether it is the same for every loop, and so need be given only once."""

    @property
    def worth(self) -> float:
        """What advice is ranked by."""
        return self.saving * self.certainty


@dataclass
class Evidence:
    """A hot loop, with what LLVM and the predictor say about it."""

    loop: HotLoop
    predictor: Predictor
    samples: int | None
    """Those of the whole run, if there was one."""
    recipe: Recipe | None = None
    remarks: list[Remark] = field(default_factory=list)
    outcomes: dict[Trial, Outcome] = field(default_factory=dict)

    @property
    def is_measured(self) -> bool:
        return self.samples is not None

    @property
    def steps(self) -> list[Step]:
        """Those of the hot path."""
        return self.loop.path.steps if self.loop.path else []

    @property
    def accesses(self) -> list[Access]:
        return self.loop.path.dataflow.accesses if self.loop.path else []

    @functools.cached_property
    def path_share(self) -> float:
        """The hot path's share of the whole run, without its calls and any inner loop."""
        own = {step.address for step in self.loop.steps}
        return sum(self.loop.function.heat_at(s.address) for s in self.steps if s.address in own)

    @functools.cached_property
    def explanation(self) -> Explanation | None:
        if self.loop.path is None:
            return None
        listing = "\n".join(step.text for step in self.steps)
        try:
            return explain(
                block_of(self.steps), self.predictor, listing, self.loop.path.line_offset
            )
        except UserError:  # It is too long, or has an instruction that this CPU lacks.
            return None

    @property
    def chain(self) -> list[Step]:
        """The steps that each iteration waits for, if those are the bottleneck."""
        if self.explanation is None or self.explanation.bottleneck != "dependencies":
            return []
        rows = zip(self.steps, self.explanation.instructions, strict=True)
        return [step for step, instruction in rows if instruction.critical]

    @property
    def is_predictable(self) -> bool:
        """Whether the hot path's cycles say much about the loop's time."""
        is_typical = self.path_share >= 0.5 * self.loop.own_share > 0
        return is_typical and self.loop.is_flat and self.explanation is not None

    @property
    def is_vector(self) -> bool:
        return any(step.is_vector for step in self.steps)

    @functools.cached_property
    def has_idle_vector_version(self) -> bool:
        """Whether the program has a vector version of this scalar loop, which does not run."""
        loop, code = self.loop, self.loop.code
        if self.is_vector or loop.source is None:
            return False
        return any(
            any(step.is_vector for step in code.steps(other.nodes)) and loop.is_version_of(other)
            for other in code.loops
            if other.is_innermost
        )

    @functools.cached_property
    def trip_count(self) -> float | None:
        """How many iterations the loop usually runs at a time, if the samples show that."""
        loop = self.loop
        if loop.path is None or not loop.is_flat:
            return None
        return trip_count(loop.path.dataflow, loop.code.exits(loop.loop), loop.function.registers)

    @functools.cached_property
    def is_brief(self) -> bool:
        """Whether the loop soon ends. Without its count, the sign is hot code around it."""
        loop, code = self.loop, self.loop.code
        if self.trip_count:
            return self.trip_count * len(self.steps) < _BRIEF_INSTRUCTIONS
        heat = loop.function.heat.items()
        around = sum(share for address, share in heat if code.loop_at(address) is loop.loop.outer)
        return around > 0.25 * loop.own_share

    def time_waiting_for(self, loads: Iterable[Step]) -> float:
        """The share of the run that is on some steps or the next ones, where a wait shows."""
        numbers = [self.steps.index(load) + offset for load in loads for offset in (0, 1)]
        addresses = {self.steps[number % len(self.steps)].address for number in numbers}
        return sum(map(self.loop.function.heat_at, addresses))

    def after_edit(self, condition: str, steps: Iterable[Step]) -> Forecast | None:
        """Predict an edited hot path, and say so if that is clearly faster."""
        if not self.is_predictable:
            return None
        cycles = cycles_after_edit(self.steps, steps, self.predictor)
        return if_faster(Forecast(condition, *cycles)) if cycles else None

    def after_trial(self, trial: Trial, condition: str = "") -> Forecast | None:
        """What a trial gave, unless it gains by a vector loop which this run would not reach."""
        outcome = self.outcomes.get(trial)
        if not (outcome and self.recipe and self.explanation and self.is_predictable):
            return None
        if outcome.is_vector and (self.is_brief or self.has_idle_vector_version):
            return None
        wide_trips = (self.trip_count or math.inf) / outcome.work
        if outcome.work > 1 and wide_trips < _FEWEST_WIDE_TRIPS:
            return None
        flags = " ".join(trial.flags(self.recipe, self.predictor.model))
        condition = condition or f"if built by {self.recipe.compiler} with `{flags}`"
        return Forecast(condition, cycles_of(self.steps, self.predictor) or 0, outcome.cycles)

    def remarks_named(self, *names: str) -> tuple[Remark, ...]:
        return tuple(remark for remark in self.remarks if remark.name in names)

    def remarks_at(self, steps: Iterable[Step], *names: str) -> tuple[Remark, ...]:
        """The remarks with some names that are on the lines of some steps."""
        places = (stack[-1] for stack in map(self.stack_of, steps) if stack)
        lines = {(Path(place.file).name, place.line) for place in places}
        remarks = self.remarks_named(*names)
        return tuple(r for r in remarks if (Path(r.file or "").name, r.line) in lines)

    def stack_of(self, step: Step) -> InlineStack:
        """Where a step came from, if it has a line."""
        stack = self.loop.function.places.get(step.address, ())
        return stack if stack and stack[-1].line else ()


def if_faster(forecast: Forecast | None) -> Forecast | None:
    """A forecast that is worth acting on, or None."""
    return forecast if forecast and forecast.speedup >= LEAST_SPEEDUP else None


def without_bottleneck(explanation: Explanation, condition: str) -> Forecast:
    """The cycles if the largest bound fell to the next. No iteration takes under a cycle."""
    *_, second, first = sorted(explanation.bounds.values())
    after = explanation.cycles * max(second, 1) / max(first, 1)
    return Forecast(condition, explanation.cycles, after)
