"""The answer to why a program is slow, as plain data: its hot functions, its loops and advice."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from llearn.core import Toolchain
from llearn.core.llvm.symbolizer import InlineStack, Place
from llearn.core.sampling.recording import Recording
from llearn.workflows.studies.advice.diagnosis import Diagnosis
from llearn.workflows.studies.advice.evidence import Advice, Forecast
from llearn.workflows.studies.findings import SHOWN, CostedFunction
from llearn.workflows.studies.heat.functions import Heat, HotFunction, Site, look_up_places
from llearn.workflows.studies.sources import Sources

_LEAST_LISTED_SHARE = 0.002
_MOST_FIRST_ADVICE = 5
_LEAST_FIRST_SAVING = 0.01
_Z_95 = 1.96


@dataclass(frozen=True)
class Run:
    """The run that was sampled."""

    command: str
    method: str
    event: str
    samples: int
    margin: float
    """The half-width of a 95% interval for a share of one half, which has the widest."""
    threads: int
    processes: int
    seconds: float | None
    unsampled_kernel_share: float | None
    """The kernel's share of the CPU time, if it is known but is not among the samples."""

    @classmethod
    def of(cls, recording: Recording) -> Run:
        user, kernel = recording.user_seconds, recording.kernel_seconds
        return cls(
            recording.command,
            recording.method,
            recording.event,
            recording.samples,
            _Z_95 * 0.5 / math.sqrt(recording.samples),
            recording.threads,
            recording.processes,
            recording.seconds,
            kernel / (user + kernel) if user and kernel and not recording.has_kernel else None,
        )


@dataclass(frozen=True)
class FunctionShare:
    """A function and its share of the time."""

    function: str
    name: str
    module: str | None
    where: str
    """Its file and line or, without those, its module or its library."""
    share: float
    bytes: int
    calls: int | None = None
    called_from: str = ""
    """For a library's function, the place in the program that most of its time is owed to."""


@dataclass(frozen=True)
class Suggestion:
    """One piece of advice. In its sentences, `backticks` enclose code."""

    kind: str
    title: str
    function: str
    where: str
    reason: str
    change: str
    loop: int | None
    """The number of its loop, from 1, unless it is about the whole program."""
    forecast: Forecast | None
    saving: float | None
    """By the forecast, the share of the whole run that it saves."""
    remarks: list[str]


@dataclass(frozen=True)
class LoopShare:
    """A loop, its share of the time with that of its calls, and what to try for it."""

    function: str
    name: str
    where: str
    share: float
    cycles: float | None
    """The predicted cycles of an iteration along its hottest path."""
    bottleneck: str | None
    trip_count: float | None
    """How many iterations it usually runs at a time, if the samples show that."""
    forecasts: list[Forecast]
    advice: list[Suggestion]


@dataclass(frozen=True)
class HotSpots:
    """Where the time goes. All is empty if nothing says what runs."""

    functions: list[FunctionShare] = field(default_factory=list)
    loops: list[LoopShare] = field(default_factory=list)
    advice: list[Suggestion] = field(default_factory=list)
    """The few things most worth doing, the best first. Each is the best for its loop."""


@dataclass(frozen=True)
class Describer:
    """Puts names and places as a reader wants them."""

    sources: Sources
    toolchain: Toolchain

    def hot_spots(
        self,
        functions: list[FunctionShare],
        diagnoses: list[Diagnosis],
        general: Iterable[tuple[Advice, Site]] = (),
    ) -> HotSpots:
        """Describe the loops, and choose among their advice and that about the whole program."""
        loops = [self._loop(diagnosis, number) for number, diagnosis in enumerate(diagnoses, 1)]
        best = [
            (diagnosis.advice[0], loop.advice[0])
            for diagnosis, loop in zip(diagnoses, loops, strict=True)
            if diagnosis.advice and diagnosis.advice[0].saving >= _LEAST_FIRST_SAVING
        ]
        for advice, site in general:
            look_up_places([site], self.toolchain)
            stack = site.function.places.get(site.address, ())
            best.append((advice, self._suggestion(advice, site.function, stack, None)))
        distinct: dict[object, Suggestion] = {}
        for advice, suggestion in sorted(best, key=lambda pair: -pair[0].worth):
            key = suggestion.title if advice.is_for_the_whole_build else suggestion.where
            distinct.setdefault(key, suggestion)
        return HotSpots(functions, loops, list(distinct.values())[:_MOST_FIRST_ADVICE])

    def measured_functions(self, heat: Heat) -> list[FunctionShare]:
        listed = listed_functions(heat)
        callers = {f: max(f.callers, key=f.callers.__getitem__) for f in listed if f.callers}
        look_up_places(callers.values(), self.toolchain)
        names = self.toolchain.demangle([function.symbol for function in listed], short=True)
        return [
            FunctionShare(
                function.symbol,
                names[function.symbol],
                function.module.name if function.module else None,
                self.where(function.places.get(function.start, ())[:1], function),
                function.share,
                function.size,
                called_from=self._caller(callers[function]) if function in callers else "",
            )
            for function in listed
        ]

    def estimated_functions(self, costliest: list[CostedFunction]) -> list[FunctionShare]:
        names = self.toolchain.demangle([function.name for function in costliest], short=True)
        return [
            FunctionShare(
                function.name,
                names[function.name],
                function.module,
                f"{function.file}:{function.line}" if function.file else function.module,
                function.share or 0,
                function.size,
                function.calls,
            )
            for function in costliest
        ]

    def where(self, stack: InlineStack, function: HotFunction) -> str:
        """The innermost place that is in the project, and so can be changed."""
        own = [place for place in stack if self.sources.find(place.file)]
        if place := next(reversed(own or stack), None):
            return self.place(place)
        return function.module.name if function.module else function.program

    def place(self, place: Place) -> str:
        file = self.sources.shown(place.file)
        return f"{file}:{place.line}" if place.line else file

    def _name(self, function: HotFunction) -> str:
        return self.toolchain.demangle([function.symbol], short=True)[function.symbol]

    def _caller(self, site: Site) -> str:
        stack = site.function.places.get(site.address, ())
        return f"{self._name(site.function)}, {self.where(stack, site.function)}"

    def _loop(self, diagnosis: Diagnosis, number: int) -> LoopShare:
        loop, explanation = diagnosis.evidence.loop, diagnosis.evidence.explanation
        stack = loop.source.stack if loop.source else ()
        return LoopShare(
            loop.function.symbol,
            self._name(loop.function),
            self.where(stack, loop.function),
            loop.share,
            explanation.cycles if explanation else None,
            explanation.bottleneck if explanation else None,
            diagnosis.evidence.trip_count,
            diagnosis.forecasts,
            [self._suggestion(each, loop.function, stack, number) for each in diagnosis.advice],
        )

    def _suggestion(
        self, advice: Advice, function: HotFunction, stack: InlineStack, loop: int | None
    ) -> Suggestion:
        remarks = list(dict.fromkeys(remark.message for remark in advice.remarks))
        lines = [function.symbol, advice.title, advice.reason, *remarks]
        texts = self.toolchain.demangle(lines, short=True)
        return Suggestion(
            advice.kind,
            texts[advice.title],
            texts[function.symbol],
            self.where(advice.stack or stack, function),
            texts[advice.reason],
            advice.change,
            loop,
            advice.forecast,
            advice.saving if advice.forecast else None,
            [texts[message] for message in remarks],
        )


def listed_functions(heat: Heat) -> list[HotFunction]:
    """The functions that are hot enough to be listed."""
    return [f for f in heat.functions[:SHOWN] if f.share >= _LEAST_LISTED_SHARE]
