"""What a race concludes from runs whose true gains are known."""

import random
from pathlib import Path

import pytest

from llearn.policy.plan import Recipe
from llearn.policy.speed.building.variants import Variant
from llearn.policy.speed.moves.making import Move
from llearn.policy.speed.moves.ranking import MoveModel
from llearn.policy.speed.racing.beliefs import Belief, learn
from llearn.policy.speed.racing.field import Field
from llearn.policy.speed.racing.target import Progress, Target
from llearn.policy.speed.racing.trials import Change, Trial

NOISE = 0.01


def trial_of(name, gains=(), **more):
    """A trial of a function of its own."""
    variant = Variant(0, Path(name))
    target = Target(None, Progress(Recipe()), variant, 0.1, None)
    change = Change(target, Move(name, "offset", name, lambda r: r, 0.1), Recipe(), variant)
    return Trial([change], gains=list(gains), variances=[NOISE**2] * len(gains), **more)


def race(true_gain, chance):
    """The trial, if it wins."""
    field = Field([trial := trial_of("f")])
    while field.racing and len(trial.gains) < 100:
        trial.gains.append(chance.gauss(true_gain, NOISE))
        trial.variances.append(NOISE**2)
        for winner in field.settle(NOISE):
            return winner
    return None


def test_noise_seldom_wins_and_a_clear_gain_nearly_always():
    chance = random.Random(1)
    assert sum(bool(race(0, chance)) for _ in range(1000)) < 15
    winners = [winner for _ in range(200) if (winner := race(3 * NOISE, chance))]
    assert len(winners) > 190
    assert 1.5 * NOISE < sum(each.likely_gain for each in winners) / len(winners) < 3 * NOISE


def test_what_samples_confirm_has_to_show_in_the_whole_time_too():
    field = Field([trial_of("f", [0.05] * 3, is_sampled=True)])
    assert not list(field.settle(NOISE))
    [again] = field.racing
    assert again.is_alone
    again.gains += [-0.01, 0, 0.005]
    again.variances += [NOISE**2] * 3
    assert not list(field.settle(NOISE))


def test_runners_up_of_several_functions_race_as_one():
    field = Field([trial_of(name, [gain] * 2) for name, gain in (("f", 5e-3), ("g", 6e-3))])
    field.racing.append(trial_of("h", [0.02, -0.015]))
    assert not list(field.settle(NOISE))
    field.enter_runners_up()
    [together] = field.racing
    assert {change.move.text for change in together.changes} == {"f", "g"}


def test_combinations_stay_varied_where_every_move_loses():
    target, chance = trial_of("f").target, random.Random(1)
    moves = [Move(str(n), "unroll", str(n), lambda r: r, 0.1) for n in range(20)]
    target.offer(moves, MoveModel([], []))
    for move in moves:
        target.begin(move)
        target.note_run(move, -0.003, 0.001**2)
    tried = set()
    while offered := target.next_moves(1, chance):
        target.begin(move := offered[0][1])
        tried.add(frozenset(part.text for part in move.parts))
    assert len(tried) > 200


@pytest.mark.parametrize("seed", range(5))
def test_runs_of_several_moves_single_out_the_good_ones(seed):
    chance = random.Random(seed)
    gains = [0.02, 0.02, *[0] * 10, *[-0.02] * 8]
    beliefs = [Belief.before_any_trial(0.006) for _ in gains]
    for _ in range(200):
        drawn = chance.sample(range(len(gains)), 3)
        gain = chance.gauss(sum(gains[n] for n in drawn), NOISE)
        learn([beliefs[n] for n in drawn], gain, NOISE**2)
    assert min(b.mean for b in beliefs[:2]) > max(b.mean for b in beliefs[2:])
