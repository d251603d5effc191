"""Which modules earlier runs have compiled, and which of their rows still hold."""

import sqlite3
from collections.abc import Callable
from compression import zstd
from enum import Enum, auto

from llearn.core import Module
from llearn.core.llvm.reasons import PASSING_REASONS
from llearn.core.store.dataset import DatasetUpdate
from llearn.corpus.layout import FAILURES, INPUTS, SPLITS

Fingerprinter = Callable[[str, list[str]], str]
"""Gives a module's fingerprint as it is now, from the compiler and the files of an earlier run."""


class Kept(Enum):
    """What a module's stored rows are."""

    PAIR = auto()
    FAILURE = auto()
    UNCHECKED = auto()
    """Rows that do not say what they were made from, and that no compiler can make again."""


class StoredRows:
    """An index of a corpus's rows. As a container, it holds the fingerprints that are kept."""

    def __init__(self, update: DatasetUpdate, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(
            """CREATE TABLE stored (module, fingerprint, weight);
            CREATE TABLE inputs (fingerprint PRIMARY KEY, compiler, files);
            CREATE TABLE kept (fingerprint PRIMARY KEY) WITHOUT ROWID;"""
        )
        for table, row in update.stored(["module", "fingerprint", "reason", "compiler", "files"]):
            if table == INPUTS:
                inputs = (row["fingerprint"], row["compiler"], zstd.compress(row["files"].encode()))
                database.execute("INSERT OR IGNORE INTO inputs VALUES (?, ?, ?)", inputs)
            elif row.get("reason") not in PASSING_REASONS:
                # A whole module is a row at each level or one failure, which weighs as much.
                weight = len(SPLITS) if table == FAILURES else 1
                stored = (row["module"], row["fingerprint"], weight)
                database.execute("INSERT INTO stored VALUES (?, ?, ?)", stored)
        database.execute("CREATE INDEX by_module ON stored (module)")

    def keep(self, module: Module, now: Fingerprinter, *, can_compile: bool) -> Kept | None:
        """Keep a module's rows if they are whole and still true."""
        query = """SELECT fingerprint, count(*), compiler, files
                   FROM stored LEFT JOIN inputs USING (fingerprint) WHERE module = ?
                   GROUP BY fingerprint HAVING sum(weight) = ?"""
        found = self._database.execute(query, [module.name, len(SPLITS)]).fetchall()
        for stored, rows, compiler, packed in found:
            if packed is None:
                kept = None if can_compile else Kept.UNCHECKED
            elif now(compiler, zstd.decompress(packed).decode().split("\0")[:-1]) == stored:
                kept = Kept.FAILURE if rows == 1 else Kept.PAIR
            else:
                kept = None
            if kept:
                self._database.execute("INSERT OR IGNORE INTO kept VALUES (?)", [stored])
                return kept
        return None

    def __contains__(self, fingerprint: object) -> bool:
        query = "SELECT 1 FROM kept WHERE fingerprint = ?"
        return bool(self._database.execute(query, [fingerprint]).fetchone())
