"""A model's inputs go by name, so features can be added or moved."""

import json

from llearn.core.statistics.boosting import Split
from llearn.policy import Policy
from llearn.policy.plan import Plan, Recipe, RecipeOption

SOURCE = "int g(int); int one(int x) { return g(x) + 1; } int two(int x) { return g(g(x)) + 1; }"


def functions_with_a_frame_pointer(shell, root):
    command = "llearn-cc -Oz -S a.c -o -"
    functions = shell(command, root, LLEARN_POLICY=str(root / "p.json")).stdout.split("# @")[1:]
    return [text.split()[0] for text in functions if "%rsp, %rbp" in text]


def framing_if_over_one(feature):
    option = RecipeOption([Split(feature, 1.5, 1.0, -1.0)], Recipe(frame_pointer=1))
    return [Plan(choose_recipe=[option])]


def test_a_model_gets_the_features_that_its_policy_names(tree, shell, toolchain):
    root = tree({"a.c": SOURCE})
    for names, framed in ((["calls", "loads"], ["two"]), (["loads", "calls"], [])):
        policy = Policy("size", toolchain.version, framing_if_over_one(0), {}, {"function": names})
        policy.save(root / "p.json")
        assert functions_with_a_frame_pointer(shell, root) == framed


def test_a_policy_without_names_has_calls_as_its_second_feature(tree, shell, toolchain):
    root = tree({"a.c": SOURCE})
    Policy("size", toolchain.version, framing_if_over_one(1)).save(root / "p.json")
    stored = json.loads((root / "p.json").read_text())
    del stored["features"]
    (root / "p.json").write_text(json.dumps(stored))
    assert functions_with_a_frame_pointer(shell, root) == ["two"]


def test_a_feature_that_the_plugin_lacks_stops_the_build(tree, shell, toolchain):
    root = tree({"a.c": SOURCE})
    Policy("size", toolchain.version, [], {}, {"function": ["colour"]}).save(root / "p.json")
    done = shell("llearn-cc -Oz -c a.c", root, 2, LLEARN_POLICY=str(root / "p.json"))
    assert "needs the feature colour" in done.stderr
