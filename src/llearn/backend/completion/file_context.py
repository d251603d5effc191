"""The context that a completion sees beyond its function: the file so far, and its header."""

import bisect
from functools import cache
from pathlib import Path, PurePath

from llearn.backend.source.lexer import LexedText
from llearn.backend.source.masking import masker_for
from llearn.backend.source.outline import Outline
from llearn.backend.source.reading import ParsedFiles
from llearn.backend.source.targets import Target

_HEADER_TOKENS, _PRECEDING_TOKENS = 3000, 6000


def header_of(path: PurePath) -> PurePath | None:
    """The header that goes with a source file, by its name."""
    return None if path.suffix in (".h", ".hpp") else path.with_suffix(".h")


def tokens_before(header: LexedText | None, source: LexedText, first: int) -> list[str]:
    """The header's first tokens, and then those before token `first` of `source`, unmasked."""
    declared = header.tokens[:_HEADER_TOKENS] if header else []
    return declared + source.tokens[max(first - _PRECEDING_TOKENS, 0) : first]


class FileContext:
    """Gives the context of a target's functions, parsing each file on first use."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.outline = cache(self._outline)

    def _outline(self, path: PurePath | None) -> Outline | None:
        parsed = ParsedFiles()
        if path and Path(self._target.folder, path).is_file():
            parsed.add(self._target.folder, str(path), "")
        return parsed.files.get(str(path))

    def before(self, path: str, line: int) -> list[str]:
        """The masked context of the function that starts on a line of a file."""
        if not (file := self.outline(PurePath(path))):
            return []
        source, header = file.source, self.outline(header_of(PurePath(path)))
        first = bisect.bisect_left(range(len(source.tokens)), line, key=source.line)
        tokens = tokens_before(header.source if header else None, source, first)
        return masker_for(self._target.name).mask(tokens)[0]
