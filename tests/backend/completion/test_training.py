import functools
import os

import pytest

from llearn.backend import (
    Index,
)
from llearn.backend.completion.model import CompletionModel


def test_a_model_can_be_trained_and_used(llearn, trees, index_file, tmp_path):
    if not os.environ.get("LLEARN_TEST_TRAINING"):
        pytest.importorskip("torch")
    llearn(
        "backend", "train", trees / "gcc", "--minutes=0.08", "--jobs=1", "-o", tmp_path / "model"
    )
    model = CompletionModel.load(tmp_path / "model")
    state = functools.reduce(model.advance, ["<s>", "static"], model.initial_state())
    assert model.words[model.next_token_probabilities(state)[0].argmax()] == "bool"
    assert Index.load(index_file).completer(tmp_path / "model").complete(["return"]).tokens
