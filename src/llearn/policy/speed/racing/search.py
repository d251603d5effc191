"""Race moves against the best program so far, and keep those that fresh runs confirm.

A round compiles the most promising moves, links them into a few programs, and times those. Samples
give each function's own time, so one program can hold a trial for every hot function. A move that
seems to gain is timed again in later rounds, until it is kept or is no better than noise.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from llearn.core import Jobs
from llearn.policy.evaluate.lane import Lane, Timing
from llearn.policy.search.budget import Spending
from llearn.policy.speed.building.variants import Variants
from llearn.policy.speed.moves.making import Move, together
from llearn.policy.speed.moves.ranking import TriedMove
from llearn.policy.speed.moves.weeding import Weeder
from llearn.policy.speed.racing.field import Field
from llearn.policy.speed.racing.noise import Noise
from llearn.policy.speed.racing.target import Target
from llearn.policy.speed.racing.trials import LEAST_GAIN, Change, Trial

UNCHANGED = "made no new code"
HOPELESS = "were predicted to be much slower"
_DEEP_FRAME = "needed too much stack"

_SECONDS_OF_A_ROUND, _MOST_HEATS = 1.5, 3
_SLOW_FACTOR, _SLOW_SECONDS = 3, 0.3
# A function gets no trials while another's are expected to gain this many times as much a second.
_LARGEST_LEAD = 12


@dataclass
class Search:
    """Improves some hot functions by the moves that they have been offered."""

    targets: list[Target]
    variants: Variants
    lane: Lane
    jobs: Jobs
    spending: Spending
    random: Random
    weeder: Weeder
    timed: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    """How many trials were not timed, or failed, by the reason."""
    tried: list[TriedMove] = field(default_factory=list)
    trials: Field = field(default_factory=Field)
    _noise: Noise = field(default_factory=Noise)
    _programs: dict[tuple[Path, ...], bytes | None] = field(default_factory=dict)

    def best_program(self) -> bytes | None:
        return self._link([[]])[0]

    def measure_noise(self, program: bytes, runs: int) -> None:
        """Race a program against itself."""
        while len(self._noise) < runs:
            copies = min(self.lane.width, runs + 1)
            timings = self.lane.race([program] * copies, samples=self.lane.has_samples)
            for fault in filter(None, (timing.fault for timing in timings)):
                raise UnsteadyError(fault)
            for first, second in itertools.pairwise(timings):
                self._noise.add(1 - second.cost / first.cost)
            for timing in timings:
                self._note_baseline(program, timing)

    def enter_together(self, moves: Sequence[tuple[Target, Move]]) -> None:
        """Try moves of several functions as one trial, where each alone may be too small to see."""
        changes = self._compile(moves)
        for change in changes:
            change.target.seen.discard(change.variant.object)
        if len(changes) > 1 or any(change.move.several for change in changes):
            self.trials.racing.append(Trial(changes, is_alone=True))

    def step(self, *, new_moves: bool = True) -> bool:
        """Run one round. False if there is nothing left to try."""
        heats = max(
            1, min(round(_SECONDS_OF_A_ROUND / (self.lane.seconds * self.lane.width)), _MOST_HEATS)
        )
        entries: list[list[Trial]] = [[] for _ in range(heats * (self.lane.width - 1))]
        for trial in self.trials.to_time_again():
            # Two runs in one heat would share the best program's noise.
            for heat in range(heats):
                self._seat(trial, entries[heat::heats])
        has_tried = new_moves and self._seat_new_trials(entries)
        best, *programs = self._link([[], *entries])
        for heat in range(heats):
            pairs = zip(entries[heat::heats], programs[heat::heats], strict=True)
            self._race(best, [(entry, program) for entry, program in pairs if entry])
        for trial in self.trials.settle(self._noise.whole):
            self._keep(trial)
        self.spending.add([])
        return has_tried or any(entries)

    def stop_racing(self) -> None:
        """Give up the trials that are not settled, but for those of which there is little doubt."""
        for trial in self.trials.close():
            self._keep(trial)

    def _seat(self, trial: Trial, entries: Iterable[list[Trial]]) -> bool:
        """Add a trial to the emptiest program in which its gain could be told from the others'."""

        def has_room(entry: list[Trial]) -> bool:
            if trial.is_alone or not self.lane.has_samples:
                return not entry
            return not any(other.is_alone or other.target is trial.target for other in entry)

        if free := list(filter(has_room, entries)):
            min(free, key=len).append(trial)
        return bool(free)

    def _seat_new_trials(self, entries: list[list[Trial]]) -> bool:
        """Compile moves until no program is empty. Many make no new code."""
        has_tried = False
        for _ in range(3):
            moves = self._next_moves(entries)
            firsts = {id(move) for target, move in moves if target.begin(move)}
            changes = self._compile(moves)
            for change in changes:
                trial = Trial([change], change.move.kind == "inline", id(change.move) in firsts)
                self.trials.racing.append(trial)
                self._seat(trial, entries)
            for _, move in moves:
                if id(move) in firsts and not any(change.move is move for change in changes):
                    self.tried.append(TriedMove(move.kind, move.features, move.share, 0, 0))
            has_tried |= bool(moves)
            if all(entries) or not moves:
                break
        return has_tried

    def _next_moves(self, entries: list[list[Trial]]) -> list[tuple[Target, Move]]:
        """The best moves for the free seats, by their expected gain for a second's work."""
        offers = []
        for target in self.targets:
            ranked = target.next_moves(len(entries), self.random)
            seconds = target.variant.seconds / self.jobs.count + self.lane.seconds / 2
            offers += [(expected / seconds, target, move) for expected, move in ranked]
        offers.sort(key=lambda offer: -offer[0])
        seats = [list(entry) for entry in entries]
        chosen: list[tuple[Target, Move]] = []
        for worth, target, move in offers:
            if worth * _LARGEST_LEAD < offers[0][0] and all(seats):
                break
            stand_in = Trial(
                [Change(target, move, target.recipe, target.variant)], move.kind == "inline"
            )
            if self._seat(stand_in, seats):
                chosen.append((target, move))
        return chosen

    def _compile(self, moves: Sequence[tuple[Target, Move]]) -> list[Change]:
        """Compile some moves, and give those that are worth timing."""
        recipes = [(target, move, move.change(target.recipe)) for target, move in moves]
        recipes = [each for each in recipes if each[2] != each[0].recipe]
        built = self.jobs.run(self.variants.compile, [(t.function, r) for t, _, r in recipes])
        self.spending.add([variant.seconds for variant in built])
        changes = []
        for (target, move, recipe), variant in zip(recipes, built, strict=True):
            change = Change(target, move, recipe, variant)
            if reason := self._reason_to_drop(change):
                self.dropped[reason] += 1
            else:
                changes.append(change)
            if variant.fault:
                target.withdraw(move)
            elif reason or variant.seconds > _SLOW_FACTOR * target.variant.seconds + _SLOW_SECONDS:
                target.put_off(move)
            target.seen.add(variant.object)
        return changes

    def _reason_to_drop(self, change: Change) -> str | None:
        if change.variant.fault:
            return change.variant.fault
        if change.variant.object in (change.target.variant.object, *change.target.seen):
            return UNCHANGED
        if not change.target.fits_the_stack(change.recipe, change.variant):
            return _DEEP_FRAME
        is_hopeless = self.weeder.is_hopeless(change.target, change.move, change.recipe)
        return HOPELESS if is_hopeless else None

    def _link(self, entries: Sequence[list[Trial]]) -> list[bytes | None]:
        """The best program with each entry's changes."""
        keys = []
        for entry in entries:
            changed = {id(c.target): c.variant for trial in entry for c in trial.changes}
            chosen = (changed.get(id(target), target.variant) for target in self.targets)
            keys.append(tuple(variant.object for variant in chosen if variant.object))
        new = [key for key in dict.fromkeys(keys) if key not in self._programs]
        # A link may name files from the working folder, which a cluster's workers do not share.
        linked = Jobs(self.jobs.count).run(self.variants.link, new)
        known = self._programs | dict(zip(new, linked, strict=True))
        self._programs = {key: known[key] for key in keys}
        return [known[key] for key in keys]

    def _race(self, best: bytes | None, entries: list[tuple[list[Trial], bytes | None]]) -> None:
        linked = [(entry, program) for entry, program in entries if program]
        for entry, program in entries:
            if not program:
                self._fail(entry, "did not link")
        if not (best and linked):
            return
        by_function = any(len(entry) > 1 for entry, _ in linked)
        before, *timings = self.lane.race([best, *(p for _, p in linked)], samples=by_function)
        if before.fault:
            raise UnsteadyError(before.fault)
        self._note_baseline(best, before)
        for (entry, _), after in zip(linked, timings, strict=True):
            if after.fault:
                self._fail(entry, after.fault)
            else:
                for trial in entry:
                    self._record(trial, before, after, by_function=len(entry) > 1)

    def _note_baseline(self, program: bytes, run: Timing) -> None:
        self._noise.add_baseline(program, run, (t.function.symbol for t in self.targets))

    def _fail(self, entry: list[Trial], fault: str) -> None:
        """Drop a trial that fails. Of several in a program, each is first tried alone."""
        for trial in entry:
            if len(entry) > 1:
                trial.is_alone = True
            elif trial in self.trials.racing:
                self.trials.racing.remove(trial)
                self.dropped[fault] += 1
                for change in trial.changes:
                    change.target.withdraw(change.move)

    def _record(self, trial: Trial, before: Timing, after: Timing, *, by_function: bool) -> None:
        gain, noise = 1 - after.cost / before.cost, self._noise.whole
        if by_function:
            symbol, trial.is_sampled = trial.target.function.symbol, True
            share = self._noise.baseline_share(symbol)
            gain = share - after.parts[symbol] / before.cost
            share = min(max(share, trial.target.share / 2, LEAST_GAIN), 1)
            noise = self._noise.of_function(symbol, share, before.samples)
        elif len(trial.gains) > 1 and trial.variances[-1] <= 2 * noise**2:
            self._noise.add((gain - trial.gains[-1]) / math.sqrt(2))
        if not trial.gains:
            self.timed += 1
        if not trial.gains and trial.is_first_try:
            move = trial.changes[0].move
            self.tried.append(TriedMove(move.kind, move.features, move.share, gain, noise))
        if len(trial.changes) == 1:
            trial.target.note_run(trial.changes[0].move, gain, noise**2)
        trial.gains.append(gain)
        trial.variances.append(noise**2)

    def _keep(self, trial: Trial) -> None:
        gain = trial.likely_gain
        changes = [self._without_idle_parts(change) for change in trial.changes]
        is_single = len(changes) == 1 and not changes[0].move.several
        group = None if is_single else sum(target.progress.version for target in self.targets)
        for target, move, recipe, variant in changes:
            target.keep(move, recipe, variant, gain / len(changes), group)

    def _without_idle_parts(self, change: Change) -> Change:
        """A change with the same code, and without the moves that make no difference to it."""
        target = change.target
        for part in reversed(change.move.several):
            if rest := [other for other in change.move.parts if other is not part]:
                recipe = (move := together(rest)).change(target.recipe)
                variant = self.variants.compile((target.function, recipe))
                if variant.object == change.variant.object:
                    change = Change(target, move, recipe, variant)
        return change


class UnsteadyError(Exception):
    """The best program so far has failed, in the way that the message says."""
