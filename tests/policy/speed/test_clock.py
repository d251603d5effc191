"""`tune --run`, on a program with a branch that no predictor can guess."""

import json
import re
import sys
from pathlib import Path

import pytest

from llearn.core import Jobs, Project
from llearn.policy import Budget, Policy, tune_policy
from llearn.policy.compile.builder import Builder
from llearn.policy.plugin import load_plugin

KEEP = """
int keep(const unsigned *from, int n, unsigned *to) {
  int kept = 0;
  for (int i = 0; i < n; i++)
    if (from[i] >> 31) to[kept++] = from[i];
  return kept;
}
"""
MAIN = """
#include <stdio.h>
#include <stdlib.h>
int keep(const unsigned *, int, unsigned *);
static unsigned from[100000], to[100000];
int main(int count, char **words) {
  unsigned seed = atoi(words[1]), sum = 0;
  for (int i = 0; i < 100000; i++) from[i] = seed = seed * 1664525 + 1013904223;
  for (int round = 0; round < 60; round++) sum += to[keep(from, 100000 - round, to) / 2] + round;
  printf("%u\\n", sum);
}
"""
REFUSE = Path(__file__).parents[2] / "core/sampling/programs/refuse.c"
SPEED = ("--goal=speed", "--flags=-O3", "--link=llearn-cc")


@pytest.fixture
def filtering(tree, monkeypatch):
    kept = '__attribute__((used)) static const char version[] = "1";\n'
    root = tree({"keep.c": KEEP + kept, "main.c": MAIN + kept})
    monkeypatch.chdir(root)
    return root


def steps_of(policy):
    return [step for plan in Policy.load(policy).plans for step in plan.steps()]


@pytest.mark.slow
def test_the_gain_is_found_explained_and_built_again(filtering, llearn, shell):
    runs = ("--run={program} 1", "--run={program} 2", "--held-out={program} 3")
    options = ("--compiles=12", "-o", "p.json", "--html", "p.html")
    told = llearn("policy", "tune", filtering, *SPEED, *runs, *options).stdout
    assert re.search(r"keep +if-convert branch \d+ \(keep.c:5\)", told)
    before, after, gain, low, high = map(
        float, re.findall(r"-?[\d.]+", re.search(r"tuned (.*)\{program\} 3 \(held out", told)[1])
    )
    assert 30 < low <= gain <= high
    assert 100 * (before / after - 1) == pytest.approx(gain, abs=0.5)
    assert f"{gain}% faster on the held-out command" in told
    assert "-flto -fprofile-use" in told
    assert "if-convert" in (filtering / "p.html").read_text()

    policy = str(filtering / "p.json")
    for name in ("one", "two"):
        assert not shell(f"llearn-cc -O3 *.c -o {name}", filtering, LLEARN_POLICY=policy).stderr
    assert (filtering / "one").read_bytes() == (filtering / "two").read_bytes()
    shell("llearn-cc -O3 *.c -o plain", filtering)
    assert shell("./one 4", filtering).stdout == shell("./plain 4", filtering).stdout
    assert "cmov" in shell("objdump --disassemble=keep one", filtering).stdout


@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
def test_a_recorded_build_with_lto_a_profile_and_an_archive(
    filtering, llearn, shell, toolchain, lto
):
    shell("llearn-cc -O3 -fprofile-generate *.c && LLVM_PROFILE_FILE=raw ./a.out 1", filtering)
    shell(f"{toolchain.tool('llvm-profdata')} merge raw -o p.profdata", filtering)
    cc = f"llearn-cc -O3 {lto} -fprofile-use=p.profdata"
    build = (
        f"{cc} -c *.c && {toolchain.tool('llvm-ar')} rcs k.a keep.o && {cc} -s main.o k.a -o app"
    )
    shell(build, filtering, LLEARN_RECORD=str(filtering / "db.json"))
    plain, printed = (filtering / "app").read_bytes(), shell("./app 5", filtering).stdout
    options = ("--goal=speed", "--run={program} 1", "--compiles=12", "-o", "p.json", "--json")
    speed = json.loads(llearn("policy", "tune", "db.json", *options).stdout)["speed"]
    assert speed["is_faster"]
    assert speed["gain"]["low"] > 0.3
    assert not speed["stock"]
    built = shell(build, filtering, LLEARN_POLICY=str(filtering / "p.json"))
    assert not built.stdout + built.stderr
    assert shell("objdump -d app", filtering).stdout.count("cmov")
    assert (filtering / "app").read_bytes() != plain
    assert shell("./app 5", filtering).stdout == printed


@pytest.mark.slow
def test_an_interrupted_search_carries_on_on_a_cluster(filtering, toolchain):
    distributed = pytest.importorskip("distributed")

    def interrupt(stage, *_):
        if re.match(r"tune: [1-9]\d", stage):
            raise KeyboardInterrupt

    arguments = (Project.open(filtering, flags=["-O3"]), "speed", "p.json", toolchain)
    options = {"budget": Budget(compiles=25), "link": "cc", "runs": ["{program} 1"]}
    with pytest.raises(KeyboardInterrupt):
        tune_policy(*arguments, Jobs(2, interrupt), **options)
    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp", "processes": False}
    with distributed.LocalCluster(n_workers=1, **local) as cluster:
        summary = tune_policy(*arguments, Jobs(cluster=cluster.scheduler_address), **options)
    assert any(note.startswith("Carried on") for note in summary.notes)
    assert summary.curve == sorted(summary.curve)
    assert any(step.startswith("predicate") for step in steps_of("p.json"))


@pytest.mark.slow
def test_a_shared_library_is_tuned_by_a_program_that_loads_it(filtering, llearn, shell):
    build = "llearn-cc -O3 -fPIC -c keep.c && llearn-cc -shared keep.o -o libkeep.so"
    shell(build, filtering, LLEARN_RECORD=str(filtering / "db.json"))
    shell("llearn-cc -O3 main.c ./libkeep.so -o app", filtering)
    options = ("--run=LD_PRELOAD={program} ./app 1", "--compiles=12", "-o", "p.json", "--json")
    speed = json.loads(llearn("policy", "tune", "db.json", "--goal=speed", *options).stdout)[
        "speed"
    ]
    assert speed["gain"]["low"] > 0.3
    shell(build, filtering, LLEARN_POLICY=str(filtering / "p.json"))
    assert "cmov" in shell("objdump --disassemble=keep libkeep.so", filtering).stdout


@pytest.mark.slow
def test_threads_are_timed_by_the_wall_clock_though_perf_events_are_refused(filtering, shell):
    threads = """#include <pthread.h>
      static void *work(void *out) {
        for (int round = 0; round < 60; round++) keep(from, 100000 - round, out); return 0; }
      int main(void) {
        static unsigned other[100000]; unsigned seed = 1; pthread_t thread;
        for (int i = 0; i < 100000; i++) from[i] = seed = seed * 1664525 + 1013904223;
        pthread_create(&thread, 0, work, other); work(to); pthread_join(thread, 0);
        printf("%u %u", to[9], other[9]); usleep(30000); }"""
    head = "#include <unistd.h>\n" + MAIN.partition("int main")[0]
    (filtering / "main.c").write_text(head + threads)
    shell(f"llearn-cc {REFUSE} -o ../refuse", filtering)
    options = "--goal=speed --flags=-O3 --link='cc -pthread' --run={program} --compiles=12"
    told = shell(
        f"../refuse {sys.executable} -m llearn policy tune . {options} -o p.json", filtering
    )
    assert "wall time" in told.stdout
    assert any(step.startswith("predicate") for step in steps_of("p.json"))


@pytest.mark.slow
def test_trials_with_other_output_are_dropped_and_counted(filtering, llearn):
    run = "--run={program} 1; objdump --disassemble=keep {program} | grep -c cmov || true"
    options = (run, "--compiles=8", "-o", "p.json", "--json")
    speed = json.loads(llearn("policy", "tune", filtering, *SPEED, *options).stdout)["speed"]
    assert speed["dropped"]["gave other output"] >= 1
    assert not any(step.startswith("predicate") for step in steps_of("p.json"))


def test_stock_flags_are_named_if_they_gain_as_much(tree, llearn):
    main = """#include <stdio.h>\nint step(int);
      int main(void) { int s = 0; for (int i = 0; i < 15000000; i++) s += step(i); printf("%d", s); }"""
    root = tree({"main.c": main, "step.c": "int step(int i) { return i & 1; }"})
    options = ("--run={program}", "--compiles=4", "-o", root / "p.json")
    assert "Without llearn, -flto gains" in llearn("policy", "tune", root, *SPEED, *options).stdout


def test_a_program_that_only_waits_gets_a_policy_that_changes_nothing(tree, llearn, shell):
    root = tree({"main.c": "#include <unistd.h>\nint main(void) { usleep(15000); }"})
    options = ("--run={program}", "--minutes=0.2", "-o", root / "p.json")
    assert "keeps LLVM's own" in llearn("policy", "tune", root, *SPEED, *options).stdout
    shell("llearn-cc -O3 main.c -o plain", root)
    shell("llearn-cc -O3 main.c -o tuned", root, LLEARN_POLICY=str(root / "p.json"))
    assert (root / "plain").read_bytes() == (root / "tuned").read_bytes()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--link=cc", "--run=./a.out 1"], "where the program goes"),
        (["--run={program} 1"], "no link"),
        (["--link=cc"], "go with a command"),
        (["--link=cc", "--run={program} 1", "--held-out={program} 1"], "the same as"),
        (["--link=cc", "--run={program} 1", "--objective=score"], "objective is run time"),
        (["--link=cc", "--run={program}"], "SIGSEGV"),
        (["--link=cc", "--run={program} 1; date +%N"], "each time"),
    ],
)
def test_a_mistake_is_named(filtering, llearn, options, cause):
    done = llearn("policy", "tune", filtering, "--goal=speed", *options, "-o", "p.json", status=2)
    assert cause in done.stderr
    assert not (filtering / "p.json").exists()


@pytest.mark.slow
def test_a_study_shows_the_gain(filtering, llearn, shell):
    shell("llearn-cc -O2 -g *.c -o app", filtering)
    run = "--run=TOKEN=hush; for i in 1 2 3 4 5; do ./app $i; done"
    options = ("--tune=speed", "--link=llearn-cc", run, "--minutes=0.5", "-o", "../out", "--json")
    found = json.loads(llearn("study", filtering, *options).stdout)
    assert found["tuned"]["speed"]["is_faster"]
    page = (filtering.parent / "out/report.html").read_text()
    assert "if-convert branch" in page
    assert "hush" not in page


def test_a_study_builds_the_program_for_a_command_with_a_place_for_it(filtering, llearn):
    run = "--run=for i in 1 2 3 4 5 6 7 8; do {program} $i; done"
    told = llearn("study", filtering, "--link=cc", run, "-o", "../out").stdout
    assert re.match(r" *\d+.\d%  keep +keep.c:", told)


def test_a_profile_applies_to_static_functions_however_the_build_names_their_file(
    tree, shell, toolchain
):
    source = """__attribute__((noinline)) static int half(int x) { return x / 2; }
      int main(void) { int s = 0; for (volatile int i = 0; i < 77; i++) s += half(i); return !s; }"""
    root = tree({"src/a.c": source})
    shell("llearn-cc -O2 -fprofile-generate $PWD/src/a.c && LLVM_PROFILE_FILE=raw ./a.out", root)
    shell(f"{toolchain.tool('llvm-profdata')} merge raw -o p.profdata", root)
    record = str(root / "db.json")
    shell("llearn-cc -O2 -fprofile-use=p.profdata -c $PWD/src/a.c", root, LLEARN_RECORD=record)
    [module] = Project.open(record).modules
    build = Builder(toolchain, load_plugin(toolchain)).build(module, None)
    assert build.report.scores["half"].calls == 77
