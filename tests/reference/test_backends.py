import json
import subprocess

import pytest

from llearn.backend import (
    Backend,
    Index,
    build_index,
    changed_hooks,
    missing_hooks,
    predict_rows,
    read_rows,
    score_predictions,
)

pytestmark = pytest.mark.reference


@pytest.fixture(scope="module")
def index_file(sources, tmp_path_factory):
    summary = build_index([sources / "llvm"], tmp_path_factory.mktemp("index") / "index")
    assert (len(summary.targets), summary.failures) == (25, [])
    return summary.index


def test_combacks_own_rows_and_llvms_own_targets(index_file, data):
    index = Index.load(index_file)
    rows = [row for file in sorted(data.glob("samples/comback-*.jsonl")) for row in read_rows(file)]
    statements, functions = score_predictions(rows, list(predict_rows(rows, index)))
    assert statements.exact_match.value > 40
    assert functions.bleu4.value > 42
    for name in ("ARC", "Lanai", "BPF", "WebAssembly"):
        backend = Backend.open(name, index)
        assert changed_hooks(backend) == []
        assert missing_hooks(backend)[0].need != "pure virtual"


@pytest.mark.parametrize("parent", ["ARC", "MSP430"])
def test_a_fork_runs_in_stock_llc(parent, sources, llearn, tmp_path):
    folder = sources / "llvm/lib/Target" / parent
    made = json.loads(
        llearn("backend", "new", "Toy", "--from", folder, "-o", tmp_path / "a töy", "--json").stdout
    )
    ir = "define i16 @twice(i16 %x) {\n%y = add i16 %x, %x\nret i16 %y\n}"
    assert "twice:" in subprocess.check_output(made["llc"], input=ir, text=True)
    assert "SPDX-License-Identifier" in (tmp_path / "a töy/ToyISelLowering.cpp").read_text()
