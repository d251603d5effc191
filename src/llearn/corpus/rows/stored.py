"""Index the rows of earlier builds, and decide which of them a new build keeps."""

import sqlite3
from compression import zstd
from enum import Enum, auto

from llearn.core import Module, Toolchain
from llearn.core.llvm.reasons import TRANSIENT_REASONS
from llearn.core.store.dataset import DatasetUpdate, Row
from llearn.core.store.fingerprint import Provenance
from llearn.corpus.compile.language import Compiler
from llearn.corpus.layout import FAILURES, INPUTS, SPLITS
from llearn.corpus.rows.privacy import Redactor


def tools_of(toolchain: Toolchain, compiler_version: str) -> str:
    """Name the compilers behind a row, for its `Provenance`."""
    return f"{toolchain.fingerprint} {compiler_version}"


def inputs_row(provenance: Provenance, compiler: Compiler, redact: Redactor) -> Row:
    """Store a provenance in the table of inputs, without local paths."""
    files = redact("".join(f"{file}\0" for file in provenance.files))
    return {"fingerprint": provenance.fingerprint, "compiler": compiler.version, "files": files}


class Kept(Enum):
    """What kind of stored rows a module keeps."""

    PAIR = auto()
    FAILURE = auto()
    UNCHECKED = auto()
    """Rows that have no provenance, and that no installed compiler can make again."""


class StoredRows:
    """An index of a corpus's rows. As a container, it holds the fingerprints that are kept."""

    def __init__(
        self, update: DatasetUpdate, database: sqlite3.Connection, toolchain: Toolchain
    ) -> None:
        self._database = database
        self._toolchain = toolchain
        database.executescript(
            """CREATE TABLE stored (module, fingerprint, splits);
            CREATE TABLE inputs (fingerprint PRIMARY KEY, compiler, files);
            CREATE TABLE kept (fingerprint PRIMARY KEY) WITHOUT ROWID;"""
        )
        for table, row in update.stored(["module", "fingerprint", "reason", "compiler", "files"]):
            if table == INPUTS:
                inputs = (row["fingerprint"], row["compiler"], zstd.compress(row["files"].encode()))
                database.execute("INSERT OR IGNORE INTO inputs VALUES (?, ?, ?)", inputs)
            elif row.get("reason") not in TRANSIENT_REASONS:
                # A module is complete with a row in each split, or one failure for all of them.
                splits = len(SPLITS) if table == FAILURES else 1
                stored = (row["module"], row["fingerprint"], splits)
                database.execute("INSERT INTO stored VALUES (?, ?, ?)", stored)
        database.execute("CREATE INDEX by_module ON stored (module)")

    def keep(self, module: Module, compiler: Compiler | None) -> Kept | None:
        """Keep a module's rows if they are complete and up to date, and say what they are."""
        query = """SELECT fingerprint, count(*), compiler, files
                   FROM stored LEFT JOIN inputs USING (fingerprint) WHERE module = ?
                   GROUP BY fingerprint HAVING sum(splits) = ?"""
        candidates = self._database.execute(query, [module.name, len(SPLITS)]).fetchall()
        for fingerprint, row_count, stored_version, packed_files in candidates:
            if packed_files is None:
                if compiler:
                    continue
                kept = Kept.UNCHECKED
            else:
                # Rows outlast the compiler that made them, for as long as their files do.
                tools = tools_of(self._toolchain, compiler.version if compiler else stored_version)
                provenance = Provenance(fingerprint, self._unpack(packed_files, module))
                if not provenance.holds_for(module, tools):
                    continue
                kept = Kept.FAILURE if row_count == 1 else Kept.PAIR
            self._database.execute("INSERT OR IGNORE INTO kept VALUES (?)", [fingerprint])
            return kept
        return None

    def __contains__(self, fingerprint: object) -> bool:
        query = "SELECT 1 FROM kept WHERE fingerprint = ?"
        return bool(self._database.execute(query, [fingerprint]).fetchone())

    def _unpack(self, packed_files: bytes, module: Module) -> tuple[str, ...]:
        files = zstd.decompress(packed_files).decode().split("\0")[:-1]
        return tuple(map(Redactor(module.root, self._toolchain.prefix).restore, files))
