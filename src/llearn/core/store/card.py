"""Write a Hugging Face data set card: a YAML header with configs and splits, then Markdown.

People edit a card before they publish it, so an update rewrites only llearn's keys and the text
between llearn's two comments. `datasets` caches rows by the card's configs, so each config carries
a digest of its files, which invalidates that cache.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from llearn.core.errors import UserError
from llearn.core.store.files import write_atomically
from llearn.core.text import read_text

CARD = "README.md"
_BEGIN, _END = "<!-- llearn rewrites from here -->", "<!-- to here -->"
_PARTS = re.compile(r"(?:---\n(?P<header>.*?\n)---\n)?(?P<text>.*)", re.DOTALL)
_LARGEST_BYTES = 64 << 20


def config_of(folder: Path, name: str, splits: Mapping[str, str]) -> dict[str, Any]:
    """Describe a config, given the pattern of each split's files."""
    files = [file for pattern in splits.values() for file in sorted(folder.glob(pattern))]
    return {
        "config_name": name,
        "data_files": [{"split": split, "path": pattern} for split, pattern in splits.items()],
        "description": f"Files with the digest {_digest(files)}",
    }


def write_card(
    folder: Path, keys: Mapping[str, Any], text: str, defaults: Mapping[str, Any] = frozendict()
) -> None:
    """Set llearn's keys and text in a card. `defaults` are set only where they are missing."""
    header, old_text = read_card(folder)
    if _BEGIN in old_text:
        before, _, rest = old_text.partition(_BEGIN)
        after = rest.partition(_END)[2] if _END in rest else rest.removeprefix(f"\n{text}")
    else:
        before, _, after = old_text.partition(text)
    head = yaml.safe_dump({**defaults, **header, **keys}, sort_keys=False, allow_unicode=True)
    card = f"---\n{head}---\n{before}{_BEGIN}\n{text}{_END}{after or '\n'}"
    write_atomically(folder / CARD, card.encode())


def read_card(folder: Path) -> tuple[dict[str, Any], str]:
    """The card's header and its text, which are empty if there is no card."""
    path = folder / CARD
    parts = _PARTS.fullmatch(read_text(path, _LARGEST_BYTES) if path.exists() else "")
    assert parts
    try:
        return dict(yaml.safe_load(parts["header"] or "") or {}), parts["text"]
    except yaml.YAMLError, TypeError, ValueError:
        raise UserError(
            f"The header of {path} is not a YAML mapping.", "Mend or delete it, and build again."
        ) from None


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]
