"""The order of a search: inlining first, since it renumbers the sites, and then all other moves."""

import itertools
import math
from dataclasses import asdict, dataclass, field
from typing import Any

import msgspec

from llearn.policy.plan import Recipe, Rework
from llearn.policy.search.tuning import Tuning
from llearn.policy.speed.building.probes import Prober, SiteProfile
from llearn.policy.speed.hot import LEAST_SHARE, Hot
from llearn.policy.speed.moves.making import WEIGH_BRANCHES, MoveMaker, together
from llearn.policy.speed.moves.ranking import shipped_model
from llearn.policy.speed.racing.search import Search, UnsteadyError
from llearn.policy.speed.racing.target import Progress, Target

_SHARE_FOR_INLINING = 0.3
_WAVES_OF_INLINING = 3
_ROUNDS_TO_RUNNERS_UP = 4
# In rounds: what it takes to time only the trials that are racing.
_COST_OF_SETTLING = 0.7
_RUNS_TO_MEASURE_NOISE, _SECONDS_TO_MEASURE_NOISE = 4, 3


@dataclass
class Stages:
    """Drives a search through its budget, and saves its state after each round."""

    tuning: Tuning
    search: Search
    hot: Hot
    prober: Prober
    reserve: float
    """The share of the budget that has to be left at the end."""
    _is_inlining: bool = True
    _profiles: dict[str, SiteProfile] = field(default_factory=dict)
    _probed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """What had been inlined into each function when it was last profiled."""

    def run(self) -> None:
        search, spending = self.search, self.tuning.spending
        self.tuning.resume(self)
        runs = min(_RUNS_TO_MEASURE_NOISE, _SECONDS_TO_MEASURE_NOISE / search.lane.seconds)
        search.measure_noise(self._best_program(), max(round(runs), 1))
        self._probe()
        end = 1 - self.reserve
        if self._is_inlining:
            self._inline(spending.share + _SHARE_FOR_INLINING * (end - spending.share))
            self._is_inlining = False
        for target in search.targets:
            is_hot = target.share > LEAST_SHARE
            target.offer(self._moves_of(target).others() if is_hot else (), shipped_model())
        weights = [
            (t, move) for t in search.targets for move, _ in t.moves if move.text == WEIGH_BRANCHES
        ]
        search.enter_together(weights)
        self._rounds(end)

    def saving(self) -> float:
        kept = (each.gain for t in self.search.targets for each in t.progress.kept.values())
        return 1 - math.prod(1 - gain for gain in kept)

    def state(self) -> dict[str, Any]:
        search = self.search
        return {
            "hot": asdict(self.hot),
            "is_inlining": self._is_inlining,
            "timed": search.timed,
            "dropped": search.dropped,
            "targets": {t.function.symbol: msgspec.to_builtins(t.progress) for t in search.targets},
        }

    def resume(self, state: dict[str, Any]) -> None:
        search = self.search
        self._is_inlining, search.timed = state["is_inlining"], state["timed"]
        search.dropped.update(state["dropped"])
        search.targets = [t for t in search.targets if t.function.symbol in state["targets"]]
        for target in search.targets:
            saved = state["targets"][target.function.symbol]
            target.progress = msgspec.convert(saved, Progress)
        tasks = [(target.function, target.recipe) for target in search.targets]
        for target, variant in zip(
            search.targets, search.jobs.run(search.variants.compile, tasks), strict=True
        ):
            target.variant = variant

    def _best_program(self) -> bytes:
        if not (program := self.search.best_program()):
            raise UnsteadyError("did not link")
        return program

    def _inline(self, end: float) -> None:
        """Inline in waves, since each brings the callees' own calls into reach."""
        search, spending = self.search, self.tuning.spending
        for wave in range(_WAVES_OF_INLINING, 0, -1):
            for target in search.targets:
                target.offer(self._moves_of(target).inlining(), shipped_model())
            search.enter_together(
                [(t, together([m for m, _ in t.moves])) for t in search.targets if t.moves]
            )
            self._rounds(spending.share + (end - spending.share) * (1 if wave == 1 else 0.7))
            if not self._probe() or spending.share >= end:
                return

    def _rounds(self, end: float) -> None:
        """Search until a share of the budget is gone. The last rounds start no new trials."""
        search, spending, cost = self.search, self.tuning.spending, 0.0
        is_timed, rounds = bool(spending.budget.minutes), itertools.count(1)
        # Timing a trial again takes no compile, so only a limit on minutes can cut that short.
        while (start := spending.share) + _COST_OF_SETTLING * cost < end or not is_timed:
            needed = (1 + _COST_OF_SETTLING) * cost if is_timed else 0
            if not search.step(new_moves=start + needed < end):
                break
            if next(rounds) % _ROUNDS_TO_RUNNERS_UP == 0:
                search.trials.enter_runners_up()
            cost = max(spending.share - start, 0.7 * cost)
            self.tuning.end_round(self)
        search.stop_racing()

    def _probe(self) -> bool:
        """Profile the functions that have new sites, and weigh all anew. False if none has."""
        search = self.search
        recipes, others = {}, []
        for target in search.targets:
            symbol, rework = target.function.symbol, target.recipe.rework
            if rework and self._probed.get(symbol) != rework.inline:
                # Steps would change what a site's counter counts.
                recipes[symbol] = target.function, Recipe(rework=Rework(rework.inline))
                self._probed[symbol] = rework.inline
            elif target.variant.object:
                others.append(target.variant.object)
        if not recipes:
            return False
        profiles, shares = self.prober.profile(recipes, others)
        self._profiles |= profiles
        for target in search.targets if shares else ():
            target.share = shares.get(target.function.symbol, 0)
        self.tuning.spending.add([])
        return True

    def _moves_of(self, target: Target) -> MoveMaker:
        unit = self.tuning.units[target.function.unit]
        profile = self._profiles.get(target.function.symbol)
        seconds = self.search.lane.seconds
        return MoveMaker(
            unit.contents.family, target.share, seconds, profile, unit.module.has_profile
        )
