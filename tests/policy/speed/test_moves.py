"""Which moves a search would try first, and which it would not time."""

import pytest

from llearn.core import Jobs, Project
from llearn.core.sampling.sampler import build_sampler
from llearn.policy.compile.builder import Builder
from llearn.policy.compile.link import Linker
from llearn.policy.evaluate.lane import Lane
from llearn.policy.evaluate.workload import Workload
from llearn.policy.plugin import load_plugin
from llearn.policy.speed.building.probes import Prober
from llearn.policy.speed.building.programs import Programs
from llearn.policy.speed.building.variants import Variants
from llearn.policy.speed.hot import Hot
from llearn.policy.speed.moves.making import WEIGH_BRANCHES, MoveMaker
from llearn.policy.speed.moves.weeding import Weeder
from llearn.workflows.cycles import Cycles

SOURCE = """
#include <stdio.h>
static unsigned char bytes[4000], flags[4000];
__attribute__((noinline)) static void work(unsigned char *restrict to, int n, int round) {
  for (int i = 0; i < n; i++) to[i] = to[i] * 3 + round;
  if (round % 4 == 0) flags[round % 4000]++;
}
int main(int count, char **words) {
  for (int round = 0; round < 200000; round++) work(bytes, 3999 + count, round);
  printf("%d %d\\n", bytes[5], flags[8]);
}
"""


@pytest.fixture(scope="module")
def work(toolchain, tmp_path_factory):
    """The one hot function, its profile and its moves by their text, and a weeder."""
    folder, jobs = tmp_path_factory.mktemp("work"), Jobs(2)
    (folder / "a.c").write_text(SOURCE)
    builder, linker = Builder(toolchain, load_plugin(toolchain)), Linker("cc", toolchain)
    programs = Programs(builder, linker, jobs, folder)
    module = programs.prepare(Project.open(folder / "a.c", flags=["-O3"])).units[0].module
    plain = programs.link_plain()
    lane = Lane(
        [Workload.learn("{program}", plain, build_sampler(toolchain), folder / "0")], plain, folder
    )
    split = programs.split(["work"])
    variants = Variants.of(split, builder, linker, folder / "variants")
    [target] = Hot({"work": 1}, {"work": 0}).targets(split, variants, module.limits, jobs)
    recipes = {target.function.symbol: (target.function, target.recipe)}
    [profile] = Prober(variants, lane, jobs).profile(recipes, [])[0].values()
    moves = {move.text: move for move in MoveMaker("x86", 1, lane.seconds, profile, False).others()}
    return target, profile, moves, Weeder(Cycles(toolchain, "skylake"), variants, module, 100)


def test_counters_give_trip_counts_and_weights_and_samples_the_loop(work):
    _, profile, _, _ = work
    [loop] = [number for number, site in enumerate(profile.sites) if site.loop]
    assert profile.trips(loop) == pytest.approx(4000, rel=0.1)
    assert profile.share_of_loop(loop) > 0.8
    [branch] = [n for n, s in enumerate(profile.sites) if s.kind == "branch" and s.place == "a.c:6"]
    assert sorted(profile.weights()[str(branch)]) == pytest.approx([4096 / 3, 4096], rel=0.1)


def test_the_predictor_rules_out_a_scalar_loop_but_no_unrolling(work):
    target, _, moves, weeder = work
    target.progress.recipe = moves[WEIGH_BRANCHES].change(target.recipe)

    def is_hopeless(start, end):
        [move] = [m for text, m in moves.items() if text.startswith(start) and text.endswith(end)]
        return weeder.is_hopeless(target, move, move.change(target.recipe))

    assert is_hopeless("vectorise", "width 1")
    assert not is_hopeless("vectorise", "width 16")
    assert not is_hopeless("unroll", "by 16")
