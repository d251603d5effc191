"""Tables, duplicates, and runs that are cut short or spread over a cluster."""

import json
import os
import random
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.core import Jobs, Project, UserError
from llearn.core.store.sqlite import scratch_database
from llearn.corpus import Corpus, build_corpus
from llearn.corpus.rows.duplicates import DuplicateIndex


def many(count):
    return {f"f{n:03}.c": f"int f{n}(int x) {{ return x * {n}; }}\n" for n in range(count)}


def program(seed, lines=60):
    names = random.Random(seed).sample(range(10**6), lines)
    return "".join(f"int v{name} = {name};\n" for name in names)


def test_duplicates_are_removed_before_compiling_and_counted(tree, build):
    original = program(1)
    files = {
        "a.c": original,
        "b.c": original.replace("\n", "\r\n"),
        "c.c": original + "this would not compile",
        "d.c": program(2),
        "e.cpp": original,
    }
    summary, rows = build(tree(files))
    assert (list(rows), summary.failures) == (["a.c", "d.c", "e.cpp"], {})
    assert summary.duplicates == {"exact": 1, "near": 1}
    assert build(tree(files), dedup=False)[0].compiled == 2


@given(seed=st.integers(0, 10**6), shared=st.sampled_from([0, 20, 36, 56, 59]))
def test_near_means_most_five_grams_are_shared(seed, shared):
    first, second = program(seed).splitlines(), program(seed + 10**7).splitlines()
    with scratch_database() as database:
        index = DuplicateIndex(database)
        index.admit(0, "\n".join(first), "C")
        found = index.admit(1, "\n".join(first[:shared] + second[shared:]), "C")
    assert found == (("near", 0) if shared / (120 - shared) > 0.7 else None)


@pytest.mark.slow
def test_the_rows_do_not_depend_on_the_jobs(tree, build, snapshot):
    root = tree(many(70) | {"bad.c": "?"})
    one, four = (build(root, jobs, output=f"out{jobs}")[0].folder for jobs in (1, 4))
    assert sorted(snapshot(one).values()) == sorted(snapshot(four).values())


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])
def test_tables_of_source_are_read(tmp_path, build, suffix):
    rows = [
        {"Content": "int a = 1;", "lang": "c", "max_stars_repo_path": "../../x/a.c", "licenses": ["MIT"]},
        {"Content": "int b = 2;", "lang": "C++14 (GCC 5.4.1)", "max_stars_repo_path": None, "licenses": []},
        {"Content": "int c = 3;", "lang": None, "max_stars_repo_path": "/home/ann/c.c", "licenses": []},
        {"Content": "print(1)", "lang": "Python", "max_stars_repo_path": "d.py", "licenses": []},
    ]  # fmt: skip
    table = tmp_path / f"rows{suffix}"
    if suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), table)
    else:
        table.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)))
    summary, made = build(table)
    assert [(row["language"], row["path"], row["licence"]) for row in made.values()] == [
        ("C", "x/a.c", "MIT"),
        ("C", "c.c", None),
        ("C++", "source.cpp", None),
    ]
    assert summary.notes == ("Rows left out as in other languages: 1.",)
    assert build(table)[0].reused == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [("{", "Line 1"), ('{"x": 1}', "no column of source"), ('{"code": "x"}', "its language")],
)
def test_a_bad_table_is_explained(tree, line, cause):
    with pytest.raises(UserError, match=cause):
        Project.open(tree({"rows.jsonl": line}) / "rows.jsonl")


@pytest.mark.slow
def test_a_killed_build_resumes_without_losing_or_repeating_a_row(tree, build, tmp_path):
    files = many(200)
    command = [
        sys.executable,
        "-m",
        "llearn",
        "corpus",
        "build",
        tree(files),
        "-o",
        tmp_path / "corpus",
    ]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        while process.poll() is None and not any(tmp_path.glob("corpus/.pending/0*")):
            time.sleep(0.01)
        process.kill()
    summary, _ = build(tree(files))
    assert 0 < summary.reused < len(files)
    for split in ("Perf_Optimized", "Size_Optimized"):
        assert [row["path"] for row in Corpus(summary.folder).pairs(split)] == list(files)


@pytest.mark.slow
def test_a_write_that_fails_loses_no_row(tree, build, tmp_path):
    """A limit on the size of files stands in for a full disk."""
    big = "".join(f"// {random.Random(n).randbytes(40).hex()}\n" for n in range(4000))
    files = many(70) | {"z.c": f"{big}int z = 1;"}
    command = f"ulimit -f 200; exec {sys.executable} -m llearn corpus build {tree(files)} -o {tmp_path}/corpus"
    done = subprocess.run(["sh", "-c", command], capture_output=True, text=True)
    assert (done.returncode, "free space" in done.stderr) == (2, True)
    summary, rows = build(tree(files))
    assert (summary.reused, list(rows)) == (64, list(files))


@pytest.mark.slow
def test_a_cluster_gives_the_same_rows_though_a_worker_dies(tree, build, toolchain, tmp_path):
    distributed = pytest.importorskip("distributed")
    root = tree(many(210))
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **local) as cluster:
        start = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        options = ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        options += ["--dashboard-address=127.0.0.1:0", f"--local-directory={tmp_path}"]
        workers = [
            subprocess.Popen([*start, *options], stderr=subprocess.DEVNULL) for _ in range(2)
        ]
        try:
            cluster.wait_for_workers(2, timeout=60)

            def kill_one(stage, done, total):
                if (stage, done) == ("corpus", 20):
                    workers[0].kill()

            jobs = Jobs(progress=kill_one, cluster=cluster.scheduler_address)
            build_corpus(Project.open(root), tmp_path / "spread", toolchain, jobs)
            assert workers[0].poll() is not None
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert list(Corpus(tmp_path / "spread").pairs()) == list(build(root)[1].values())
