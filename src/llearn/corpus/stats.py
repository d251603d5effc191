"""Describe a corpus: ours, or the published SLTrans, which has only the two columns."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

lazy import pyarrow.compute as pc

from llearn.core.store.dataset import Dataset
from llearn.corpus.card import read_left_out
from llearn.corpus.layout import FAILURES, SPLITS, Corpus, table_name


@dataclass(frozen=True)
class SplitStats:
    """The size of one split of one language."""

    rows: int
    source_bytes: int
    ir_bytes: int


@dataclass(frozen=True)
class LanguageStats:
    """One language's part of a corpus."""

    pairs: int
    failed: int | None
    """None if the corpus does not record its failures."""
    yield_share: float | None
    """The share of the files compiled that gave a pair."""
    repaired: int
    splits: dict[str, SplitStats]

    @property
    def source_bytes(self) -> int:
        """The size of the sources. A copy of SLTrans may have fewer of them in one split."""
        return max(split.source_bytes for split in self.splits.values())


@dataclass(frozen=True)
class CorpusStats:
    """Yield, failures, repairs and sizes. All figures but the sizes count files."""

    languages: dict[str, LanguageStats]
    failures: dict[str, int]
    repairs: dict[str, int]
    left_out: dict[str, int]


def corpus_stats(folder: str | Path) -> CorpusStats:
    """Count a corpus's pairs, failures and repairs, and measure its size."""
    corpus = Corpus.open(folder)
    dataset = Dataset(corpus.folder)
    failed: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    repairs: Counter[str] = Counter()
    for row in dataset.rows(FAILURES, ["language", "reason"]):
        failed[row["language"]] += 1
        reasons[row["reason"]] += 1
    languages = {}
    for language in sorted({*corpus.languages(), *failed}):
        splits = {split: _measure(dataset, table_name(language, split)) for split in SPLITS}
        repaired = 0
        for row in dataset.rows(table_name(language, SPLITS[0]), ["repairs"]):
            if row.get("repairs"):
                repairs.update(row["repairs"])
                repaired += 1
        pairs = max(split.rows for split in splits.values())
        failed_count = failed[language] if dataset.shards(FAILURES) else None
        share = None if failed_count is None else pairs / (pairs + failed_count)
        languages[language] = LanguageStats(pairs, failed_count, share, repaired, splits)
    return CorpusStats(
        languages,
        dict(reasons.most_common()),
        dict(repairs.most_common()),
        read_left_out(corpus.folder),
    )


def _measure(dataset: Dataset, table: str) -> SplitStats:
    rows = source = ir = 0
    for part in dataset.parts(table, ["Source_Code", "IR_Original"]):
        rows += part.num_rows
        source += pc.sum(pc.binary_length(part["Source_Code"])).as_py() or 0
        ir += pc.sum(pc.binary_length(part["IR_Original"])).as_py() or 0
    return SplitStats(rows, source, ir)
