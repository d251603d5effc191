"""Source to IR: a Hugging Face data set of pairs, in SLTrans's layout."""

from llearn.corpus.build import CorpusSummary, build_corpus
from llearn.corpus.layout import Corpus

__all__ = ["Corpus", "CorpusSummary", "build_corpus"]
