"""Timing builds against each other, and telling whether they give the same."""

import math
import random

import pytest

from llearn.core import UserError
from llearn.core.sampling.sampler import build_sampler
from llearn.policy.evaluate.gain import gain_of
from llearn.policy.evaluate.lane import Lane
from llearn.policy.evaluate.running import compare_runs
from llearn.policy.evaluate.workload import Workload

SPIN = """
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
__attribute__((noinline)) void spin(long n) { for (volatile long i = 0; i < n; i++); }
int main(int count, char **words) { spin(5000000); %s; }
"""


@pytest.fixture
def build(shell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def build(statements):
        (tmp_path / "a.c").write_text(SPIN % statements)
        shell("cc -w a.c -o a", tmp_path)
        return (tmp_path / "a").read_bytes()

    return build


@pytest.fixture
def lane_for(toolchain, tmp_path):
    def lane_for(program, command="{program}"):
        # It is in the working folder, and behind a link, as a user's cache may be.
        (tmp_path / "lane").mkdir()
        (folder := tmp_path / "link").symlink_to("lane")
        workload = Workload.learn(command, program, build_sampler(toolchain), folder / "0")
        return Lane([workload], program, folder)

    return lane_for


def test_the_interval_is_students_if_too_few_pairs_are_there_to_trim():
    gain = gain_of([(1.0, 1.1), (1.1, 1.0), (1.0, 0.9), (0.9, 1.0)])
    # The log ratios have a mean of 0 and a deviation of 0.1160, and t for 3 degrees is 3.182.
    assert (gain.low, gain.high) == pytest.approx((-0.1686, 0.2027), abs=1e-3)
    assert gain.is_within_noise


def test_a_disturbed_run_moves_neither_the_gain_nor_the_times():
    gain = gain_of([(1.1, 1.0)] * 9 + [(1.1, 30.0)])
    assert (gain.before, gain.after, gain.speedup) == pytest.approx((1.1, 1.0, 0.1))


def test_the_interval_holds_the_truth_95_times_in_100_and_the_printed_times_always():
    chance, covered = random.Random(0), 0
    for _ in range(1000):
        noise = [math.exp(chance.expovariate(20)) for _ in range(40)]
        gain = gain_of([(1.1 * a, b) for a, b in zip(noise[::2], noise[1::2], strict=True)])
        covered += gain.low <= 0.1 <= gain.high
        assert gain.low < gain.before / gain.after - 1 == pytest.approx(gain.speedup)
    assert 930 <= covered <= 975


@pytest.mark.slow
def test_a_program_that_waits_a_quarter_as_long_is_not_taken_for_noise(build, toolchain):
    slow, quick = build("usleep(600000)"), build("usleep(140000)")
    runs = compare_runs("{program}", slow, quick, toolchain)
    assert not runs.within_noise
    assert runs.saving == pytest.approx((0.75, 0.75), abs=0.15)


def test_each_kind_of_fault_is_told_apart(build, lane_for):
    plain = build('puts("42")')
    others = ['puts("43")', 'puts("42"); return 3', 'puts("42"); abort()', "pause()"]
    others.append('puts("42"); fputs("oops", stderr)')
    timings = lane_for(plain).race([plain, *map(build, others)])
    assert [timing.fault for timing in timings] == [
        *(None, "gave other output", "gave another status", "crashed", "hung"),
        "gave other output",
    ]


@pytest.mark.parametrize(
    "command", ["{program} out.txt", "{program} /dev/stdout 1>../out.txt", "{program} $PWD/../o"]
)
def test_a_file_that_the_command_writes_is_output_too(build, lane_for, command):
    plain = build('fputs("42", fopen(words[1], "w"))')
    lane = lane_for(plain, command)
    assert lane.shares_a_cpu == [False]
    wrong, idle = build('fputs("43", fopen(words[1], "w"))'), build("")
    assert [t.fault for t in lane.race([plain, wrong, idle])] == [None, *["gave other output"] * 2]


def test_a_command_that_writes_elsewhere_never_runs_twice_at_once(
    build, lane_for, tmp_path_factory
):
    hidden = tmp_path_factory.mktemp("elsewhere") / "lock"
    plain = build(f'if (!fopen("{hidden}", "wx")) return 1; spin(50000000); remove("{hidden}")')
    lane = lane_for(plain)
    assert lane.shares_a_cpu == [False]
    assert not any(timing.fault for timing in lane.race([plain] * 3))


def test_a_profile_gives_each_functions_share(build, lane_for):
    plain = build("for (volatile long i = 0; i < 15000000; i++); spin(40000000)")
    parts = lane_for(plain).profile(plain).parts
    assert parts["spin"] > parts["main"] > 0.05


@pytest.mark.parametrize(
    ("command", "cause"),
    [("{program}; no-such-tool", "not found"), ("{program} && kill -9 $$", "SIGKILL")],
)
def test_a_command_that_fails_without_a_policy_is_refused(build, lane_for, command, cause):
    with pytest.raises(UserError, match=cause):
        lane_for(build(""), command)
