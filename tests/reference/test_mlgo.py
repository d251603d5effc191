import json
import subprocess
import sys

import pytest

from llearn.core import Project
from llearn.policy import read_log, trace_project

pytestmark = pytest.mark.reference


def test_the_trace_of_llvms_test_is_llvms_reference(sources, each_toolchain, llearn, tmp_path):
    inputs = sources / "llvm/test/CodeGen/MLRegAlloc/Inputs"
    llearn("policy", "trace", inputs / "input.ll", "-o", tmp_path, "--llvm", each_toolchain.prefix)
    (ours,) = read_log(tmp_path / "input.ll.log").functions
    (theirs,) = read_log(inputs / "reference-prio-log-noml.txt").functions
    assert len(ours) == 69
    assert ours.tensors["priority"].tolist() == theirs.tensors["priority"].tolist()
    assert ours.rewards.tolist() == theirs.rewards.tolist()


def test_llvms_reader_reads_every_log_of_lua(sources, each_toolchain, tmp_path):
    project = Project.open(sources / "projects/lua")
    trace_project(project, tmp_path / "out", each_toolchain, keep_objects=True)
    reader = [sys.executable, sources / "llvm/lib/Analysis/models/log_reader.py"]
    for module in project.modules:
        stem = tmp_path / "out" / module.path.replace("/", "--")
        clang = [each_toolchain.tool("clang"), *each_toolchain.host_flags, "-O2", "-c", "-o-"]
        stock = subprocess.check_output([*clang, module.path], cwd=project.root)
        assert stem.with_suffix(".c.o").read_bytes() == stock
        ours = read_log(f"{stem}.log").functions
        (tmp_path / "text").write_bytes(subprocess.check_output([*reader, f"{stem}.log"]))
        theirs = read_log(tmp_path / "text").functions if ours else []
        assert [(f.name, f.decisions()) for f in ours] == [(f.name, f.decisions()) for f in theirs]


def test_the_older_text_form(data, llearn):
    shown = llearn("policy", "show", data / "samples/priority-log-sequence-example.txt", "--json")
    (function,) = json.loads(shown.stdout)["functions"]
    assert (function["name"], len(function["decisions"])) == ("SyFgets", 67)
    assert function["reward"] == pytest.approx(36.6412773)
