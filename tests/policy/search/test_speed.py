import json

import pytest

from llearn.core import Jobs, Project
from llearn.policy import Budget, Policy, evaluate_policy, train_policy, tune_policy
from llearn.policy.plan import Plan

VERIFY = "-O2 -mllvm -verify-machineinstrs"


def check_against_plain(shell, root, policy):
    shell(f"llearn-cc {VERIFY} *.c -o plain", root)
    assert not shell(f"llearn-cc {VERIFY} *.c -o other", root, LLEARN_POLICY=str(policy)).stderr
    assert (root / "plain").read_bytes() != (root / "other").read_bytes()
    assert shell("./plain", root).stdout == shell("./other", root).stdout


def test_no_function_gets_worse_and_a_real_build_gains_the_same(
    tangled, shell, toolchain, tmp_path
):
    policy, project = tmp_path / "p.json", Project.open(tangled)
    tuned = tune_policy(project, "speed", policy, toolchain, budget=Budget(compiles=9)).comparison
    assert all(f.score.after <= f.score.before for f in tuned.functions)
    assert tuned.means()["score"].wins >= 3
    again = evaluate_policy([project], policy, toolchain).projects[0]
    assert again.pairs("score") == tuned.pairs("score")
    check_against_plain(shell, tangled, policy)


def test_a_modules_first_function_is_searched_too(tangled, toolchain, tmp_path):
    project = Project.open(tangled / "tangle.c")
    tune_policy(project, "speed", tmp_path / "p", toolchain, budget=Budget(compiles=9))
    assert "tangle0" in Policy.load(tmp_path / "p").plans[0].allocate


@pytest.mark.slow
def test_cycles_can_be_the_objective(llearn, tangled, shell, tmp_path):
    options = ("--goal=speed", "--objective=cycles", "--cpu=skylake", "--builds=30")
    llearn("policy", "tune", tangled, *options, "-o", tmp_path / "p.json")
    check_against_plain(shell, tangled, tmp_path / "p.json")


def test_a_profile_says_which_functions_matter(tangled, shell, toolchain, tmp_path):
    (tangled / "main.c").write_text(
        (tangled / "main.c").read_text().replace("tangle5(p, 500)", "0ul")
    )
    shell("llearn-cc -O2 -fprofile-generate *.c && LLVM_PROFILE_FILE=raw ./a.out", tangled)
    shell(f"{toolchain.tool('llvm-profdata')} merge raw -o {tmp_path}/p.profdata", tangled)
    project = Project.open(tangled, flags=["-O2", f"-fprofile-use={tmp_path}/p.profdata"])
    tune_policy(project, "speed", tmp_path / "p", toolchain, budget=Budget(compiles=9))
    tuned = {name for plan in Policy.load(tmp_path / "p").plans for name in plan.allocate}
    assert tuned
    assert "tangle5" not in tuned


@pytest.mark.slow
def test_training_clones_the_default_resumes_and_improves(tangled, shell, toolchain, tmp_path):
    def interrupt(stage, *_):
        if stage == "train":
            raise KeyboardInterrupt

    arguments, budget = (
        ([Project.open(tangled)], "speed", tmp_path / "p.json", toolchain),
        Budget(compiles=8),
    )
    with pytest.raises(KeyboardInterrupt):
        train_policy(*arguments, Jobs(2, interrupt), budget=budget)
    summary = train_policy(*arguments, budget=budget)
    assert min(summary.agreement.values()) > 0.95
    assert len(summary.curve) == 8
    assert summary.curve[-1] > summary.curve[0]
    check_against_plain(shell, tangled, tmp_path / "p.json")


def test_a_policy_that_changes_nothing_saves_nothing(llearn, tangled, tmp_path):
    Policy("speed", "22.1.0", [Plan()]).save(tmp_path / "same.json")
    options = ("--policy", tmp_path / "same.json", "--link=cc", "--run={program}", "--json")
    found = json.loads(
        llearn("policy", "eval", tangled, *options, "--html", tmp_path / "p.html").stdout
    )
    assert found["runs"]["same_output"]
    nothing = {"saving": 0, "low": 0, "high": 0, "wins": 0, "losses": 0}
    assert found["means"]["score"] == nothing | {"count": 6}
