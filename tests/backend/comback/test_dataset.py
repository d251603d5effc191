import json

import pytest

from llearn.backend import build_dataset, read_rows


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
    # The fixture's targets are copies of each other, so every test function has one to leak.
    assert masked["Gamma", "insertNoop"] == masked["Alpha", "insertNoop"]
    assert (rows / "new_targets/generation/test.jsonl").exists()
    for folder in rows.glob("*/*/"):
        splits = [
            {masked[r["Target"], r["Func"]] for r in read_rows(file)} for file in folder.iterdir()
        ]
        assert sum(map(len, splits)) == len(set().union(*splits))
