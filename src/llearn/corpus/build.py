"""Build a corpus, or bring one up to date."""

import os
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from llearn.core import Failure, Jobs, Module, Project, Toolchain
from llearn.core.dataset import DatasetUpdate, Row
from llearn.core.jobs import ALL_CORES
from llearn.corpus.card import write_card
from llearn.corpus.layout import CORPUS_FOLDER, FAILURES, SCHEMAS, SPLITS, Corpus, table_name
from llearn.corpus.pairs import make_rows


@dataclass(frozen=True)
class CorpusSummary:
    """What a build left in its folder."""

    folder: Path
    pairs: dict[str, int]
    """Files that gave a pair at both levels, by language."""
    failures: list[Failure]
    """Files that gave none."""
    reused: int
    """Files that had not changed since an earlier run, and were not compiled."""
    notes: tuple[str, ...]


def build_corpus(
    project: Project, output: str | Path, toolchain: Toolchain, jobs: Jobs = ALL_CORES
) -> CorpusSummary:
    """Write a project's source/IR pairs to a folder, compiling only what it does not yet hold."""
    folder = Path(output)
    with CORPUS_FOLDER.claim(folder):
        update = DatasetUpdate(folder, SCHEMAS)
        stored = _StoredRows(update)
        current = [stored.current_fingerprint(module, toolchain) for module in project.modules]
        changed = [
            module for module, kept in zip(project.modules, current, strict=True) if not kept
        ]
        with jobs.map(partial(make_rows, toolchain=toolchain), changed, "corpus") as results:
            try:
                for rows in results:
                    update.add(rows)
            except KeyboardInterrupt:
                update.flush()
                raise
        update.publish(set(filter(None, current)), unsharded=[FAILURES])
        pairs = write_card(folder)
    failures = list(Corpus(folder).failures())
    reused = len(project.modules) - len(changed)
    return CorpusSummary(folder, pairs, failures, reused, project.notes)


class _StoredRows:
    """Which modules earlier runs have compiled, and from what."""

    # Whether a file fails so can change without any file that it read changing.
    _PASSING_REASONS = ("missing header", "time limit", "memory limit", "compiler crash")

    def __init__(self, update: DatasetUpdate) -> None:
        self._versions: dict[str, dict[str, list[str]]] = defaultdict(dict)
        self._tables: dict[str, list[str]] = defaultdict(list)
        for table, row in update.stored(["module", "includes", "fingerprint", "reason"]):
            if row.get("reason") not in self._PASSING_REASONS:
                self._remember(table, row)

    def _remember(self, table: str, row: Row) -> None:
        self._versions[row["module"]][row["fingerprint"]] = row["includes"]
        self._tables[row["fingerprint"]].append(table)

    def current_fingerprint(self, module: Module, toolchain: Toolchain) -> str | None:
        """The fingerprint of a module's stored rows, if they are whole and still true."""
        whole = ([table_name(module.language, split) for split in SPLITS], [FAILURES])
        for fingerprint, includes in self._versions.get(module.name, {}).items():
            headers = map(os.path.expanduser, includes)
            if (
                self._tables[fingerprint] in whole
                and module.fingerprint(toolchain, headers) == fingerprint
            ):
                return fingerprint
        return None
