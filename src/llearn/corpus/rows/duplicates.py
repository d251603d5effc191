"""Find exact and near duplicates among source files, in memory that does not grow.

As in SLTrans, near means a Jaccard similarity of 0.7 between sets of word 5-grams, estimated by a
MinHash of 256 permutations. Bands of a signature find candidates, and the whole of it decides.
"""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import rensa

from llearn.core.store.files import printable

THRESHOLD = 0.7
_WORDS_IN_A_SHINGLE = 5
_PERMUTATIONS = 256
# With 42 bands of 6, a pair at the threshold shares a band 99.5% of the time.
_BANDS, _BAND_WIDTH = 42, 6
# Boilerplate fills a bucket with unrelated files, which without a cap takes quadratic time.
_MOST_IN_A_BUCKET = 8
_MIXERS = np.random.default_rng(0).integers(1 << 62, size=(_BANDS, _BAND_WIDTH)) * 2 + 1


class Duplicate(NamedTuple):
    """Whether a file is an exact or a near copy of an earlier one, and that one's number."""

    kind: Literal["exact", "near"]
    original: int


class DuplicateIndex:
    """The files kept so far, each under a number.

    Only files of the same `family`, such as a language, are compared with each other.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(
            """CREATE TABLE exact (digest PRIMARY KEY, number) WITHOUT ROWID;
            CREATE TABLE signatures (number INTEGER PRIMARY KEY, signature);
            CREATE TABLE buckets (key, number, PRIMARY KEY (key, number)) WITHOUT ROWID;"""
        )

    def admit(self, number: int, text: str, family: str) -> Duplicate | None:
        """Keep a file, unless it is a duplicate of one that was kept."""
        if (original := self.number_of(text, family)) is not None:
            return Duplicate("exact", original)
        alike = self.add(number, text, family, even_if_alike=False)
        return Duplicate("near", alike[0]) if alike else None

    def find(self, text: str, family: str) -> Duplicate | None:
        """Find the kept file that a text duplicates, without keeping the text."""
        if (original := self.number_of(text, family)) is not None:
            return Duplicate("exact", original)
        signature = _signature(text)
        alike = self._alike(signature, self._in_buckets(_bucket_keys(signature, family)))
        return Duplicate("near", alike[0]) if alike else None

    def number_of(self, text: str, family: str = "") -> int | None:
        """The number under which this very text is kept."""
        query = "SELECT number FROM exact WHERE digest = ?"
        row = self._database.execute(query, [_digest(text, family)]).fetchone()
        return int(row[0]) if row else None

    def add(self, number: int, text: str, family: str = "", *, even_if_alike: bool) -> list[int]:
        """Index a new text, and give the numbers of its near duplicates."""
        signature = _signature(text)
        keys = _bucket_keys(signature, family)
        bucket_rows = self._in_buckets(keys)
        alike = self._alike(signature, bucket_rows)
        if even_if_alike or not alike:
            taken = [key for key, _ in bucket_rows]
            rows = [(key, number) for key in keys if taken.count(key) < _MOST_IN_A_BUCKET]
            execute = self._database.execute
            self._database.executemany("INSERT OR IGNORE INTO buckets VALUES (?, ?)", rows)
            execute("INSERT INTO signatures VALUES (?, ?)", [number, signature.tobytes()])
            execute("INSERT INTO exact VALUES (?, ?)", [_digest(text, family), number])
        return alike

    def forget(self, numbers: Iterable[int]) -> None:
        """Remove some files from the index."""
        listed = [json.dumps(sorted(numbers))]
        for table in ("exact", "signatures", "buckets"):
            query = f"DELETE FROM {table} WHERE number IN (SELECT value FROM json_each(?))"
            self._database.execute(query, listed)

    def _in_buckets(self, keys: list[int]) -> list[tuple[int, int]]:
        query = f"SELECT key, number FROM buckets WHERE key IN ({','.join('?' * _BANDS)})"
        return self._database.execute(query, keys).fetchall()

    def _alike(self, signature: np.ndarray, bucket_rows: list[tuple[int, int]]) -> list[int]:
        candidates = sorted({number for _, number in bucket_rows})
        return [n for n in candidates if self._similarity(n, signature) >= THRESHOLD]

    def _similarity(self, number: int, signature: np.ndarray) -> float:
        query = "SELECT signature FROM signatures WHERE number = ?"
        (other,) = self._database.execute(query, [number]).fetchone()
        return float(np.count_nonzero(np.frombuffer(other, np.uint32) == signature) / _PERMUTATIONS)


def _digest(text: str, family: str) -> bytes:
    return hashlib.sha256(printable(f"{family}\0{text}").encode()).digest()[:16]


def _bucket_keys(signature: np.ndarray, family: str) -> list[int]:
    bands = signature[: _BANDS * _BAND_WIDTH].reshape(_BANDS, _BAND_WIDTH).astype(np.int64)
    keys: list[int] = ((bands * _MIXERS).sum(axis=1) + sum(family.encode())).tolist()
    return keys


def _signature(text: str) -> np.ndarray:
    words = re.findall(r"\w+", text)
    starts = range(max(1, len(words) - _WORDS_IN_A_SHINGLE + 1))
    minhash = rensa.RMinHash(_PERMUTATIONS, 0)
    minhash.update([" ".join(words[start : start + _WORDS_IN_A_SHINGLE]) for start in starts])
    return np.array(minhash.digest(), np.uint32)
