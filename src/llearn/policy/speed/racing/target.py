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
from llearn.policy.speed.racing.beliefs import Belief, learn

_PROMISE_AFTER_A_TRY, _PROMISE_AFTER_A_LOSS, _TRUST_IN_A_GAIN = 0.3, 0.4, 0.6
_MOST_COMBINATIONS, _MOST_COMBINED, _COMBINATIONS_TO_GROW_BOLDER = 500, 5, 60
# Of the function's time. A single move that promises more is tried first.
_PROMISE_OF_A_COMBINATION = 0.002
# A move that made no new code alone may do so beside others, so some combinations get one.
_CHANCE_IF_PUT_OFF = 0.3
_PLACEMENTS = ("offset", "align")
_FRAME_FACTOR, _FRAME_BYTES = 2, 1024
_RECURSIVE_FRAME_FACTOR, _RECURSIVE_FRAME_BYTES = 1.25, 16


class Outcome(msgspec.Struct):
    """What is known of a move that has been tried alone."""

    tries: int = 0
    version: int = 0
    """How many changes the function's recipe had seen at the last try."""
    gain: float = 0
    """At that try, as a share of the program's time. Within the noise, it is 0."""
    is_put_off: bool = False


class Kept(msgspec.Struct):
    """A move that is part of a recipe."""

    text: str
    gain: float
    """As a share of the program's time."""
    group: int | None = None
    """If it was only timed with other moves, a number that they all have."""


class Progress(msgspec.Struct):
    """All that a search has learnt of a function, which a checkpoint keeps."""

    recipe: Recipe
    version: int = 0
    outcomes: dict[str, Outcome] = {}
    beliefs: dict[str, Belief] = {}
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
        for move, promise in self.moves:
            self.progress.beliefs.setdefault(move.text, Belief.before_any_trial(promise))

    def next_moves(self, count: int, random: Random) -> list[tuple[float, Move]]:
        """The moves to try next, with what each is expected to gain."""
        promise = _PROMISE_OF_A_COMBINATION * self.share
        ranked = self._ranked_moves()[:count]
        if self.progress.combinations >= _MOST_COMBINATIONS or not self._may_combine:
            return ranked
        ranked = [pair for pair in ranked if pair[0] > promise]
        drawn = (self._combination(random) for _ in range(count - len(ranked)))
        return ranked + [(promise, move) for move in drawn if move]

    @property
    def _may_combine(self) -> bool:
        return any(move.kind != "inline" for move, _ in self.moves)

    def _ranked_moves(self) -> list[tuple[float, Move]]:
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

    def _combination(self, random: Random) -> Move | None:
        """A few moves with a subject each. Each is drawn about as often as it may be the best."""
        progress = self.progress
        # Where every move alone loses, the way on is through some that do.
        boldness = 1 + progress.combinations / _COMBINATIONS_TO_GROW_BOLDER
        kept, put_off, drawn = {each.text for each in progress.kept.values()}, [], []
        for move, _ in self.moves:
            if progress.outcomes.get(move.text, Outcome()).is_put_off:
                put_off.append(move)
            elif move.text not in kept:
                drawn.append((progress.beliefs[move.text].draw(random, boldness), move))
        drawn.sort(key=lambda pair: -pair[0])
        moves = [move for rank, (gain, move) in enumerate(drawn) if gain > 0 or not rank]
        moves = moves[: random.randint(1, _MOST_COMBINED)]
        if put_off and random.random() < _CHANCE_IF_PUT_OFF:
            moves.append(random.choice(put_off))
        by_subject: dict[str, Move] = {}
        for move in moves:
            by_subject.setdefault(move.subject, move)
        return together(list(by_subject.values())) if moves else None

    def begin(self, move: Move) -> bool:
        """Note that a move is being tried. True if this is a single move's first try."""
        outcomes, version = self.progress.outcomes, self.progress.version
        last = outcomes.get(move.text)
        self.progress.combinations += bool(move.several or (last and last.version == version))
        if not move.several:
            outcomes[move.text] = Outcome(last.tries + 1 if last else 1, version)
        return not (last or move.several)

    def note_run(self, move: Move, gain: float, variance: float) -> None:
        """Note what one run of a move's trial gained."""
        learn([self.progress.beliefs[part.text] for part in move.parts], gain, variance)

    def note_gain(self, move: Move, gain: float) -> None:
        """Note what a move's trial gains or loses, once that is more than noise."""
        if outcome := self.progress.outcomes.get(move.text):
            outcome.gain = gain

    def put_off(self, move: Move) -> None:
        """Try a move seldom again, since it was not worth timing or was slow to compile."""
        if outcome := self.progress.outcomes.get(move.text):
            outcome.tries, outcome.is_put_off = outcome.tries + 2, True

    def withdraw(self, move: Move) -> None:
        """Never try a move again."""
        self.moves = [pair for pair in self.moves if pair[0].text != move.text]

    def keep(
        self, move: Move, recipe: Recipe, variant: Variant, gain: float, group: int | None
    ) -> None:
        """Make a trial's recipe the best."""
        progress = self.progress
        progress.recipe, progress.version, progress.combinations = recipe, progress.version + 1, 0
        for part in move.parts:
            replaced = progress.kept.pop(part.subject, Kept("", 0))
            # A move that takes over another's larger gain is worth a line of its own.
            own_group = None if replaced.gain > gain else group
            progress.kept[part.subject] = Kept(
                part.text, gain / len(move.parts) + replaced.gain, own_group
            )
            progress.outcomes[part.text] = Outcome(1, progress.version)
        gained = {part.subject: progress.beliefs[part.text].mean for part in move.parts}
        for other, promise in self.moves:
            belief = progress.beliefs[other.text]
            # Where the old code lay best says nothing of the new.
            if other.kind in _PLACEMENTS and move.kind not in _PLACEMENTS:
                progress.beliefs[other.text] = Belief.before_any_trial(promise)
                progress.outcomes.pop(other.text, None)
                continue
            belief.mean -= gained.get(other.subject, 0)
            progress.beliefs[other.text] = belief.after_a_change(promise)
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
