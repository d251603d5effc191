import functools
import json
import math
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.backend import (
    Index,
    build_dataset,
    build_index,
    predict_rows,
    read_rows,
    score_predictions,
)
from llearn.backend.comback.bleu import bleu
from llearn.backend.comback.rows import lines_of, write_lines
from llearn.backend.completion.network import Model
from llearn.core import UserError

ROW = {"Idx": 1, "Target": "Toy", "Compiler_Type": "LLVM", "Template_token": ["<s>", "return"]}


@pytest.fixture(scope="module")
def rows(trees, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows") / "out"
    build_dataset([trees], folder, test=["gamma", "cow"], types={"Beta": "GPU"})
    return folder


def test_what_the_user_added_to_the_card_stays(trees, tmp_path):
    card = build_dataset([trees], tmp_path / "out").folder / "README.md"
    card.write_text(card.read_text().replace("---\n", "---\nlicense: mit\n", 1) + "Thanks.\n")
    edited = card.read_text()
    build_dataset([trees], tmp_path / "out")
    assert card.read_text() == edited


def test_rows_have_combacks_keys_and_rules(rows, load_dataset):
    completion = load_dataset(rows, "new_targets.statement_completion", split="test")
    assert completion.column_names == [
        "Template_token",
        "ground_truth",
        "File",
        "Func",
        "Target",
        "Target_Clf",
        "Compiler_Type",
        "Idx",
        "Length",
        "Cover_Rate",
    ]
    assert set(completion["Target"]) == {"Gamma", "cow"}
    for row in completion:
        assert row["Length"] == len(row["Template_token"]) - 1 + len(row["ground_truth"])
        assert row["Cover_Rate"] > 0.3
        assert row["ground_truth"][-1] in (";", "{")
    generation = {
        row["Func"]: row for row in load_dataset(rows, "new_targets.generation", split="test")
    }
    assert generation["insertNoop"]["TS_V_token"] == [
        "Gamma",
        "Gamma",
        '"Gamma needs an instruction"',
        "Gamma::MOVrr",
        "Gamma::SP",
        "0",
    ]
    assert " ".join(generation["insertNoop"]["natrual_language"]).startswith("Insert a noop")
    assert (
        " ".join(generation["cow_return_in_memory"]["natrual_language"])
        == "Say whether a value of type is returned in memory ."
    )
    assert set(load_dataset(rows, "new_target_types.generation", split="test")["Target"]) == {
        "Beta"
    }


def test_no_function_crosses_a_split(rows):
    masked = {
        (f["target"], f["name"]): " ".join(f["masked"])
        for f in map(json.loads, (rows / "functions.jsonl").open())
    }
    for folder in rows.glob("*/*/"):
        splits = [
            {masked[r["Target"], r["Func"]] for r in read_rows(file)} for file in folder.iterdir()
        ]
        assert sum(map(len, splits)) == len(set().union(*splits))


def test_a_new_target_is_predicted_from_its_likes(trees, llearn, rows, tmp_path):
    llearn("backend", "index", trees / "gcc", "-o", tmp_path / "index", "--exclude", "cow")
    every = [
        row for file in sorted(rows.glob("new_targets/*/test.jsonl")) for row in read_rows(file)
    ]
    write_lines(tmp_path / "rows", lines_of(row for row in every if row["Target"] == "cow"))
    for context in ([], ["--context", trees]):
        llearn(
            "backend",
            "predict",
            tmp_path / "rows",
            "--index",
            tmp_path / "index",
            "-o",
            tmp_path / "out",
            *context,
        )
        found = json.loads(
            llearn("backend", "eval", tmp_path / "rows", tmp_path / "out", "--json").stdout
        )
        assert [score["exact_match"]["value"] for score in found["scores"]] == [100] * 3
        assert ("file context" in found["setting"]) == bool(context)


def test_only_the_question_is_read(index, rows):
    whole = read_rows(rows / "new_targets/next_statement/test.jsonl")
    assert list(predict_rows(whole, index)) == list(
        predict_rows([{key: row[key] for key in ROW} for row in whole], index)
    )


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


def test_the_functions_of_test_rows_can_be_left_out(trees, tmp_path):
    build_index([trees / "gcc"], tmp_path / "i", without=[("ant", "ant", "ant_return_in_memory")])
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


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "is not JSON"),
        ("[" * 10**5, "nests"),
        ("[]", "is not an object"),
        (json.dumps(ROW | {"Template_token": "a b"}), "no list of strings"),
        ('{"Idx": 1}', "has no Target"),
    ],
    ids=range(5),
)
def test_a_malformed_row_is_named_by_its_line(tmp_path, line, cause):
    (tmp_path / "rows").write_text(f"{json.dumps(ROW)}\n\n{line}\n")
    with pytest.raises(UserError, match=f"Line 3 .*{cause}"):
        read_rows(tmp_path / "rows")


def test_rows_as_people_save_them(tmp_path):
    shouting = json.dumps({key.upper(): value for key, value in ROW.items()})
    (tmp_path / "rows").write_text(f"\ufeff{json.dumps(ROW)}\r\n \r\n{shouting}", newline="")
    assert read_rows(tmp_path / "rows") == [ROW, ROW]


TOKENS = st.lists(
    st.sampled_from([*"(){};:]", "case", "<s>", "<NUM_LIT>", "MI", "", "é\u2028", "1", "A::B"]),
    max_size=12,
)


@given(first=TOKENS, second=TOKENS, is_completion=st.booleans())
def test_any_row_reads_back_and_gets_an_answer(
    index, tmp_path_factory, first, second, is_completion
):
    question = (
        {"Template_token": first}
        if is_completion
        else {"natrual_language": ["noop", *first], "TS_V_token": second}
    )
    row, path = (
        {key: ROW[key] for key in list(ROW)[:3]} | question,
        tmp_path_factory.getbasetemp() / "row",
    )
    write_lines(path, lines_of([row]))
    assert read_rows(path) == [row]
    assert next(predict_rows([row], index))["prediction"]


def test_scores_are_as_worked_out_by_hand():
    assert bleu(list("abcd"), list("abxd")) == pytest.approx(
        (3 / 4 * 2 / 4 * 1 / 3 * 1 / 2) ** 0.25
    )
    assert bleu(list("ab"), list("abcd")) == pytest.approx(math.exp(-1))
    rows = [ROW | {"Idx": n, "Target": t, "ground_truth": ["a", ";"]} for n, t in enumerate("AAAB")]
    answers = [{"Idx": n, "prediction": [word, ";"]} for n, word in enumerate("abba")]
    first, _, mean = score_predictions(rows, answers[::-1])
    assert (first.exact_match.value, mean.exact_match.value) == pytest.approx((100 / 3, 200 / 3))
    assert first.edit_similarity.value == pytest.approx(100 * (1 + 2 / 3 + 2 / 3) / 3)
    assert first.exact_match.low < 100 / 3 < first.exact_match.high
    with pytest.raises(UserError, match="Idx 3"):
        score_predictions(rows, answers[:3])


def test_a_model_can_be_trained_and_used(llearn, trees, index_file, tmp_path):
    if not os.environ.get("LLEARN_TEST_TRAINING"):
        pytest.importorskip("torch")
    llearn(
        "backend", "train", trees / "gcc", "--minutes=0.08", "--jobs=1", "-o", tmp_path / "model"
    )
    model = Model.load(tmp_path / "model")
    memory = functools.reduce(model.read, ["<s>", "static"], model.blank())
    assert model.words[model.foresee(memory)[0].argmax()] == "bool"
    assert Index.load(index_file).completer(tmp_path / "model").complete(["return"]).tokens
