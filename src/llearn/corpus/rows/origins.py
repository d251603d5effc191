"""Remember where a corpus's sources are, for the exports that need their headers.

Those are local paths, so they are kept in the user's cache and not with the data set.
"""

import contextlib
import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from llearn.core.project.reach import Reach
from llearn.core.store.cache import cache_home
from llearn.core.store.files import write_atomically


@dataclass
class Origins:
    """The roots of a corpus's inputs, and what else its compilers were allowed to read."""

    roots: list[Path]
    folders: set[Path] = field(default_factory=set)
    named: set[Path] = field(default_factory=set)

    def add(self, reach: Reach) -> None:
        """Include what one module's compiler was allowed to read."""
        self.folders.update(reach.folders)
        self.named.update(reach.named)

    def remember(self, corpus: Path) -> None:
        """Store these origins for a corpus. If that fails, an export asks for `--root`."""
        for part, paths in vars(self).items():
            with contextlib.suppress(OSError):
                listed = json.dumps(sorted(set(map(str, paths))))
                write_atomically(_cache_file(corpus, part), listed.encode())

    @classmethod
    def recall(cls, corpus: Path) -> Self:
        """The origins of this user's last build of a corpus, or empty ones."""
        roots, folders, named = (_recalled(corpus, part) for part in ("roots", "folders", "named"))
        return cls(roots, set(folders), set(named))


def _recalled(corpus: Path, part: str) -> list[Path]:
    try:
        return list(map(Path, json.loads(_cache_file(corpus, part).read_bytes())))
    except FileNotFoundError, ValueError:
        return []


def _cache_file(corpus: Path, part: str) -> Path:
    name = hashlib.sha256(os.fsencode(corpus.resolve())).hexdigest()[:16]
    return cache_home() / "origins" / (f"{name}.json" if part == "roots" else f"{name}.{part}.json")
