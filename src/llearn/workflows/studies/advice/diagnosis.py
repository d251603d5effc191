"""Gather the evidence about a program's hot loops, and apply the rules to it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from llearn.blocks import Predictor
from llearn.core import Jobs, Module
from llearn.core.project.languages import CXX, C
from llearn.workflows.studies.advice import arithmetic, caches, calls, flags, memory
from llearn.workflows.studies.advice.evidence import Advice, Evidence, Forecast, without_bottleneck
from llearn.workflows.studies.advice.rebuilds import Rebuilder
from llearn.workflows.studies.advice.remarks import OVERLAP_CHECK, read_loop_remarks, remarks_about
from llearn.workflows.studies.advice.trials import Trial, is_worth_trials, outcome_of, trials_for
from llearn.workflows.studies.advice.twins import Recipe, find_recipe, plain_recipe
from llearn.workflows.studies.heat.functions import Heat, HotFunction, all_sites, look_up_places
from llearn.workflows.studies.heat.loops import HotLoop, as_written, hot_loops
from llearn.workflows.studies.sources import Sources

RULES = (
    memory.aliasing,
    memory.spills,
    arithmetic.division,
    arithmetic.chain,
    flags.better_flags,
)
"""The rules that rest on predicted cycles. Each takes a loop's `Evidence`, and yields `Advice`."""
_MOST_LOOPS, _LEAST_SHARE = 8, 0.01
_FEWEST_SAMPLES = 20
"""A loop with fewer is listed, but where they fall in it supports no advice."""
_LEAST_SAVING = 0.003
"""Advice that concerns less of the run than this is left out."""


@dataclass(frozen=True)
class Diagnosis:
    """A hot loop, and what to try for it."""

    evidence: Evidence
    advice: list[Advice]
    """The most promising first."""
    forecasts: list[Forecast]
    """What the predictor expects without the bottleneck, and in a build for its CPU."""


@dataclass(frozen=True)
class Advisor:
    """What it takes to diagnose a project's loops."""

    sources: Sources
    modules: dict[str, Module]
    """The modules that compile, with their repairs, by name."""
    rebuilder: Rebuilder
    predictor: Predictor
    jobs: Jobs

    def diagnose(self, heat: Heat) -> list[Diagnosis]:
        """Diagnose the hottest loops, in that order."""
        candidates = hot_loops(heat)
        hottest = [loop for loop in candidates[:_MOST_LOOPS] if loop.share >= _LEAST_SHARE]
        functions = {loop.function for loop in hottest}
        look_up_places(all_sites(functions), self.rebuilder.toolchain)
        recipes = self._recipes(hottest)
        loops = as_written([loop for loop in candidates if loop.function in functions])
        evidence = [
            Evidence(loop, self.predictor, heat.samples, recipes.get(self._module_name(loop)))
            for loop in loops[:_MOST_LOOPS]
            if loop.share >= _LEAST_SHARE
        ]
        self._run_trials(evidence)
        return [_diagnosis(each) for each in evidence]

    def _module_name(self, loop: HotLoop) -> str:
        """The module that has a loop's source. With LTO, that may not be its function's."""
        stack = loop.function.places.get(loop.steps[-1].address, ())
        modules = [*(self.sources.module_of(p.file) for p in reversed(stack)), loop.function.module]
        names = (m.name for m in modules if m and m.language in (C, CXX))
        return next((name for name in names if name in self.modules), "")

    def _recipes(self, loops: list[HotLoop]) -> dict[str, Recipe]:
        functions: dict[str, list[HotFunction]] = defaultdict(list)
        to_search: set[str] = set()
        for loop in loops:
            if name := self._module_name(loop):
                functions[name].append(loop.function)
                if is_worth_trials(loop) or not loop.function.lines_file:
                    to_search.add(name)

        def find(name: str) -> Recipe:
            if name not in to_search:
                return plain_recipe(self.modules[name])
            return find_recipe(self.modules[name], functions[name], self.rebuilder)

        return dict(zip(functions, self.jobs.run(find, functions, "hot files"), strict=True))

    def _run_trials(self, evidence: list[Evidence]) -> None:
        wanted: dict[tuple[Recipe, Trial], list[Evidence]] = defaultdict(list)
        for each in evidence:
            if each.recipe and each.loop.source:
                for trial in trials_for(each.loop, each.recipe):
                    wanted[each.recipe, trial].append(each)
        model, toolchain = self.predictor.model, self.rebuilder.toolchain
        builds = self.jobs.map(
            lambda key: key[1].build(key[0], model, self.rebuilder), wanted, "remedies"
        )
        with builds as results:
            for ((_, trial), concerned), rebuilt in zip(wanted.items(), results, strict=True):
                if rebuilt is None:
                    continue
                if trial == Trial.REMARKS and rebuilt.remarks:
                    remarks = read_loop_remarks(rebuilt.remarks, (each.loop for each in concerned))
                    for each in concerned:
                        each.remarks = remarks_about(each.loop, remarks)
                for each in concerned:
                    if outcome := outcome_of(each.loop, rebuilt, self.predictor, toolchain):
                        each.outcomes[trial] = outcome


def _diagnosis(evidence: Evidence) -> Diagnosis:
    if not evidence.is_measured and evidence.remarks_named(OVERLAP_CHECK):
        return Diagnosis(_of_the_scalar_version(evidence), [memory.unknown_check(evidence)], [])
    if flags.is_unoptimised(evidence):
        return Diagnosis(evidence, [flags.unoptimised(evidence)], [])
    advice, forecasts = list(calls.advise_on_calls(evidence)), list(_forecasts(evidence))
    if evidence.samples and evidence.loop.share * evidence.samples < _FEWEST_SAMPLES:
        return Diagnosis(evidence, [], forecasts)
    # While a loop waits for memory, it gains little from better instructions.
    if misses := caches.cache_misses(evidence):
        advice, forecasts = [*advice, misses], []
    else:
        advice += (each for rule in RULES for each in rule(evidence))
    worthwhile = [each for each in advice if each.saving >= _LEAST_SAVING]
    return Diagnosis(evidence, sorted(worthwhile, key=lambda each: -each.worth), forecasts)


def _of_the_scalar_version(evidence: Evidence) -> Evidence:
    """A compiler's profile is older than the check for overlap, so LLVM guesses that it passes.

    Only the scalar version is sure to be able to run, so that one stands for the loop.
    """
    scalar = evidence.loop.scalar_version()
    return Evidence(scalar, evidence.predictor, None, evidence.recipe, evidence.remarks)


def _forecasts(evidence: Evidence) -> Iterator[Forecast]:
    explanation = evidence.explanation
    if not (explanation and evidence.is_predictable):
        return
    yield without_bottleneck(explanation, "without that bottleneck")
    if host := evidence.after_trial(Trial.HOST):
        yield host
