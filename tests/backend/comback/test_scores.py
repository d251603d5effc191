import math

import pytest

from llearn.backend import score_predictions
from llearn.backend.comback.bleu import bleu
from llearn.core import UserError

ROW = {"Idx": 1, "Target": "Toy", "Compiler_Type": "LLVM", "Template_token": ["<s>", "return"]}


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
