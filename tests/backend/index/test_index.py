import shutil

import pytest

from llearn.backend import Index, build_index
from llearn.backend.comback.rows import lines_of, write_lines
from llearn.core import UserError


def test_a_target_can_be_added_and_a_changed_one_is_read_again(index_file, backend, tmp_path):
    path, toy = shutil.copy(index_file, tmp_path / "index"), backend()
    summary = build_index([toy], path, add=True)
    assert (len(summary.targets), summary.reused) == (7, 6)
    (toy / "Broken.cpp").write_text("int f() {\n  g(;\n}\n")
    (toy / "Latin.cpp").write_bytes(b"\n// caf\xe9\n")
    (toy / "New.cpp").write_bytes(b"\xef\xbb\xbfint novel() {\r\n  return 1;\r\n}\r\n")
    broken, latin = build_index([toy], path, add=True).failures
    assert "line 2" in broken.message
    assert "Line 2" in latin.message
    assert [f.text for f in Index.load(path).functions(name=["novel"])] == [
        "int novel() {\n  return 1;\n}"
    ]


def test_the_functions_of_test_rows_can_be_left_out(llearn, trees, tmp_path):
    row = {"Idx": 0, "Target": "ant", "File": "ant", "Func": "ant_return_in_memory"}
    write_lines(tmp_path / "rows", lines_of([row]))
    llearn(
        "backend", "index", trees / "gcc", "--exclude-rows", tmp_path / "rows", "-o", tmp_path / "i"
    )
    assert [f.target for f in Index.load(tmp_path / "i").functions()] == ["bee", "cow"]


def test_a_damaged_index_is_replaced_and_a_folder_may_hold_one(trees, tmp_path):
    file = build_index([trees / "gcc"], tmp_path).index
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(UserError, match="damaged"):
        Index.load(tmp_path)
    assert build_index([trees / "gcc"], tmp_path).reused == 0
    assert len(Index.load(tmp_path).targets) == 3


def test_mistakes_name_their_cause(llearn, trees, tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert (
        "holds no backend"
        in llearn("backend", "index", tmp_path, "-o", tmp_path / "i", status=2).stderr
    )
    assert (
        "no target Nope"
        in llearn("backend", "dataset", trees, "--test=Nope", "-o", tmp_path / "d", status=2).stderr
    )
    assert (
        "no backend index"
        in llearn("backend", "index", trees, "-o", tmp_path / "notes", status=2).stderr
    )
    assert (tmp_path / "notes").read_text() == "mine"
