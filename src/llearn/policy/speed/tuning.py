"""Tune a program against the clock: find its hot functions, search, and judge the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from msgspec.structs import replace

from llearn.core import UserError
from llearn.core.sampling.sampler import build_sampler
from llearn.policy.evaluate.lane import Lane
from llearn.policy.evaluate.workload import Workload
from llearn.policy.plan import Plan, Recipe
from llearn.policy.search.objectives.rescoring import Objective
from llearn.policy.search.tuning import Tuning
from llearn.policy.speed.building.probes import Prober
from llearn.policy.speed.building.programs import Programs
from llearn.policy.speed.building.stock import StockBuilds
from llearn.policy.speed.building.variants import Variants
from llearn.policy.speed.hot import LEAST_SHARE, Hot
from llearn.policy.speed.moves.ranking import TriedMove
from llearn.policy.speed.moves.weeding import Weeder
from llearn.policy.speed.racing.search import Search, UnsteadyError
from llearn.policy.speed.racing.stages import Stages
from llearn.policy.speed.racing.target import Target
from llearn.policy.speed.result import SpeedResult, decisions_of
from llearn.policy.speed.verdict import Judge

_SHORTEST_RUN_SECONDS = 0.01
# Shares of the budget.
_FOR_STOCK_BUILDS, _FOR_THE_VERDICT = 0.4, 0.12
_MOST_SECONDS_OF_A_VERDICT = 30
_FEW_TRIALS = 30


class _NoGainError(Exception):
    """There is nothing to put in the policy, for the reason given."""


@dataclass
class TimedTuning:
    """One run of `tune --run`."""

    tuning: Tuning
    programs: Programs
    predictor: Objective | None
    result: SpeedResult = field(default_factory=SpeedResult)
    tried: list[TriedMove] = field(default_factory=list)

    def run(self, commands: Sequence[str], held_out: str | None) -> list[Plan]:
        """Give the policy's plans, which change nothing unless the program is then faster."""
        tuning, programs, result = self.tuning, self.programs, self.result
        plain = programs.link_plain()
        tuning.spending.plain_seconds = programs.link_seconds + sum(u.seconds for u in tuning.units)
        lane = self._lane(commands, plain)
        judge = Judge(plain, lane, self._lane([held_out], plain) if held_out else None, result)
        saved = tuning.checkpoint.load()
        hot = Hot(**saved["hot"]) if saved else Hot.of(plain, lane.profile(plain).parts)
        stock = self._stock_builds(lane)
        seconds_to_judge = min(_FOR_THE_VERDICT * self._seconds, _MOST_SECONDS_OF_A_VERDICT)
        seconds_to_judge = max(seconds_to_judge, judge.least_seconds(len(stock)))
        try:
            targets = self._search(hot, lane, seconds_to_judge)
            plans, changed = self._plans(targets)
            tuning.progress("tune: confirming", 99, 100)
            tuned = programs.under(tuning.draft_of(plans), changed)
            judge.judge_policy(tuned, seconds_to_judge * (0.75 if stock else 1))
        except _NoGainError as error:
            result.reason = str(error)
        judge.judge_stock(stock, seconds_to_judge / 4)
        tuning.spending.add([])
        result.seconds = tuning.spending.elapsed
        if result.is_faster:
            result.decisions = decisions_of(targets, tuning.builder.toolchain)
            return plans
        return self._plans([])[0]

    @property
    def _seconds(self) -> float:
        """The whole budget, if it is in minutes."""
        return 60 * (self.tuning.spending.budget.minutes or math.inf)

    def _lane(self, commands: Sequence[str], plain: bytes) -> Lane:
        """Run the plain program, and refuse a command that could not judge another."""
        sampler, notes = build_sampler(self.tuning.builder.toolchain), self.tuning.notes
        (folder := self.programs.folder / "runs").mkdir(exist_ok=True)
        workloads = [Workload.learn(command, plain, sampler, folder / "0") for command in commands]
        for workload in workloads:
            command = f"`{workload.command}`"
            if not workload.is_repeatable:
                raise UserError(
                    f"{command} prints something else, or ends otherwise, each time that it runs."
                    " So it cannot show that a build is right.",
                    "Give it a fixed seed, or filter out times, as with `| grep -v seconds`.",
                )
            if workload.seconds < _SHORTEST_RUN_SECONDS:
                cause = f"{command} takes {1000 * workload.seconds:.0f} ms, too little to time."
                raise UserError(cause, "Give it a larger input. A fifth of a second is best.")
            if workload.is_silent:
                notes.append(f"{command} has no output, so only its status is checked.")
            if files := ", ".join(map(str, workload.unchecked_files[:3])):
                notes.append(f"{command} writes {files} anew each time, so that is not checked.")
        return Lane(workloads, plain, folder)

    def _stock_builds(self, lane: Lane) -> dict[str, bytes]:
        """As many of the builds with stock flags as the budget has room for, the best first."""
        builds = StockBuilds(self.programs, lane.workloads, self.programs.folder)
        choices = builds.choices
        while (
            choices and (seconds := builds.seconds_for(choices)) > _FOR_STOCK_BUILDS * self._seconds
        ):
            flags, choices = " ".join(choices[0]), choices[1:]
            minutes = math.ceil(seconds / _FOR_STOCK_BUILDS / 60)
            self.tuning.notes.append(
                f"To see what {flags} would gain too, give --minutes {minutes}."
            )
        built = builds.build(choices)
        if failed := [" ".join(flags) for flags in choices if " ".join(flags) not in built]:
            self.tuning.notes.append(f"The program does not build with {' or with '.join(failed)}.")
        return built

    def _search(self, hot: Hot, lane: Lane, seconds_to_judge: float) -> list[Target]:
        tuning, programs, spending = self.tuning, self.programs, self.tuning.spending
        if not hot.shares:
            raise _NoGainError(f"No function of the program has {LEAST_SHARE:.1%} of the time.")
        units = [] if programs.kind else list(programs.units_with(list(hot.shares)))
        seconds_to_build = programs.seconds_to_build(units)
        reserve = (seconds_to_judge + seconds_to_build) / self._seconds
        spending.add([])
        if (
            spending.share + reserve + 2 * seconds_to_build / self._seconds > 1
            and not tuning.checkpoint.load()
        ):
            raise _NoGainError(
                "Building and timing the program leave no time for a search. Give more --minutes."
            )
        split = programs.split(list(hot.shares))
        variants = Variants.of(split, tuning.builder, programs.linker, programs.folder / "variants")
        module = tuning.units[0].module
        targets = hot.targets(split, variants, module.limits, tuning.jobs)
        if left := [name for name in hot.shares if all(t.function.name != name for t in targets)]:
            names = tuning.builder.toolchain.demangle(left, short=True)
            listed = ", ".join(f"{names[name]} ({hot.shares[name]:.0%})" for name in left)
            tuning.notes.append(
                f"These are hot, but a policy may not or cannot change them: {listed}."
            )
        if not targets:
            raise _NoGainError("The time is in code that a policy does not change.")
        weeder = Weeder(self.predictor, variants, module, lane.seconds)
        search = Search(targets, variants, lane, tuning.jobs, spending, Random(tuning.seed), weeder)
        try:
            Stages(tuning, search, hot, Prober(variants, lane, tuning.jobs), reserve).run()
        except UnsteadyError as error:
            raise _NoGainError(
                f"The program {error} when it was put together from its parts."
            ) from None
        finally:
            names = tuning.builder.toolchain.demangle(list(hot.shares), short=True)
            self.result.shares = {
                names[name]: share for name, share in hot.shares.items() if name not in left
            }
            self.result.timed, self.result.dropped = (
                search.timed,
                dict(search.dropped.most_common()),
            )
            self.tried = search.tried
        if search.timed < _FEW_TRIALS and spending.share + 2 * reserve > 1:
            tuning.notes.append("Few trials fit the budget. Give shorter runs, or more --minutes.")
        if not any(target.progress.kept for target in search.targets):
            raise _NoGainError("No move made the program faster.")
        return search.targets

    def _plans(self, targets: list[Target]) -> tuple[list[Plan], list[int]]:
        """The plans that give some functions their recipes, and the units that they change."""
        tuning, programs = self.tuning, self.programs
        inlined = {name for t in targets if t.recipe.rework for name in t.recipe.rework.inline}

        def recipe_of(target: Target) -> Recipe:
            """A function without a gain only keeps its place, unless another inlines it."""
            is_needed = target.progress.kept or target.function.name in inlined
            return target.recipe if is_needed else replace(target.recipe, rework=None)

        coldest_first = sorted(targets, key=lambda target: target.share)
        recipes = {target.function.name: recipe_of(target) for target in coldest_first}
        if programs.kind:
            modes = {unit.identity.mode for unit in tuning.units}
            plan = Plan(link=programs.kind, mode=modes.pop() if len(modes) == 1 else "")
            plan = replace(plan, allocate=recipes, options=programs.options if targets else ())
            others = (unit.identity for unit in tuning.units if not programs.lto_of(unit.module))
            return [plan, *(Plan(file=each.file, mode=each.mode) for each in others)], []
        plans = [Plan()] * len(tuning.units)
        for number, names in (changed := programs.units_with(list(recipes))).items():
            own = {t.function.name: recipe_of(t) for t in targets if t.function.unit == number}
            plans[number] = Plan(allocate={name: recipes[name] for name in names} | own)
        return tuning.named(plans), list(changed)
