import json

import pytest

from llearn.blocks import Labels, evaluate, find_model, read_blocks

pytestmark = pytest.mark.reference


@pytest.mark.parametrize(("cpu", "most"), [("skl", 3.29), ("hsw", 2.91), ("ivb", 2.91)])
def test_the_shipped_models_on_rows_that_they_have_not_seen(data, cpu, most):
    labels = Labels.from_tables(read_blocks(data / f"bhive/{cpu}.csv"))
    model = find_model(cpu)
    unseen = labels[labels.held_out()]
    assert model.provenance["rows"] == len(labels) - len(unseen)
    assert evaluate(unseen, model).overall["llearn"].mape <= most


def test_rows_pasted_from_a_web_viewer(data, llearn):
    done = llearn(
        "blocks",
        "predict",
        data / "samples/skl_x86-pasted.tsv",
        "--cpu=skl",
        "--memory=bhive",
        "--json",
    )
    rows = json.loads(done.stdout)["blocks"]
    assert [row["error"] for row in rows if row["error"]] == ["the text is cut off with ..."]
    assert (len(rows), rows[2]["cycles"], rows[7]["hex"]) == (34, 1498, "6681fd8e01")
    errors = sorted(
        abs(row["predicted_cycles"] / row["cycles"] - 1) for row in rows if not row["error"]
    )
    assert errors[len(errors) // 2] < 0.05
