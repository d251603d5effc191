import json

import pytest

MULTIPLY, ADD = "480fafc0", "4801d8"


def test_eval_scores_both_tools_on_the_same_rows(tree, llearn):
    """Two labels are right, and the third is twice its block's 6 cycles: an error of 50%."""
    root = tree({"labels.csv": f"{ADD},100\n{MULTIPLY},300\n{MULTIPLY * 2},1200\nzz,100\n"})
    done = llearn(
        "blocks", "eval", root / "labels.csv", "--cpu=skylake", "--json", "-o", root / "page.html"
    )
    evaluation = json.loads(done.stdout)
    assert evaluation["unanswered"] == {"llearn": 1, "llvm-mca": 1}
    for score in evaluation["overall"].values():
        assert (score["rows"], score["tau"]) == (3, 1)
        assert score["mape"] == pytest.approx(50 / 3, abs=2)
    assert evaluation["by_kind"]["1 instruction"]["llearn"]["rows"] == 2
    assert (root / "page.html").read_text().count("<svg") == 2
