import pytest

from llearn.blocks import Labels, evaluate, find_model, read_blocks

pytestmark = pytest.mark.reference


@pytest.mark.parametrize(("cpu", "most"), [("skl", 4.5)])
def test_the_shipped_models_on_rows_that_they_have_not_seen(data, cpu, most):
    labels = Labels.from_tables(read_blocks(data / f"bhive/{cpu}.csv"))
    model = find_model(cpu)
    unseen = labels[labels.held_out()]
    assert model.provenance["rows"] == len(labels) - len(unseen)
    assert evaluate(unseen, model).overall["llearn"].mape <= most
