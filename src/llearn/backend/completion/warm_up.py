"""Compile the kernels ahead of their first use, which would otherwise wait for half a minute."""

import pyarrow as pa

from llearn.backend.comback.masks import NUMBER
from llearn.backend.completion.corpus import build_corpus
from llearn.backend.completion.literals import Literals
from llearn.backend.completion.network import Model
from llearn.backend.completion.search import Completer


def build_kernels() -> None:
    """Complete one statement from an index of one function."""
    tokens = ["int", "one", "(", ")", "{", "return", NUMBER, ";", "}"]
    table = pa.table({"masked": [tokens], "literals": [["1"]], "target": [""]})
    spellings, corpus = build_corpus(table)
    completer = Completer(spellings, corpus, Model.load())
    completer.fill(Literals(corpus, table["literals"]), completer.complete(tokens[:6]), [])
