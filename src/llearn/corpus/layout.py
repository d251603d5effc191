"""A corpus on disk.

README.md                         the card: a config for each language, a split for each level
C++/Perf_Optimized-00000.parquet  pairs for speed
C++/Size_Optimized-00000.parquet  pairs for size, row for row the same files
failures.parquet                  one row for each file that gave no pair
.inputs/files-00000.parquet       for each file, all that its compile read, for the next update
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa

from llearn.core import Failure, UserError
from llearn.core.project.languages import SOURCE_LANGUAGES
from llearn.core.store.dataset import Dataset, Row
from llearn.core.store.failures import FAILURE_SCHEMA
from llearn.core.store.files import MARKER, FolderKind

CORPUS_FOLDER = FolderKind("corpus", 1)
SPEED = "Perf_Optimized"
SIZE = "Size_Optimized"
SPLITS = (SPEED, SIZE)
SPLIT_OF_GOAL: dict[Literal["size", "speed"], str] = {"size": SIZE, "speed": SPEED}
FAILURES = "failures"
INPUTS = ".inputs/files"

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
        ("script", _TEXT),
        ("repairs", _TEXTS),
        ("licence", _TEXT),
        *_IDENTITY,
    ]
)


def table_name(language: str, split: str) -> str:
    """What the data set calls the table of one language at one level."""
    return f"{language}/{split}"


SCHEMAS = {
    **{
        table_name(language, split): PAIR_SCHEMA
        for language in SOURCE_LANGUAGES
        for split in SPLITS
    },
    FAILURES: pa.schema([*FAILURE_SCHEMA, ("language", _TEXT), *_IDENTITY]),
    # Each path in `files` ends with a NUL.
    INPUTS: pa.schema([("fingerprint", _TEXT), ("compiler", _TEXT), ("files", _TEXT)]),
}


@dataclass(frozen=True)
class Corpus:
    """Reads a corpus without the `datasets` library."""

    folder: Path

    @classmethod
    def open(cls, folder: str | Path) -> Corpus:
        """Open a corpus, the corpus in a study's folder, or a copy of SLTrans."""
        for place in (Path(folder), Path(folder, "corpus")):
            # A build in which every file failed leaves a card and no pairs.
            has_our_card = (place / "README.md").exists() and (place / MARKER).exists()
            if cls(place).languages() or has_our_card:
                return cls(place)
        if Path(folder, ".pending").exists():
            raise UserError(
                f"{folder} is not yet built.", "Run `llearn corpus build` again to finish."
            )
        raise UserError(
            f"{folder} is not a corpus: it has no LANGUAGE/{SPEED}-*.parquet.",
            "Name a folder that `llearn corpus build` wrote, or a copy of SLTrans.",
        )

    def languages(self) -> list[str]:
        """The languages that have pairs."""
        shards = (shard for split in SPLITS for shard in self.folder.glob(f"*/{split}-*.parquet"))
        return sorted({shard.parent.name for shard in shards})

    def pairs(
        self,
        split: str = SPEED,
        columns: list[str] | None = None,
        languages: Collection[str] | None = None,
    ) -> Iterator[Row]:
        """Stream the rows of one split, in some languages or all, each with its `language`."""
        for language in self.languages() if languages is None else sorted(languages):
            for row in Dataset(self.folder).rows(table_name(language, split), columns):
                yield {**row, "language": language}

    def failures(self) -> Iterator[Failure]:
        """Stream the files that gave no pair."""
        return (Failure(**row) for row in Dataset(self.folder).rows(FAILURES, FAILURE_SCHEMA.names))
