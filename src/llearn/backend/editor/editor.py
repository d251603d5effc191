"""What an editor asks of the index, on text that is unsaved and half written."""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from llearn.backend.comback.context import header_of, in_view
from llearn.backend.comback.masks import NAME, NUMBER, STRING, masker_for
from llearn.backend.comback.rows import unfinished
from llearn.backend.completion.literals import Literals
from llearn.backend.hooks.backend import Backend
from llearn.backend.index.file import Index
from llearn.backend.source.lexer import Lexed, lex, lex_file
from llearn.backend.source.outline import Outline, outline
from llearn.backend.source.reading import LARGEST_FILE_BYTES, Reading, masked_with_literals
from llearn.backend.source.spelling import spell
from llearn.backend.source.targets import Target, prefix_of, target_around
from llearn.core import UserError
from llearn.core.text import read_text

CONFIDENT = 0.75
"""The least confidence at which a completion is offered."""
_CHARACTERS_IN_VIEW = 32_000
_IN_NO_CODE = re.compile(r"(//|#)[^\n]*\Z|/\*(?!.*\*/)", re.S)


class Suggestion(NamedTuple):
    """Text to put at the cursor, in place of the characters of a word that was begun."""

    text: str
    replaces: int
    confidence: float


class Editor:
    """Serves the files of any backends. `unsaved` gives a file's text, if it is open."""

    def __init__(
        self,
        index: Index,
        unsaved: Callable[[Path], str | None] = lambda _: None,
        model: str | Path | None = None,
    ) -> None:
        self.index, self._unsaved, self._completer = index, unsaved, index.completer(model)
        self._outline = lru_cache(maxsize=2048)(lambda text: outline(lex_file(text)))
        self.target_of = lru_cache(maxsize=256)(target_around)

    @cached_property
    def _literals(self) -> Literals:
        return Literals(self._completer.corpus, self.index.table("literals")["literals"])

    def warm_up(self) -> None:
        """Do now what the first completion would wait for."""
        self._completer.fill(self._literals, self._completer.complete(["return", NUMBER]), ["0"])

    def outline_of(self, path: Path) -> Outline:
        """A file as the developer sees it. One that cannot be read is empty."""
        try:
            text = self._unsaved(path)
            return self._outline(read_text(path, LARGEST_FILE_BYTES) if text is None else text)
        except UserError:
            return self._outline("")

    def backend(self, target: Target) -> Backend:
        """A target as the developer sees it."""
        files = {path: self.outline_of(target.folder / path) for path in target.files()}
        return Backend(target, Reading(files), self.index)

    def complete(
        self, path: Path, before: str, after: str = "", least: float = CONFIDENT
    ) -> Suggestion | None:
        """Finish the statement that the text before the cursor ends in, or write the next."""
        before = _recent(before)
        begun = re.findall(r"\w*\Z", before[-200:])[0]
        found = self._suggest(path, before, begun, after, least)
        if found or not begun:
            return found
        # A word that is used nearby, and that no other there starts with, is whole.
        nearby = before.removesuffix(begun) + after[:_CHARACTERS_IN_VIEW]
        is_whole = set(re.findall(rf"\b{begun}\w*", nearby)) == {begun}
        return self._suggest(path, before, "", after, least) if is_whole else None

    def _suggest(
        self, path: Path, before: str, begun: str, after: str, least: float
    ) -> Suggestion | None:
        target = self.target_of(path)
        name = target.name if target else ""
        source = lex(before.removesuffix(begun))
        on_this_line = source.tokens[
            len(source.tokens) - len(lex(source.text.rpartition("\n")[2]).tokens) :
        ]
        if (
            not source.tokens
            or '"' in on_this_line
            or _IN_NO_CODE.search(source.gap(len(source.tokens)))
        ):
            return None
        first, header = _function_start(source), header_of(path)
        declared = self.outline_of(Path(header)).source if header else None
        file, known = masked_with_literals(_later(after) + in_view(declared, source, first), name)
        function, own = masked_with_literals(source.tokens[first:], name)
        masker, prefix = masker_for(name), prefix_of(name)

        def can_start(word: str) -> bool:
            return word in (NUMBER, STRING) or word.replace(NAME, prefix).startswith(begun)

        found = self._completer.complete(
            function, file, least_confidence=least, can_start=can_start if begun else None
        )
        values, chance = list[str](), 1.0
        if NUMBER in found.tokens or STRING in found.tokens:
            values, chance = self._completer.fill(self._literals, found, [*known, *own])
        if not found.tokens or found.confidence * chance < max(least, 1e-9):
            return None
        tokens = [
            (values.pop(0) if t in (NUMBER, STRING) else t).replace(NAME, prefix)
            for t in found.tokens
        ]
        given = masker.mask(source.tokens[first:])[1][len(function) - unfinished(function) :]
        text = spell(tokens, given, gnu=bool(target and target.compiler == "GCC"))
        text = text.lstrip() if begun or before[-1].isspace() else text
        return (
            Suggestion(text, len(begun), found.confidence * chance)
            if text.startswith(begun)
            else None
        )


def _recent(text: str) -> str:
    """The end of a long text, from between two functions, where no comment is open."""
    if len(text) <= _CHARACTERS_IN_VIEW:
        return text
    recent = text[-_CHARACTERS_IN_VIEW:]
    return (
        recent[found.end() :]
        if (found := re.search(r"\n\}\r?\n", recent) or re.search(r";\r?\n", recent))
        else recent
    )


def _later(text: str) -> list[str]:
    """The tokens of some functions that follow the one with the cursor."""
    following = re.split(r"\n\}\r?\n", text, maxsplit=1)[1:]
    return lex("".join(following)[: _CHARACTERS_IN_VIEW // 2]).tokens


def _function_start(source: Lexed) -> int:
    """Where the function that is being written starts, in its body or in its head."""
    last = outline(source).functions[-1:]
    if last and last[0].body in source.unmatched:
        return last[0].first
    tokens = source.tokens
    return next((at for at in range(len(tokens), 0, -1) if tokens[at - 1] in (";", "{", "}")), 0)
