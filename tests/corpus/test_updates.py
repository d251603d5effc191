"""A rerun notices a change in anything that a compile read, and keeps no passing fault."""

import json
import subprocess
import sys
import time

import pyarrow.parquet as pq
import pytest

from llearn.core import Project
from llearn.corpus import export_ircoder
from llearn.policy import trace_project

USES_N = "#include <n.h>\nint f(void) { return N; }"


def database(flags):
    return {
        "compile_commands.json": [
            {"directory": ".", "file": "a.c", "command": f"cc {flags} -c a.c"}
        ]
    }


@pytest.mark.parametrize(
    ("flags", "source", "first", "then"),
    [
        ("-isystem inc", USES_N, "inc/n.h", "inc/n.h"),
        ("--sysroot=sdk", USES_N, "sdk/usr/include/n.h", "sdk/usr/include/n.h"),
        ("-Ifirst -Iinc", USES_N, "inc/n.h", "first/n.h"),
        ("", '#include "n.h"\n#if __has_include("o.h")\n#include "o.h"\n#endif\nint f(void) { return N; }', "n.h", "o.h"),
    ],
    ids=["isystem", "system header", "shadowing", "has_include"],
)  # fmt: skip
def test_a_changed_or_new_header_is_noticed(
    tree, build, toolchain, tmp_path, flags, source, first, then
):
    def trace():
        trace_project(Project.open(root), tmp_path / "traces", toolchain, keep_objects=True)
        return (tmp_path / "traces/a.c.o").read_bytes()

    root = tree({"a.c": source, first: "#define N 41", **database(flags)})
    before = trace()
    assert (build(root)[0].reused, build(root)[0].reused) == (0, 1)
    tree({then: "#undef N\n#define N 42"})
    assert "ret i32 42" in build(root)[1]["a.c"]["IR_Original"]
    assert trace() != before


def test_a_changed_profile_is_noticed(tree, build, toolchain):
    root = tree({"a.c": "int f(void) { return 1; }", **database("-fprofile-use=p.profdata")})
    for calls in (123, 456):
        (root / "p.txt").write_text(f"f\n24\n1\n{calls}\n")
        toolchain.ask("llvm-profdata", "merge", root / "p.txt", "-o", root / "p.profdata")
        assert f"i64 {calls}" in build(root)[1]["a.c"]["IR_Original"]


def test_a_precompiled_header_hides_none_of_the_headers_in_it(tree, build):
    root = tree({f"{n}.cpp": f"#include <vector>\nint main() {{ return {n}; }}" for n in range(3)})
    folder = build(root, dedup=False)[0].folder
    assert all(
        "bits/stl_vector.h" in files
        for files in pq.read_table(next(folder.glob(".inputs/*")))["files"].to_pylist()
    )
    assert build(root, dedup=False)[0].reused == 3


def test_datasets_never_serves_old_rows(tree, build, llearn, load_dataset, tmp_path):
    for value in (41, 42):
        root = tree({"a.c": f"int f(void) {{ return {value}; }}"})
        corpus = build(root)[0].folder
        export_ircoder(corpus, tmp_path / "text", validation=0)
        llearn("blocks", "extract", root, "-o", tmp_path / "blocks")
        cache = {"cache_dir": str(tmp_path / "cache")}
        assert f"{value}" in load_dataset(corpus, "C", **cache)["Perf_Optimized"]["Source_Code"][0]
        assert f"{value}" in load_dataset(tmp_path / "text", **cache)["train"]["text"][0]
        assert load_dataset(tmp_path / "blocks", **cache)["train"]["hex"][0] == f"b8{value:x}000000"


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_duplicate_stands_in_for_a_file_that_fails(tree, build, jobs):
    text = "".join(f"int v{n} = {n};\n" for n in range(80))
    files = {
        "a.c": f"{text}?",
        "b.c": f"{text}!",
        "c.c": text,
        "d.c": f"{text}int d;",
        "e.c": f"{text}%",
    }
    for compiled in (True, False):
        summary, rows = build(tree(files), jobs)
        assert (list(rows), sum(summary.failures.values()), summary.duplicates["near"]) == (
            ["c.c"],
            2,
            2,
        )
        assert bool(summary.compiled) == compiled


def test_a_full_disk_is_no_failure_of_a_file(tree, build, tmp_path):
    (small := tmp_path / "small").mkdir()
    root = tree({"a.c": "char a[600000] = {1, [599999] = 1};", "b.c": "int b = 1;"})
    script = f"mount -t tmpfs -o size=600k none {small} || exit 77; TMPDIR={small} exec {sys.executable} -m llearn corpus build {root} -o {tmp_path}/corpus"
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script],
        capture_output=True,
        text=True,
    )
    if done.returncode == 77 or done.stderr.startswith("unshare"):
        pytest.skip("this system lets no user mount a small disk")
    assert (done.returncode, "No space left" in done.stderr) == (2, True)
    assert build(root)[0].pairs == {"C": 2}


def test_a_file_cannot_feign_a_full_disk(tree, build):
    summary, _ = build(tree({"a.c": "#error No space left on device", "b.c": "int b = 1;"}))
    assert (summary.pairs, summary.failures) == ({"C": 1}, {"system fault": 1})


def test_a_folder_whose_first_write_failed_is_taken_up(tree, build):
    tree({".llearn.json": "", ".0123.partial": ""}, "corpus")
    assert build(tree({"a.c": "int a = 1;"}))[0].pairs == {"C": 1}


@pytest.mark.slow
def test_a_study_makes_its_damaged_records_again(tree, llearn, tmp_path):
    root, output = tree({"a.c": "int f(int x) { return x * x; }"}), tmp_path / "out"
    first = llearn("study", root, "-o", output).stdout
    for pattern in (".ledger/*.parquet", "traces/*.log", ".ledger/*.json"):
        next(output.glob(pattern)).write_bytes(b"")
        assert llearn("study", root, "-o", output).stdout == first
        assert next(output.glob(pattern)).read_bytes()


def test_damaged_kernels_are_compiled_again(tmp_path):
    script = "import llearn.core.kernel as k, m; m.f.__module__ = 'llearn.blocks'; print(k.kernel(m.f)(20))"
    (tmp_path / "m.py").write_text("def f(x):\n    return x + 1\n")
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=tmp_path, env=env) == b"21\n"
    for pattern in ("*.nbc", "*.nbi", "*.nbi.crc"):
        damaged = next(tmp_path.rglob(pattern))
        damaged.write_bytes(b"")
        assert subprocess.check_output(command, cwd=tmp_path, env=env) == b"21\n"
        assert damaged.read_bytes()


@pytest.mark.slow
def test_a_scheduler_that_dies_gives_one_message(tree, toolchain, tmp_path):
    pytest.importorskip("distributed")
    root, address = (
        tree({f"{n}.c": f"int f{n} = {n};" for n in range(400)}),
        tmp_path / "scheduler.json",
    )
    local = [
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        f"--scheduler-file={address}",
    ]
    roles = {
        "scheduler": ["--port=0"],
        "worker": ["--no-nanny", "--nthreads=1", f"--local-directory={tmp_path}"],
    }
    scheduler, worker = (
        subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.dask_{role}", *local, *more],
            stderr=subprocess.DEVNULL,
        )
        for role, more in roles.items()
    )
    try:
        while not (address.exists() and address.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        command = [
            sys.executable,
            "-m",
            "llearn",
            "corpus",
            "build",
            root,
            "-o",
            tmp_path / "out",
            "--no-dedup",
        ]
        with subprocess.Popen(
            [*command, "--cluster", json.loads(address.read_text())["address"]],
            stderr=subprocess.PIPE,
            text=True,
        ) as build:
            while build.poll() is None and not any(tmp_path.glob("out/.pending/0*")):
                time.sleep(0.05)
            scheduler.kill()
            said = [
                line for line in build.stderr.read().splitlines() if not line.startswith("corpus: ")
            ]
    finally:
        for process in (scheduler, worker):
            process.kill()
            process.wait()
    assert (build.returncode, len(said)) == (2, 2), said
    assert "scheduler" in said[0]


def test_a_row_follows_the_flags_that_were_dropped(tree, build):
    for flag, repairs in (("", []), ("-flto", ["drop -flto"]), ("", [])):
        root = tree({"a.c": "int a = 1;", **database(flag)})
        assert build(root)[1]["a.c"]["repairs"] == repairs


def test_a_row_follows_the_licence_in_its_table(tree, build):
    for licence in ("MIT", "GPL-2.0"):
        line = json.dumps({"path": "a.c", "content": "int a = 1;", "license": licence})
        (row,) = build(tree({"rows.jsonl": line}))[1].values()
        assert row["licence"] == licence


def test_a_confined_run_reuses_no_trace_of_an_unconfined_one(tree, toolchain, tmp_path):
    tree({"n.h": "#define N 1"}, "outside")
    root = tree({"a.c": '#include "../outside/n.h"\nint f(void) { return N; }'})
    for confined in (False, True):
        trace_project(Project.open(root, confined=confined), tmp_path / "traces", toolchain)
        assert (tmp_path / "traces/a.c.log").exists() != confined


@pytest.mark.parametrize("record", ["[1]", '{"files": 3}'])
def test_a_record_of_the_wrong_shape_is_made_again(tree, toolchain, tmp_path, record):
    project = Project.open(tree({"a.c": "int f(int x) { return x * x; }"}))
    trace_project(project, tmp_path / "traces", toolchain)
    log = (tmp_path / "traces/a.c.log").read_bytes()
    (tmp_path / "traces/.ledger/a.c.json").write_text(record)
    trace_project(project, tmp_path / "traces", toolchain)
    assert (tmp_path / "traces/a.c.log").read_bytes() == log
