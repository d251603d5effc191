"""A user's mistake ends with status 2 and one message: a line of cause and a line of remedy."""

import json
import subprocess
import sys

import pytest


@pytest.fixture
def refusal(llearn):
    def run(*arguments, **env):
        done = llearn(*arguments, status=2, **env)
        cause, remedy = done.stderr.splitlines()
        assert done.stdout == ""
        return cause, remedy

    return run


def test_no_llvm(refusal, llearn, example, tmp_path):
    bare = {"PATH": str(tmp_path), "XDG_DATA_HOME": str(tmp_path), "LLEARN_LLVM": ""}
    cause, remedy = refusal("study", example, "-o", tmp_path / "out", **bare)
    assert "No LLVM" in cause
    assert "llearn setup" in remedy
    assert not (tmp_path / "out").exists()
    check = json.loads(llearn("doctor", "--json", status=1, **bare).stdout)["checks"][0]
    assert (check["ok"], check["remedy"]) == (False, remedy)


def test_a_wrong_llvm(refusal, example, tree, tmp_path):
    prefix = tree({"bin/clang": "#!/bin/sh\necho Debian clang version 14.0.6"})
    (prefix / "bin/clang").chmod(0o755)
    cause, remedy = refusal("study", example, "-o", tmp_path / "out", "--llvm", prefix)
    assert "is LLVM 14.0.6" in cause
    assert "LLVM 22" in remedy
    assert (
        "no clang in"
        in refusal("study", example, "-o", tmp_path / "out", LLEARN_LLVM="/nowhere")[0]
    )


def test_an_empty_folder(refusal, tmp_path):
    assert "holds no" in refusal("study", tmp_path, "-o", tmp_path / "out")[0]


def test_a_broken_database(refusal, tree, tmp_path):
    root = tree({"compile_commands.json": "[\n{,"})
    cause, remedy = refusal("study", root, "-o", tmp_path / "out")
    assert "line 2" in cause
    assert "cmake" in remedy


@pytest.mark.parametrize("command", ["study", "corpus build", "policy trace"])
def test_an_output_folder_with_other_files(refusal, example, tree, snapshot, command):
    theirs = tree({"report.html": "mine", "README.md": "mine"})
    before = snapshot(theirs)
    assert "did not write" in refusal(*command.split(), example, "-o", theirs)[0]
    assert snapshot(theirs) == before


def test_an_output_that_is_no_table(refusal, example, tree):
    source = tree({"a.c": "int a;"}) / "a.c"
    assert ".parquet" in refusal("blocks", "extract", example, "-o", source)[1]
    assert source.read_text() == "int a;"


def test_an_unknown_cpu(refusal):
    assert "skylack" in refusal("blocks", "predict", "90", "--cpu", "skylack")[0]


def test_an_unknown_option(llearn):
    assert "--bogus" in llearn("doctor", "--bogus", status=2).stderr


def test_help_imports_nothing_heavy():
    script = "import sys; from llearn.cli import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pyarrow", "numba", "jinja2"} & set(loaded)
