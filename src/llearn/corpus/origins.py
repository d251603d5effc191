"""Remember where a corpus's sources are, for the exports that need their headers.

That is a local path, so it is kept in the user's cache and not with the data set.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from llearn.core.storage import cache_home, write_atomically


def remember_roots(corpus: Path, roots: list[Path]) -> None:
    """Note the roots of a corpus's inputs. Without the note, an export asks for them."""
    with contextlib.suppress(OSError):
        write_atomically(_note(corpus), json.dumps(sorted(set(map(str, roots)))).encode())


def recall_roots(corpus: Path) -> list[Path]:
    """The roots from which this user last built a corpus."""
    note = _note(corpus)
    return list(map(Path, json.loads(note.read_bytes()))) if note.exists() else []


def _note(corpus: Path) -> Path:
    name = hashlib.sha256(os.fsencode(corpus.resolve())).hexdigest()[:16]
    return cache_home() / "origins" / f"{name}.json"
