import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pyarrow.parquet as pq
import pytest

from llearn.core import Project
from llearn.policy import trace_project


@pytest.fixture(scope="module")
def studied(example, llearn, tmp_path_factory):
    output = tmp_path_factory.mktemp("study") / "out"
    summary = json.loads(llearn("study", example, "-o", output, "--cpu=skylake", "--json").stdout)
    return output, summary


def test_a_study_has_all_its_parts(studied, load_dataset):
    output, summary = studied
    assert (summary["pairs"], summary["failures"]) == ({"C": 4, "C++": 1}, [])
    assert len(load_dataset(output / "corpus", "C", split="Perf_Optimized")) == 4
    assert len(list(output.glob("traces/*.log"))) == 5
    blocks = pq.read_table(output / "blocks.parquet").to_pylist()
    assert len(blocks) == summary["blocks"]
    assert all(b["predicted_cycles"] > 0 and b["frequency"] > 0 and b["hex"] for b in blocks)
    chase = max((b for b in blocks if b["function"] == "sum_list"), key=lambda b: b["frequency"])
    assert (chase["predicted_cycles"], chase["bottleneck"], chase["loop"]) == (
        400,
        "dependencies",
        True,
    )


def test_its_traces_are_those_of_a_plain_trace(studied, example, toolchain, tmp_path):
    trace_project(Project.open(example), tmp_path, toolchain)
    for log in studied[0].glob("traces/*.log"):
        assert log.read_bytes() == (tmp_path / log.name).read_bytes()


def test_the_report_is_self_contained_and_says_what_matters(studied):
    page = (studied[0] / "report.html").read_text()
    assert not re.search(r"""(src|href)=["'](?!#)|url\((?!#)|<script""", page)
    text = re.sub(r"<[^>]*>", "", page)
    spills = text[text.index("Where spills happen") : text.index("Outcome")]
    assert "src/stir.c:15" in spills
    assert "text::edit_distance" in text
    assert "sum += node-&gt;value;" in text
    assert "@sum_list(" in text
    assert page.count("<svg") == 3


def test_a_database_is_studied_whole_and_its_tree_is_left_alone(tree, llearn, snapshot, tmp_path):
    flags = "-O1 -g -MD -MF deps.d -save-temps -fconserve-stack -o out.o -c"
    names = ["a.c", "a.c", "copy.c", "data.c", "empty.c", "bad.c"]
    entries = [{"directory": ".", "file": name, "command": f"gcc {flags} {name}"} for name in names]
    code = "int f(int x) { /* <script>alert(1)</script> */ return x * x; }"
    sources = {
        "a.c": code,
        "copy.c": code,
        "data.c": "int t[] = {1};",
        "empty.c": "",
        "bad.c": "<b>",
    }
    root = tree(sources | {"compile_commands.json": entries})
    before = snapshot(root)
    summary = json.loads(llearn("study", root, "-o", tmp_path / "out", "--json").stdout)
    assert snapshot(root) == before
    assert (summary["pairs"], summary["traces"], summary["notes"]) == ({"C": 5}, 5, [])
    assert pq.read_table(tmp_path / "out/failures.parquet")["path"].to_pylist() == ["bad.c"]
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>" not in page


@pytest.mark.slow
def test_a_second_study_follows_an_edit(example, llearn, tmp_path):
    root, output = shutil.copytree(example, tmp_path / "project"), tmp_path / "out"
    llearn("study", root, "-o", output)
    untouched = (output / "traces/src--blur.c.log").stat().st_mtime_ns
    (root / "src/stir.c").unlink()
    (root / "src/scan.c").write_text("int fresh(int x) { return x * x; }")
    llearn("study", root, "-o", output)
    functions = set(pq.read_table(output / "blocks.parquet")["function"].to_pylist())
    assert {"fresh", "blur"} <= functions
    assert not {"stir", "sum_list"} & functions
    assert not (output / "traces/src--stir.c.log").exists()
    assert (output / "traces/src--blur.c.log").stat().st_mtime_ns == untouched


def test_a_project_that_does_not_compile_still_gets_its_report(tree, llearn, tmp_path):
    done = llearn("study", tree({"a.c": "#include <gone.h>"}), "-o", tmp_path / "out", status=1)
    assert "1 missing header" in done.stderr
    assert "gone.h" in (tmp_path / "out/report.html").read_text()
    assert pq.read_table(tmp_path / "out/blocks.parquet").num_rows == 0


def test_another_target_is_traced_without_blocks(tree, llearn, tmp_path):
    root = tree({"a.c": "int f(int x) { return x * x; }"})
    done = llearn(
        "study", root, "-o", tmp_path / "out", "--flags=--target=thumbv7m-none-eabi", "--json"
    )
    summary = json.loads(done.stdout)
    assert (summary["traces"], summary["blocks"]) == (1, 0)
    assert [failure["reason"] for failure in summary["failures"]] == ["not x86-64"]


def test_another_language_gets_blocks_and_traces_from_its_ir(tree, llearn, tmp_path):
    source = "@interface Counter\n@end\nint total(int *p, int n) { int s = 0; while (n--) s += *p++; return s; }"
    files = {"total.m": source} | (
        {"sum.rs": "pub fn sum(v: &[u32]) -> u32 { v.iter().sum() }"}
        if shutil.which("rustc")
        else {}
    )
    llearn("study", tree(files), "-o", tmp_path / "out")
    blocks = pq.read_table(tmp_path / "out/blocks.parquet")
    assert set(blocks["module"].to_pylist()) == files.keys()
    assert {log.name for log in (tmp_path / "out/traces").iterdir()} == {
        f"{name}.log" for name in files
    }


@pytest.mark.parametrize("goal", ["size", "speed"])
def test_tuning_adds_a_policy_and_its_saving(example, llearn, tmp_path, goal):
    found = json.loads(
        llearn(
            "study",
            example / "src/stir.c",
            "--flags=-I" + str(example / "include"),
            "--tune",
            goal,
            "-o",
            tmp_path,
            "--json",
        ).stdout
    )
    assert json.loads((tmp_path / "policy.json").read_text())["goal"] == goal
    before, after = found["tuned"]["total"]["allocated"].values()
    page = (tmp_path / "report.html").read_text()
    assert f"What tuning for {goal} saves" in page
    assert f"{after / before - 1:+.1%}" in page


def test_a_request_to_stop_leaves_no_report_and_no_scratch(tree, tmp_path):
    doubling = "".join(f"#define M{n} M{n - 1} M{n - 1}\n" for n in range(1, 60))
    root, scratch = tree({"slow.c": f"#define M0\n{doubling}M59"}), tmp_path / "scratch"
    scratch.mkdir()
    command = [sys.executable, "-m", "llearn", "study", root, "-o", tmp_path / "out"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        while process.poll() is None and not (
            (tmp_path / "out/corpus").exists() and any(scratch.iterdir())
        ):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert not (tmp_path / "out/report.html").exists()
    assert not any(scratch.iterdir())
