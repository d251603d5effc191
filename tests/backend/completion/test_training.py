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
    # The budget is time, in which a slow machine may take too few steps to learn anything.
    for minutes in (0.08, 0.4):
        options = (f"--minutes={minutes}", "--jobs=1", "-o", tmp_path / "model")
        llearn("backend", "train", trees / "gcc", *options)
        model = CompletionModel.load(tmp_path / "model")
        state = functools.reduce(model.advance, ["<s>", "static"], model.initial_state())
        likeliest = model.words[model.next_token_probabilities(state)[0].argmax()]
        if likeliest == "bool":
            break
    assert likeliest == "bool"
    assert Index.load(index_file).completer(tmp_path / "model").complete(["return"]).tokens
