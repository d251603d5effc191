import json

import pytest

from llearn.cli.blocks.mca_options import respell
from llearn.core import UserError


@pytest.mark.parametrize(
    ("given", "meant", "noted"),
    [
        ("-mcpu haswell -mtriple=x86_64-unknown-unknown -o - a.s", "--cpu=haswell a.s", []),
        ("-bottleneck-analysis --all-views --explain -json", "--explain --json", []),
        ("-resource-pressure=false -instruction-info=0 -dispatch=0 -o b.csv", "--output=b.csv", []),
        ("-iterations 300 a.s -timeline -mattr -avx", "a.s", ["-iterations", "-timeline", "-mattr"]),
        ("--lqueue=8 -noalias --loop", "--loop", ["-lqueue", "-noalias"]),
    ],
)  # fmt: skip
def test_an_option_is_respelled_or_gets_a_note(capsys, given, meant, noted):
    assert respell(["blocks", "predict", *given.split()])[2:] == meant.split()
    notes = capsys.readouterr().err.splitlines()
    assert [note.partition(" does not apply: ")[0] for note in notes] == noted


@pytest.mark.parametrize("option", ["-dispatch=2", "-noalias=false", "-mtriple=aarch64"])
def test_an_option_that_would_change_the_answer_is_refused(option):
    with pytest.raises(UserError):
        respell(["blocks", "predict", option])


def test_a_scripts_command_line_runs(llearn):
    options = ["-mcpu=skylake", "-iterations=100", "-all-stats", "-json", "-o", "-"]
    done = llearn("blocks", "predict", *options, stdin="480fafc0")
    (block,) = json.loads(done.stdout)["blocks"]
    assert block["cycles_per_iteration"] == pytest.approx(3, rel=0.03)


def test_a_block_too_long_to_explain_says_so(llearn, tmp_path):
    reason = "it has 1,001 instructions, and the limit is 1,000"
    assert reason in llearn("blocks", "predict", "--explain", stdin="90" * 1001).stdout
    done = llearn("blocks", "predict", "-o", tmp_path / "why.html", stdin="90" * 1001)
    assert reason in done.stderr
    assert reason in (tmp_path / "why.html").read_text()
