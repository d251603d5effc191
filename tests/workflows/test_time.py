"""A study with a run, a recording or a compiler's profile says where the time goes."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from llearn.core import UserError

SOURCES = {
    "mix.h": """\
static inline unsigned mix(unsigned x, unsigned by) {
  return x / by + 77777777; /* <b>slow</b> */
}
""",
    "hot.c": """\
#include "mix.h"
__attribute__((noinline)) static unsigned work(unsigned x, unsigned by, int n) {
  for (int i = 0; i < n; i++)
    x = mix(x, by);
  return x;
}
unsigned (*hot)(unsigned, unsigned, int) = work;
""",
    "warm.c": """\
__attribute__((noinline)) static unsigned work(unsigned x, unsigned by, int n) {
  for (int i = 0; i < n; i++)
    x = x * x + by;
  return x;
}
unsigned (*warm)(unsigned, unsigned, int) = work;
void never(volatile int *p, int n) {
  for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int k = 0; k < n; k++) *p /= k;
}
""",
    "main.c": """\
#include "workload.h"
extern unsigned (*hot)(unsigned, unsigned, int), (*warm)(unsigned, unsigned, int);
int main(void) {
  FOR(0.45, hot(1, 3, 2000));
  FOR(0.15, warm(1, 3, 2000));
}
""",
}


def table(summary, name):
    return pq.read_table(summary.folder / f"{name}.parquet").to_pylist()


def shares(summary):
    return {(row["module"], row["function"]): row["share"] for row in table(summary, "functions")}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("time") / "project"
    folder.mkdir()
    for name, text in SOURCES.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def program(root, build):
    return build(root, "gcc -O2 -g")


@pytest.fixture(scope="module")
def sampled(root, program, studying):
    return studying(
        root,
        run=f"API_TOKEN=hunter2 {program} # <u> --passwd  hunter2 -key hunter2 Token: hunter2 {Path.home()}/input",
    )


def test_functions_of_one_name_each_get_their_own_share(sampled, program):
    found = shares(sampled)
    assert (found["hot.c", "work"], found["warm.c", "work"]) == pytest.approx(
        (0.75, 0.25), abs=0.06
    )
    assert found["warm.c", "never"] == 0
    assert {
        (row["file"], row["line"])
        for row in table(sampled, "functions")
        if row["function"] == "work"
    } == {("hot.c", 2), ("warm.c", 1)}
    assert sum(found.values()) == pytest.approx(1)
    symbols = subprocess.check_output(["nm", "-S", program], text=True)
    sizes = sorted(int(size, 16) for size in re.findall(r"(\w+) t work$", symbols, re.M))
    assert (
        sorted(row["bytes"] for row in table(sampled, "functions") if row["function"] == "work")
        == sizes
    )


def test_blocks_that_ran_are_the_programs_own(sampled, program):
    blocks = table(sampled, "blocks")
    hottest = max(blocks, key=lambda block: block["share"])
    assert (hottest["module"], hottest["file"], hottest["loop"]) == ("hot.c", "hot.c", True)
    assert hottest["share"] == pytest.approx(shares(sampled)["hot.c", "work"], abs=0.01)
    assert bytes.fromhex(hottest["hex"]) in program.read_bytes()
    assert (
        len({(b["module"], b["function"], b["offset"]) for b in blocks})
        == len(blocks)
        == sampled.blocks
    )
    assert {block["share"] for block in blocks if block["function"] == "never"} == {0}


def test_the_page_opens_with_advice_and_shows_the_loop(sampled, section):
    page = sampled.report.read_text()
    anchors = re.findall(r'<h2 id="(\w+)"', page)
    assert anchors[:4] == ["first", "functions", "loops", "size"]
    assert "1. A division in the loop" in section(sampled, "first")
    assert "guess" not in section(sampled, "first")
    assert "never" not in section(sampled, "functions")
    loop = section(sampled, "loop-1")
    assert re.search(r"\n 2 +\d+% +return x / by", loop)
    assert re.search(r"\d+% mix inlined hot.c:4", loop)
    assert "divl" in loop
    assert "cycles per iteration are predicted" in loop
    assert "<b>slow" not in page
    assert "<u>" not in page
    assert "API_TOKEN=… " in page
    assert "hunter2" not in page
    assert "~/input" in page


def test_clangs_blocks_keep_their_frequencies_if_the_program_has_them(root, build, studying):
    summary = studying(root, run=str(build(root, "llearn-cc -O2")))
    hottest = max(table(summary, "blocks"), key=lambda block: block["share"])
    assert (hottest["file"], hottest["frequency"] > 1) == ("hot.c", True)
    assert summary.hot_spots.advice[0].where == "mix.h:2"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")
def test_a_recording_gives_the_same_answer_on_the_command_line(root, program, llearn, tmp_path):
    record = [
        "perf",
        "record",
        "-q",
        "--no-buildid-cache",
        "-e",
        "cpu-clock",
        "-o",
        tmp_path / "perf.data",
        program,
    ]
    if subprocess.run(record).returncode:
        pytest.skip("this system refuses perf events")
    command = ["study", root, "--profile", tmp_path / "perf.data", "-o", tmp_path / "out"]
    summary = json.loads(llearn(*command, "--json").stdout)
    assert summary["ranking"] == "measured"
    assert summary["hot_spots"]["functions"][0]["share"] == pytest.approx(0.75, abs=0.06)
    assert re.match(
        r" *\d\d\.\d%  work +hot.c:2\n.*mix.h:2: A division", llearn(*command).stdout, re.S
    )


def test_a_copy_of_the_project_shows_its_lines_only_where_they_are_the_same(
    root, program, studying, section, tmp_path
):
    copy = shutil.copytree(root, tmp_path / "copy")
    (copy / "mix.h").write_text(f"\n{SOURCES['mix.h']}")
    loop = section(studying(copy, run=str(program)), "loop-1")
    assert "x = mix(x, by);" in loop
    assert "x / by" not in loop


def test_a_source_that_is_newer_than_the_program_is_named(root, build, studying, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy")
    program = build(copy, "gcc -O2 -g")
    os.utime(program, (1e9, 1e9))
    assert any("hot.c is newer than" in note for note in studying(copy, run=str(program)).notes)


@pytest.mark.parametrize(
    ("command", "cause", "remedy"),
    [
        ("{stripped}", "has no symbols", "-g"),
        ("echo why >&2; exit 3", "status 3.*\nwhy", "true"),
        ("true", "too short", "larger input"),
    ],
)
def test_a_run_that_tells_nothing_leaves_an_earlier_study_alone(
    root, build, sampled, llearn, snapshot, command, cause, remedy
):
    before = snapshot(sampled.folder)
    command = command.format(stripped=build(root, "gcc -O2 -s"))
    done = llearn("study", root, "--run", command, "-o", sampled.folder, status=2)
    assert re.search(f"{cause}.*\n.*{remedy}", done.stderr)
    assert snapshot(sampled.folder) == before


def test_a_run_and_a_recording_are_not_taken_together(root, studying):
    with pytest.raises(UserError, match="Drop one"):
        studying(root, run="true", profile="perf.data")


def test_without_a_run_the_page_says_first_that_it_guesses(root, program, studying, section):
    summary = studying(root)
    assert re.search(r"is a guess.*--run", section(summary, "first"), re.S)
    assert set(shares(summary).values()) == {None}
    assert {block["share"] for block in table(summary, "blocks")} == {None}
    assert summary.hot_spots.advice == []


PROFILED = """\
#include <stdio.h>
#define KERNEL __attribute__((noinline))
unsigned char row[100003], raw[100000];
KERNEL void unfilter(unsigned char *row, unsigned char *raw, int n, int step) {
  for (int k = step; k < n; k++)
    row[k] = raw[k] + row[k - step];
}
KERNEL void often(volatile int *p) { *p = 1000 / (*p | 1); }
KERNEL void once(volatile int *p) { for (int i = 0; i < 1000; i++) *p = 1000 / (*p | 1); }
KERNEL void never(volatile int *p, int n) { while (n--) for (int i = 0; i < n; i++) *p /= i; }
int main(int count, char **arguments) {
  int x = 1;
  for (int i = 0; i < 1000; i++) unfilter(row, raw, 100000, count + 2);
  for (int i = 0; i < 100000; i++) often(&x);
  once(&x);
  if (count > 5) never(&x, count);
  printf("%d\\n", row[999]);
}
"""


def test_a_compilers_profile_weighs_by_calls_and_lists_only_what_ran(
    tree, build, studying, section, toolchain, tmp_path
):
    root = tree({"main.c": PROFILED})
    subprocess.run(
        [build(root, "llearn-cc -O2 -fprofile-generate")],
        check=True,
        env={"LLVM_PROFILE_FILE": tmp_path / "raw"},
    )
    toolchain.ask("llvm-profdata", "merge", tmp_path / "raw", "-o", tmp_path / "p.profdata")
    summary = studying(root, ["-O2", f"-fprofile-use={tmp_path}/p.profdata"])
    ranked = [(f.function, f.calls) for f in summary.hot_spots.functions if f.function != "main"]
    assert ranked == [("unfilter", 1000), ("often", 100000), ("once", 1)]
    assert "never" not in section(summary, "functions").replace("that never ran", "")
    assert set(shares(summary).values()) == {None}
    loop = section(summary, "loop-1")
    assert "addb" in loop
    assert "xmm" not in loop


def test_a_profile_that_was_not_merged_is_named_with_the_remedy(tree, studying):
    root = tree({"a.c": "int f(void) { return 1; }", "a.profraw": b"\x81rforpl\xff" + bytes(200)})
    (failure,) = studying(root, [f"-fprofile-use={root}/a.profraw"]).failures
    assert (failure.reason, "llvm-profdata merge" in failure.headline) == (
        "unreadable profile",
        True,
    )


def test_another_projects_program_is_not_taken_for_this_ones(program, tree, studying):
    other = tree({"main.c": "int main(void) { return 0; }"})
    assert "None of the project's functions ran" in studying(other, run=str(program)).notes[0]
