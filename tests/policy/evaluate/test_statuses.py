"""Status 0 means that a policy was made or judged for the program that the user has."""

import json
import shutil

import pytest

from llearn.core import Project
from llearn.policy import Budget, Policy, evaluate_policy, tune_policy

MAIN = "#include <stdio.h>\nint main(int count, char **words) { puts(words[0]); }\n"


@pytest.mark.parametrize("link", [[], ["--link", "cc"]])
def test_tuning_fails_if_most_files_do(tree, llearn, tmp_path, link):
    root = tree({"main.c": MAIN, "a.c": "?", "b.c": "?"})
    done = llearn(
        "policy", "tune", root, "--goal=size", "--compiles=3", "-o", tmp_path / "p", *link, status=1
    )
    assert "2 failures" in done.stderr


def test_a_link_that_lacks_a_failed_file_names_that_file(tree, llearn, tmp_path):
    root = tree({"main.c": "int f(void); int main() { return f(); }", "f.c": "int f(void) { ? }"})
    for command in (["tune", "--goal=size", "-o", tmp_path / "p"], ["eval", "--policy=size"]):
        assert "f.c" in llearn("policy", *command, root, "--link=cc", status=1).stderr


def test_a_program_may_print_its_own_name(tree, llearn):
    done = llearn(
        "policy", "eval", tree({"main.c": MAIN}), "--policy=size", "--link=cc", "--run={program}"
    )
    assert "print the same" in done.stdout


@pytest.mark.parametrize(
    "run", ["cksum {program}", "sh -c '! objdump --disassemble=use3 {program} | grep -q rsp,.rbp'"]
)
def test_another_output_or_status_is_a_failure(small, llearn, tmp_path, run):
    Policy("size", "22.1.0", [{"allocate": {"*": {"frame_pointer": 1}}}]).save(tmp_path / "p.json")
    arguments = ("--policy", tmp_path / "p.json", "--link=cc", "--run", run, "--json")
    found = json.loads(llearn("policy", "eval", small, *arguments, status=1).stdout)
    assert found["runs"]["same_output"] is False
    assert found["problems"] == ["The program does something else under the policy."]


def test_valgrinds_own_reason_is_given(tree, llearn):
    if not shutil.which("valgrind"):
        pytest.skip("valgrind is not installed")
    root = tree({"main.c": MAIN})
    done = llearn(
        "policy",
        "eval",
        root,
        "--policy=size",
        "--link=cc",
        "--run={program}",
        VALGRIND_OPTS="--bogus",
    )
    assert "not counted. valgrind said:" in done.stdout
    assert "--bogus" in done.stdout


def test_a_tuned_policy_has_seen_its_project(small, tangled, toolchain, tmp_path):
    tune_policy(
        Project.open(small), "size", path := tmp_path / "p", toolchain, budget=Budget(compiles=6)
    )
    projects = [Project.open(shutil.copytree(small, tmp_path / "copy")), Project.open(tangled)]
    assert evaluate_policy(projects, path, toolchain).seen == ["copy"]
    # The first release recorded no digests of the sources.
    tuned = Policy.load(path)
    Policy(tuned.goal, tuned.llvm, tuned.plans, {"tuned_on": "project"}).save(path)
    assert evaluate_policy(projects, path, toolchain).seen == ["copy"]
