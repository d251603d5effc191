"""Source to IR: a Hugging Face data set of pairs, in SLTrans's layout."""

from llearn.corpus.build import CorpusSummary, build_corpus
from llearn.corpus.export.ircoder import export_ircoder
from llearn.corpus.export.mlgo import export_mlgo
from llearn.corpus.layout import Corpus
from llearn.corpus.stats import corpus_stats

__all__ = [
    "Corpus",
    "CorpusSummary",
    "build_corpus",
    "corpus_stats",
    "export_ircoder",
    "export_mlgo",
]
