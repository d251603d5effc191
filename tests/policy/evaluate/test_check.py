import json

import pytest

from llearn.core import Project
from llearn.policy import Budget, Policy, tune_policy


@pytest.mark.slow
@pytest.mark.parametrize("link", [None, "llearn-cc -flto=thin"])
def test_check_names_what_was_edited_removed_and_added(tangled, llearn, toolchain, tmp_path, link):
    policy = tmp_path / "p.json"
    tune_policy(
        Project.open(tangled), "size", policy, toolchain, link=link, budget=Budget(compiles=40)
    )
    plans = Policy.load(policy).plans
    decided = {name for plan in plans for name in (*plan.allocate, *plan.inline, *plan.omit)}
    edited, renamed = sorted(name for name in decided if name.startswith("tangle"))[:2]
    check = ("policy", "check", tangled, "--policy", policy, "--at-least=95")
    assert "100% of the policy still applies" in llearn(*check).stdout

    source = (tangled / "tangle.c").read_text().replace(f"{renamed}(", "other(")
    head = f"{edited}(const unsigned long *p, int n) {{"
    (tangled / "tangle.c").write_text(
        "// A comment moves every line.\n" + source.replace(head, f"{head} n++;")
    )
    found = json.loads(llearn(*check, "--json", status=1).stdout)
    assert (found["edited"], found["gone"], found["new"]) == ([edited], [renamed], ["other"])
    assert found["share"] == pytest.approx(1 - 2 / len(decided))

    other_level = llearn(*check, "--flags=-O2", status=1)
    assert other_level.stdout.startswith("0% of")
    assert "not built for x86_64 -Oz" in other_level.stderr


def test_a_trained_policy_cannot_go_stale(small, llearn):
    assert "policy eval" in llearn("policy", "check", small, "--policy=size", status=2).stderr
