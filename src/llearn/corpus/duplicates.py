"""Find exact and near duplicates among source files, in memory that does not grow.

As in SLTrans, near means a Jaccard similarity of 0.7 between sets of word 5-grams, estimated by a
MinHash of 256 permutations. Bands of a signature find candidates, and the whole of it decides.
"""

import hashlib
import re
import sqlite3
from typing import Literal

import numpy as np
import rensa

from llearn.core.storage import printable

THRESHOLD = 0.7
_WORDS_IN_A_SHINGLE = 5
_PERMUTATIONS = 256
# With 42 bands of 6, a pair at the threshold shares a band 99.5% of the time.
_BANDS, _BAND_WIDTH = 42, 6
# Boilerplate fills a bucket with files that are not alike, and each would be compared with each.
_MOST_IN_A_BUCKET = 8
_MIXERS = np.random.default_rng(0).integers(1 << 62, size=(_BANDS, _BAND_WIDTH)) * 2 + 1


class DuplicateIndex:
    """The files seen so far, each under a number."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(
            """CREATE TABLE exact (digest PRIMARY KEY, number) WITHOUT ROWID;
            CREATE TABLE signatures (number INTEGER PRIMARY KEY, signature);
            CREATE TABLE buckets (key, number, PRIMARY KEY (key, number)) WITHOUT ROWID;"""
        )
        self._count = 0

    def kind_of_duplicate(self, text: str, family: str) -> Literal["exact", "near"] | None:
        """Compare a file with those of its family that were kept, and keep it if it is new."""
        number, is_new = self.number_of(f"{family}\0{text}")
        if not is_new:
            return "exact"
        return "near" if self.add(number, text, family, even_if_alike=False) else None

    def number_of(self, text: str) -> tuple[int, bool]:
        """A text's number, and whether this is the first time that it was seen."""
        digest = hashlib.sha256(printable(text).encode()).digest()[:16]
        for (number,) in self._database.execute(
            "SELECT number FROM exact WHERE digest = ?", [digest]
        ):
            return number, False
        self._database.execute("INSERT INTO exact VALUES (?, ?)", [digest, self._count])
        self._count += 1
        return self._count - 1, True

    def add(self, number: int, text: str, family: str = "", *, even_if_alike: bool) -> list[int]:
        """Index a text, and give the numbers of its near duplicates."""
        signature = _signature(text)
        bands = signature[: _BANDS * _BAND_WIDTH].reshape(_BANDS, _BAND_WIDTH).astype(np.int64)
        keys = ((bands * _MIXERS).sum(axis=1) + sum(family.encode())).tolist()
        query = f"SELECT key, number FROM buckets WHERE key IN ({','.join('?' * _BANDS)})"
        found = self._database.execute(query, keys).fetchall()
        alike = [
            n for n in sorted({n for _, n in found}) if self._similarity(n, signature) >= THRESHOLD
        ]
        if even_if_alike or not alike:
            taken = [key for key, _ in found]
            rows = [(key, number) for key in keys if taken.count(key) < _MOST_IN_A_BUCKET]
            self._database.executemany("INSERT OR IGNORE INTO buckets VALUES (?, ?)", rows)
            self._database.execute(
                "INSERT INTO signatures VALUES (?, ?)", [number, signature.tobytes()]
            )
        return alike

    def _similarity(self, number: int, signature: np.ndarray) -> float:
        query = "SELECT signature FROM signatures WHERE number = ?"
        (other,) = self._database.execute(query, [number]).fetchone()
        return float(np.count_nonzero(np.frombuffer(other, np.uint32) == signature) / _PERMUTATIONS)


def _signature(text: str) -> np.ndarray:
    words = re.findall(r"\w+", text)
    starts = range(max(1, len(words) - _WORDS_IN_A_SHINGLE + 1))
    minhash = rensa.RMinHash(_PERMUTATIONS, 0)
    minhash.update([" ".join(words[start : start + _WORDS_IN_A_SHINGLE]) for start in starts])
    return np.array(minhash.digest(), np.uint32)
