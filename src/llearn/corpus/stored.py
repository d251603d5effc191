"""Which modules earlier runs have compiled, and which of their rows still hold."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable

from llearn.core import Module
from llearn.core.dataset import DatasetUpdate
from llearn.corpus.layout import FAILURES, SPLITS

# Whether a file fails so can change without any file that it read changing.
_PASSING_REASONS = (
    "missing header",
    "missing module",
    "time limit",
    "memory limit",
    "compiler crash",
)


class StoredRows:
    """An index of a corpus's rows. As a container, it holds the fingerprints that are kept."""

    def __init__(self, update: DatasetUpdate, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(
            """CREATE TABLE stored (module, fingerprint, includes, weight);
            CREATE TABLE kept (fingerprint PRIMARY KEY) WITHOUT ROWID;"""
        )
        # A whole module is a row at each level or one failure, which weighs as much.
        rows = (
            (
                row["module"],
                row["fingerprint"],
                json.dumps(row["includes"]),
                len(SPLITS) if table == FAILURES else 1,
            )
            for table, row in update.stored(["module", "includes", "fingerprint", "reason"])
            if row.get("reason") not in _PASSING_REASONS
        )
        database.executemany("INSERT INTO stored VALUES (?, ?, ?, ?)", rows)
        database.execute("CREATE INDEX by_module ON stored (module)")

    def keep(self, module: Module, fingerprint: Callable[[Iterable[str]], str] | None) -> bool:
        """Keep a module's rows if they are whole and, given how to tell, still true."""
        query = """SELECT fingerprint, includes FROM stored WHERE module = ?
                   GROUP BY fingerprint HAVING sum(weight) = ?"""
        for stored, includes in self._database.execute(
            query, [module.name, len(SPLITS)]
        ).fetchall():
            if (
                not fingerprint
                or fingerprint(map(os.path.expanduser, json.loads(includes))) == stored
            ):
                self._database.execute("INSERT OR IGNORE INTO kept VALUES (?)", [stored])
                return True
        return False

    def __contains__(self, fingerprint: object) -> bool:
        query = "SELECT 1 FROM kept WHERE fingerprint = ?"
        return bool(self._database.execute(query, [fingerprint]).fetchone())
