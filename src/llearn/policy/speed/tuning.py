"""Tune a program against the clock: find its hot functions, search, and judge the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from llearn.policy.compile.link import LinkError
from llearn.policy.evaluate.lane import Lane
from llearn.policy.plan import Plan
from llearn.policy.search.objectives.rescoring import Objective
from llearn.policy.search.tuning import Tuning
from llearn.policy.speed.building.probes import Prober
from llearn.policy.speed.building.programs import Programs
from llearn.policy.speed.building.stock import StockBuilds
from llearn.policy.speed.building.variants import Variants
from llearn.policy.speed.commands import lane_for
from llearn.policy.speed.hot import LEAST_SHARE, Hot
from llearn.policy.speed.moves.ranking import TriedMove
from llearn.policy.speed.moves.weeding import Weeder
from llearn.policy.speed.plans import plans_for
from llearn.policy.speed.racing.search import Search, UnsteadyError
from llearn.policy.speed.racing.stages import Stages
from llearn.policy.speed.racing.target import Target
from llearn.policy.speed.result import SpeedResult, decisions_of
from llearn.policy.speed.verdict import Judge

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
        lane = lane_for(commands, plain, tuning)
        judge = Judge(
            plain, lane, lane_for([held_out], plain, tuning) if held_out else None, result
        )
        saved = tuning.checkpoint.load()
        hot = Hot(**saved["hot"]) if saved else Hot.of(plain, lane.profile(plain).parts)
        stock = self._stock_builds(lane)
        seconds_to_judge = min(_FOR_THE_VERDICT * self._seconds, _MOST_SECONDS_OF_A_VERDICT)
        seconds_to_judge = max(seconds_to_judge, judge.least_seconds(len(stock)))
        try:
            targets = self._search(hot, lane, seconds_to_judge)
            plans, changed = plans_for(targets, tuning, programs)
            tuning.progress("tune: confirming", 99, 100)
            tuned = programs.under(tuning.draft_of(plans), changed)
            saving = judge.judge_policy(tuned, seconds_to_judge * (0.75 if stock else 1))
        except _NoGainError as error:
            result.reason = str(error)
        except LinkError as error:
            result.reason = "The program does not build with its hot functions changed."
            tuning.notes.append(error.cause)
        judge.judge_stock(stock, seconds_to_judge / 4)
        tuning.spending.add([])
        result.seconds = tuning.spending.elapsed
        if result.is_faster:
            result.decisions = decisions_of(targets, saving, tuning.builder.toolchain)
            return plans
        return plans_for([], tuning, programs)[0]

    @property
    def _seconds(self) -> float:
        """The whole budget, if it is in minutes."""
        return 60 * (self.tuning.spending.budget.minutes or math.inf)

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
        reserve = self._reserve(hot, seconds_to_judge)
        split = programs.split(list(hot.shares))
        variants = Variants.of(split, tuning.builder, programs.linker, programs.folder / "variants")
        module = tuning.units[0].module
        targets = hot.targets(split, variants, module.limits, tuning.jobs)
        self._note_functions(hot, targets)
        if not targets:
            raise _NoGainError("The time is in code that a policy does not change.")
        weeder = Weeder(self.predictor, variants, module, lane.seconds)
        search = Search(targets, variants, lane, tuning.jobs, spending, Random(tuning.seed), weeder)
        try:
            Stages(tuning, search, hot, Prober(variants, lane, tuning.jobs), reserve).run()
        except UnsteadyError as error:
            raise _NoGainError(f"A build that should be right {error}.") from None
        finally:
            self.result.timed, self.tried = search.timed, search.tried
            self.result.dropped = dict(search.dropped.most_common())
        if search.timed < _FEW_TRIALS and spending.share + 2 * reserve > 1:
            tuning.notes.append("Few trials fit the budget. Give shorter runs, or more --minutes.")
        if not any(target.progress.kept for target in search.targets):
            raise _NoGainError("No move made the program faster.")
        return search.targets

    def _reserve(self, hot: Hot, seconds_to_judge: float) -> float:
        """The share of the budget to leave for the final build and its runs."""
        programs, spending = self.programs, self.tuning.spending
        if not hot.shares:
            raise _NoGainError(f"No function of the program has {LEAST_SHARE:.1%} of the time.")
        units = [] if programs.kind else list(programs.units_with(list(hot.shares)))
        build = programs.seconds_to_build(units) / self._seconds
        reserve = build + seconds_to_judge / self._seconds
        spending.add([])
        if spending.share + 2 * build + reserve > 1 and not self.tuning.checkpoint.load():
            raise _NoGainError(
                "The builds and the final runs leave no time for a search. Give more --minutes."
            )
        return reserve

    def _note_functions(self, hot: Hot, targets: list[Target]) -> None:
        """Say which of the hot functions are searched, and which are not."""
        names = self.tuning.builder.toolchain.demangle(list(hot.shares), short=True)
        searched, left = {target.function.name for target in targets}, []
        for name, share in hot.shares.items():
            if name in searched:
                self.result.shares[names[name]] = self.result.shares.get(names[name], 0) + share
            else:
                left.append(f"{names[name]} ({share:.1%})")
        if left:
            self.tuning.notes.append(f"These are hot, but left as they are: {', '.join(left)}.")
