"""What a developer has in view beside the function: the file so far, and its own header."""

import bisect
from functools import cache
from pathlib import Path, PurePath

from llearn.backend.comback.masks import masker_for
from llearn.backend.source.lexer import Lexed
from llearn.backend.source.outline import Outline
from llearn.backend.source.reading import Reading
from llearn.backend.source.targets import Target

_HEADER_TOKENS, _PRECEDING_TOKENS = 3000, 6000


def header_of(path: PurePath) -> PurePath | None:
    """The header that goes with a source file, by its name."""
    return None if path.suffix in (".h", ".hpp") else path.with_suffix(".h")


def in_view(header: Lexed | None, source: Lexed, first: int) -> list[str]:
    """The tokens before a function that starts at token `first`, not yet masked."""
    declared = header.tokens[:_HEADER_TOKENS] if header else []
    return declared + source.tokens[max(first - _PRECEDING_TOKENS, 0) : first]


class Files:
    """Reads a target's files as they are asked for."""

    def __init__(self, target: Target) -> None:
        self._target, self.outline = target, cache(self._outline)

    def _outline(self, path: PurePath | None) -> Outline | None:
        reading = Reading()
        if path and Path(self._target.folder, path).is_file():
            reading.add(self._target.folder, str(path), "")
        return reading.files.get(str(path))

    def before(self, path: str, line: int) -> list[str]:
        """The masked tokens in view of the function on a line."""
        if not (file := self.outline(PurePath(path))):
            return []
        source, header = file.source, self.outline(header_of(PurePath(path)))
        first = bisect.bisect_left(range(len(source.tokens)), line, key=source.line)
        tokens = in_view(header.source if header else None, source, first)
        return masker_for(self._target.name).mask(tokens)[0]
