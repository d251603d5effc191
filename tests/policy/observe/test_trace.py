import subprocess

import numpy as np
import pytest

from llearn.core import Project, UserError
from llearn.policy import read_log, trace_project

COPY = (
    "define void @copy(ptr %a, ptr %b) {\n%v = load i64, ptr %a\nstore i64 %v, ptr %b\nret void\n}"
)


def test_a_traced_object_is_the_stock_one(example, each_toolchain, tmp_path):
    project = Project.open(example)
    summary = trace_project(project, tmp_path, each_toolchain, keep_objects=True)
    assert (summary.logs, summary.failures) == (5, [])
    for module in project.modules:
        clang = [each_toolchain.tool("clang"), *each_toolchain.host_flags]
        stock = subprocess.check_output(
            [*clang, "-O2", "-Iinclude", "-c", module.path, "-o-"], cwd=example
        )
        assert (tmp_path / f"{module.path.replace('/', '--')}.o").read_bytes() == stock


def test_features_are_real_and_the_last_decision_has_the_reward(example, each_toolchain, tmp_path):
    trace_project(Project.open(example), tmp_path, each_toolchain)
    (stir,) = read_log(tmp_path / "src--stir.c.log").functions
    assert stir.name == "stir"
    assert (stir.tensors["li_size"] > 0).all()
    assert (stir.tensors["weight"] > 0).any()
    assert len(set(stir.tensors["stage"])) > 1
    assert (stir.tensors["priority_exact"].astype(np.float32) == stir.tensors["priority"]).all()
    assert np.flatnonzero(stir.rewards).tolist() == [len(stir) - 1]
    assert read_log(tmp_path / "src--tables.c.log").functions == []


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "aarch64-linux-gnu", "riscv64"])
def test_a_load_and_a_store_score_five(tree, toolchain, tmp_path, triple):
    idle = "define void @idle() {\nret void\n}\n"
    root = tree({"copy.ll": f'target triple = "{triple}"\n{idle}{COPY}'})
    trace_project(Project.open(root, languages=["LLVM IR"]), tmp_path / "out", toolchain)
    functions = read_log(tmp_path / "out/copy.ll.log").functions
    assert [(function.name, function.reward) for function in functions] == [("copy", 4 + 1)]


def test_unoptimised_code_is_a_failure_with_a_remedy(example, llearn, tmp_path):
    done = llearn("policy", "trace", example / "src/scan.c", "-o", tmp_path, "--flags",
                  f"-O0 -I{example}/include", status=1)  # fmt: skip
    assert "--flags=-O2" in done.stderr


def test_an_update_removes_only_its_own_logs(tree, toolchain, tmp_path):
    root = tree({"a.c": "int a(int x) { return x * x; }", "b.c": "int b;"})
    output = tmp_path / "out"
    trace_project(Project.open(root), output, toolchain)
    (output / "mine.log").write_text("mine")
    (root / "b.c").unlink()
    trace_project(Project.open(root), output, toolchain)
    assert sorted(path.name for path in output.glob("*.log")) == ["a.c.log", "mine.log"]
    (output / "c.c.log").write_text("also mine")
    with pytest.raises(UserError, match="in the way"):
        trace_project(Project.open(tree({"c.c": "int c;"})), output, toolchain)
    assert (output / "c.c.log").read_text() == "also mine"
