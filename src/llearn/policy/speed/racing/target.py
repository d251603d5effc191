"""One hot function in a search: its best recipe so far, and which of its moves to try next."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import msgspec

from llearn.policy.plan import Recipe
from llearn.policy.plugin.report import AllocationCost
from llearn.policy.speed.building.variants import HotFunction, Variant
from llearn.policy.speed.moves.making import Move, together
from llearn.policy.speed.moves.ranking import MoveModel

_PROMISE_AFTER_A_TRY, _PROMISE_AFTER_A_LOSS, _TRUST_IN_A_GAIN = 0.3, 0.4, 0.6
_COMBINATIONS = 60
_FRAME_FACTOR, _FRAME_BYTES = 2, 1024
_RECURSIVE_FRAME_FACTOR, _RECURSIVE_FRAME_BYTES = 1.25, 16


class Outcome(msgspec.Struct):
    """What is known of a move that has been tried."""

    tries: int = 0
    version: int = 0
    """How many changes the function's recipe had seen at the last try."""
    gain: float = 0
    """At that try, as a share of the program's time. Within the noise, it is 0."""


class Kept(msgspec.Struct):
    """A move that is part of a recipe."""

    text: str
    gain: float
    """As a share of the program's time."""
    group: int | None = None
    """If it was only timed with moves of other functions, a number that they all have."""


class Progress(msgspec.Struct):
    """All that a search has learnt of a function, which a checkpoint keeps."""

    recipe: Recipe
    version: int = 0
    outcomes: dict[str, Outcome] = {}
    kept: dict[str, Kept] = {}
    """By subject, the moves that made the recipe."""
    combinations: int = 0
    """How many moves of several changes have been tried since the last gain."""


@dataclass
class Target:
    """A hot function that a search is improving."""

    function: HotFunction
    progress: Progress
    variant: Variant
    """The code of its best recipe."""
    share: float
    plain: AllocationCost
    """Its frame without a policy."""
    moves: list[tuple[Move, float]] = field(default_factory=list)
    """With the model's promise for each."""
    seen: set[Path | None] = field(default_factory=set)
    """The code that has been timed against the best recipe's."""
    cycles: float | None = None
    """The block predictor's figure for the best recipe, once it has been asked."""

    @property
    def recipe(self) -> Recipe:
        return self.progress.recipe

    def offer(self, moves: Iterable[Move], model: MoveModel) -> None:
        self.moves = [(move, model.promise(move)) for move in moves]

    def ranked_moves(self) -> list[tuple[float, Move]]:
        """The moves not yet tried on the best recipe, with what each is expected to gain."""
        outcomes, by_subject = self.progress.outcomes, dict[str, float]()
        for move, _ in self.moves:
            if (outcome := outcomes.get(move.text)) and outcome.gain:
                by_subject[move.subject] = max(outcome.gain, by_subject.get(move.subject, -1))
        ranked = []
        for move, promise in self.moves:
            outcome = outcomes.get(move.text)
            if outcome and outcome.version == self.progress.version:
                continue
            # If unrolling a loop by 2 gains or loses, so may unrolling it by 4.
            gain = outcome.gain if outcome else by_subject.get(move.subject, 0) / 2
            expected = promise * _PROMISE_AFTER_A_TRY ** (outcome.tries if outcome else 0)
            expected *= _PROMISE_AFTER_A_LOSS if gain < 0 else 1
            ranked.append((expected + _TRUST_IN_A_GAIN * max(gain, 0), move))
        return sorted(ranked, key=lambda pair: -pair[0])

    def combination(self, random: Random) -> Move | None:
        """A few moves at once that do no harm alone, since some only gain together."""
        outcomes = self.progress.outcomes
        pool = [pair for pair in self.moves if outcomes.get(pair[0].text, Outcome()).gain >= 0]
        if len(pool) < 2 or self.progress.combinations >= _COMBINATIONS * self.share:
            return None
        self.progress.combinations += 1
        drawn = random.choices(pool, [promise for _, promise in pool], k=random.randint(2, 4))
        return together(list({move.subject: move for move, _ in drawn}.values()))

    def begin(self, move: Move) -> bool:
        """Note that a move is being tried. True if this is its first try."""
        outcome = self.progress.outcomes.setdefault(move.text, Outcome())
        outcome.tries, outcome.version, outcome.gain = outcome.tries + 1, self.progress.version, 0
        return outcome.tries == 1

    def note_gain(self, move: Move, gain: float) -> None:
        """Note what a move's trial gains or loses, once that is more than noise."""
        self.progress.outcomes.setdefault(move.text, Outcome()).gain = gain

    def note_drop(self, move: Move) -> None:
        """A move that was not worth timing will hardly be so on a later recipe."""
        self.progress.outcomes.setdefault(move.text, Outcome()).tries += 2

    def withdraw(self, move: Move) -> None:
        """Never try a move again."""
        self.moves = [pair for pair in self.moves if pair[0].text != move.text]

    def keep(
        self, move: Move, recipe: Recipe, variant: Variant, gain: float, group: int | None
    ) -> None:
        """Make a trial's recipe the best."""
        progress = self.progress
        replaced = progress.kept.get(move.subject, Kept("", 0))
        progress.kept[move.subject] = Kept(move.text, gain + replaced.gain, group)
        progress.recipe, progress.version, progress.combinations = recipe, progress.version + 1, 0
        progress.outcomes[move.text] = Outcome(1, progress.version)
        self.variant, self.seen, self.cycles = variant, set(), None

    def fits_the_stack(self, recipe: Recipe, variant: Variant) -> bool:
        """Whether a variant's frame is not too much larger than the plain one."""
        frame = variant.report.scores[self.function.name].frame
        if not self.plain.is_recursive:
            return frame <= _FRAME_FACTOR * self.plain.frame + _FRAME_BYTES
        # A function that is inlined into itself does the work of several frames.
        levels = 1 + (recipe.rework.inline.count(self.function.name) if recipe.rework else 0)
        return frame <= levels * (
            _RECURSIVE_FRAME_FACTOR * self.plain.frame + _RECURSIVE_FRAME_BYTES
        )
