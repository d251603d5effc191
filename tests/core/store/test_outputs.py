"""No output replaces an input or another output."""

import pytest

from llearn.blocks import Predictor, find_model, predict_table, read_blocks
from llearn.core import Project, UserError
from llearn.corpus import build_corpus
from llearn.policy import tune_policy

FILES = {
    "a.c": '#include "a.h"\nint f(int x) { return x * N; }',
    "a.h": "#define N 3",
    "b.csv": "4801d8,100\n",
}


@pytest.mark.parametrize(
    "command",
    [
        "policy tune a.c --goal=size -o a.c",
        "policy tune . --goal=size -o a.h",
        "policy tune . --goal=size -o p.json --html ./p.json",
        "policy train . --goal=speed -o link.c",
        "policy eval . --policy=size --html a.c",
        "blocks measure b.csv -o b.csv",
        "blocks predict b.csv -o hard.csv",
        "study a.c -o .",
    ],
)
def test_a_command_refuses_and_changes_nothing(command, tree, llearn, snapshot, monkeypatch):
    monkeypatch.chdir(root := tree(FILES))
    (root / "link.c").symlink_to("a.c")
    (root / "hard.csv").hardlink_to("b.csv")
    before = snapshot(root)
    assert "name" in llearn(*command.split(), status=2).stderr
    assert snapshot(root) == before


def test_the_python_functions_refuse_too(tree, toolchain, snapshot, tmp_path):
    root = tree(FILES)
    corpus = build_corpus(Project.open(root), tmp_path / "corpus", toolchain).folder
    before = snapshot(tmp_path)
    with pytest.raises(UserError, match="holds the input"):
        build_corpus(Project.open(corpus), corpus, toolchain)
    with pytest.raises(UserError, match="is the input"):
        tune_policy(Project.open(root), "size", root / "a.c", toolchain)
    with pytest.raises(UserError, match="is the input"):
        predict_table(read_blocks(root / "b.csv"), root / "b.csv", Predictor(find_model("skylake")))
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("command", ["doctor --\x1b[2J", "study \x1b[2J -o out", "\x1b[2J"])
def test_a_name_cannot_steer_the_terminal(llearn, command):
    assert "\x1b" not in llearn(*command.split(), status=2).stderr
