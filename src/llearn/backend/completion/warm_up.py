"""Compile the kernels ahead of their first use, which would otherwise wait for half a minute."""

import pyarrow as pa

from llearn.backend.completion.literals import LiteralPredictor
from llearn.backend.completion.model import CompletionModel
from llearn.backend.completion.search import Completer
from llearn.backend.completion.token_index import build_token_index
from llearn.backend.source.masking import NUMBER


def build_kernels() -> None:
    """Compile every kernel, by completing one statement from an index of one function."""
    tokens = ["int", "one", "(", ")", "{", "return", NUMBER, ";", "}"]
    table = pa.table({"masked": [tokens], "literals": [["1"]], "target": [""]})
    spellings, token_index = build_token_index(table)
    completer = Completer(spellings, token_index, CompletionModel.load())
    predictor = LiteralPredictor(completer.token_index, table["literals"])
    completer.predict_literals(predictor, completer.complete(tokens[:6]), [])
