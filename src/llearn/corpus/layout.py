"""A corpus on disk.

README.md                         the card: a config for each language, a split for each level
C++/Perf_Optimized-00000.parquet  pairs at -O3
C++/Size_Optimized-00000.parquet  pairs at -Oz, row for row the same files
failures.parquet                  one row for each file that gave no pair
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from llearn.core import Failure
from llearn.core.dataset import Dataset, Row
from llearn.core.failures import FAILURE_SCHEMA
from llearn.core.module import CXX, C
from llearn.core.storage import FolderKind

CORPUS_FOLDER = FolderKind("corpus", 1)
LANGUAGES = (C, CXX)
SPEED = "Perf_Optimized"
SIZE = "Size_Optimized"
SPLITS = (SPEED, SIZE)
FAILURES = "failures"

_TEXT = pa.string()
_TEXTS = pa.list_(pa.string())
_IDENTITY = [("module", _TEXT), ("includes", _TEXTS), ("fingerprint", _TEXT)]
PAIR_SCHEMA = pa.schema(
    [
        ("Source_Code", _TEXT),
        ("IR_Original", _TEXT),
        ("path", _TEXT),
        ("compiler", _TEXT),
        ("flags", _TEXTS),
        ("repairs", _TEXTS),
        ("licence", _TEXT),
        *_IDENTITY,
    ]
)


def table_name(language: str, split: str) -> str:
    """What the data set calls the table of one language at one level."""
    return f"{language}/{split}"


SCHEMAS = {
    **{table_name(language, split): PAIR_SCHEMA for language in LANGUAGES for split in SPLITS},
    FAILURES: pa.schema([*FAILURE_SCHEMA, ("language", _TEXT), *_IDENTITY]),
}


@dataclass(frozen=True)
class Corpus:
    """Reads a corpus without the `datasets` library."""

    folder: Path

    def pairs(self, split: str = SPEED, columns: list[str] | None = None) -> Iterator[Row]:
        """Stream the rows of one split, over all languages, each with its `language`."""
        for language in LANGUAGES:
            for row in Dataset(self.folder).rows(table_name(language, split), columns):
                yield {**row, "language": language}

    def failures(self) -> Iterator[Failure]:
        """Stream the files that gave no pair."""
        return (Failure(**row) for row in Dataset(self.folder).rows(FAILURES, FAILURE_SCHEMA.names))
