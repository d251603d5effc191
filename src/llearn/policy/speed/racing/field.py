"""The trials that are in the race: which to time again, and which to drop or keep."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from llearn.policy.speed.racing.trials import LEAST_GAIN, Trial

_RIVALS = 2


@dataclass
class Field:
    """Trials, each of them a change to the best program so far."""

    racing: list[Trial] = field(default_factory=list)
    _runners_up: list[Trial] = field(default_factory=list)
    """Trials of one function that seemed to gain, but too little to stay in the race."""

    def to_time_again(self) -> list[Trial]:
        """The trials that have yet to run, and each function's best few."""
        counts: Counter[int] = Counter()
        best = []
        for trial in self._timed():
            counts[id(trial.target)] += 1
            if counts[id(trial.target)] <= _RIVALS or trial.is_alone:
                best.append(trial)
        return [trial for trial in self.racing if not trial.gains] + best

    def enter_runners_up(self) -> None:
        """Race each function's best unconfirmed trial as one. Together they may stand out."""
        if any(len(trial.changes) > 1 for trial in self.racing):
            return
        trials = [t for t in (*self._runners_up, *self._timed()) if t.hoped_gain > LEAST_GAIN]
        trials.sort(key=lambda trial: trial.hoped_gain)
        best = {id(trial.target): trial.changes[0] for trial in trials if not trial.is_alone}
        if len(best) > 1:
            self.racing.append(Trial(list(best.values()), is_alone=True))

    def settle(self, whole_noise: float) -> Iterator[Trial]:
        """Drop the trials that gain no more than noise, and give those that are confirmed."""
        for trial in self._timed():
            if len(trial.changes) == 1 and abs(trial.score) > 1.5:
                trial.target.note_gain(trial.changes[0].move, trial.gain)
            if not trial.is_promising:
                self._drop(trial)
        for trial in self._timed():
            if trial not in self.racing or not trial.is_confirmed:
                continue
            if any(t.target is trial.target and t.gain > 2 * trial.gain for t in self._timed()):
                continue
            if trial.is_sampled and trial.gain > whole_noise:
                self.racing[self.racing.index(trial)] = trial.by_whole_time()
            else:
                yield self._take(trial)

    def close(self) -> Iterator[Trial]:
        """End the race, and give the unsettled trials of which there is little doubt."""
        for trial in self._timed():
            if trial in self.racing and trial.is_clear:
                yield self._take(trial)
        self.racing.clear()
        self._runners_up.clear()

    def _timed(self) -> list[Trial]:
        """The trials that have run, the best first."""
        return sorted((trial for trial in self.racing if trial.gains), key=lambda t: -t.gain)

    def _drop(self, trial: Trial) -> None:
        self.racing.remove(trial)
        if trial.gain > 0 and len(trial.changes) == 1:
            self._runners_up.append(trial)
            # It may only have been unlucky, so a later draw may time it again.
            trial.target.seen.discard(trial.changes[0].variant.object)

    def _take(self, winner: Trial) -> Trial:
        """Remove a winner, and the trials whose code was made from the recipes that it replaces."""
        changed = {id(change.target) for change in winner.changes}
        for trials in (self.racing, self._runners_up):
            trials[:] = [t for t in trials if not any(id(c.target) in changed for c in t.changes)]
        return winner
