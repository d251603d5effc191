"""The licence that a source file declares."""

import re

_SPDX_TAG = re.compile(r"SPDX-License-Identifier:[ \t]*([\w.+() -]*[\w+)])")


def licence_of(source: str) -> str | None:
    """The file's SPDX expression. Nothing is inferred from prose, so None means unknown."""
    tag = _SPDX_TAG.search(source)
    return tag[1] if tag else None
