"""Complete code for an editor, whose text may be unsaved and half written."""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from llearn.backend.completion.file_context import header_of, tokens_before
from llearn.backend.completion.literals import LiteralPredictor
from llearn.backend.hooks.backend import Backend
from llearn.backend.index.file import Index
from llearn.backend.source.formatting import format_tokens
from llearn.backend.source.lexer import LexedText, lex, lex_file
from llearn.backend.source.masking import (
    NAME,
    NUMBER,
    STRING,
    mask_with_literals,
    masker_for,
    unfinished_length,
)
from llearn.backend.source.outline import Outline, outline
from llearn.backend.source.reading import LARGEST_FILE_BYTES, ParsedFiles
from llearn.backend.source.targets import Target, prefix_of, target_around
from llearn.core import UserError
from llearn.core.text import read_text

CONFIDENT = 0.75
"""The least confidence at which a completion is offered."""
_CONTEXT_CHARACTERS = 32_000
_END_OF_FUNCTION = re.compile(r"\n\}\r?\n")
_ENDS_IN_COMMENT_OR_DIRECTIVE = re.compile(r"(//|#)[^\n]*\Z|/\*(?!.*\*/)", re.S)


class Suggestion(NamedTuple):
    """Text to insert at the cursor."""

    text: str
    replaces: int
    """How many characters before the cursor the text replaces: those of a partly typed word."""
    confidence: float


class Editor:
    """Answers an editor for the files of any backend. `unsaved` gives an open file's text."""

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
    def _literals(self) -> LiteralPredictor:
        literals = self.index.table("literals")["literals"]
        return LiteralPredictor(self._completer.token_index, literals)

    def warm_up(self) -> None:
        """Load the kernels and the literals, so that the first completion is not slow."""
        completion = self._completer.complete(["return", NUMBER])
        self._completer.predict_literals(self._literals, completion, ["0"])

    def outline_of(self, path: Path) -> Outline:
        """Parse a file with its unsaved changes. A file that cannot be read counts as empty."""
        try:
            text = self._unsaved(path)
            return self._outline(read_text(path, LARGEST_FILE_BYTES) if text is None else text)
        except UserError:
            return self._outline("")

    def backend(self, target: Target) -> Backend:
        """Read a backend with its unsaved changes."""
        files = {path: self.outline_of(target.folder / path) for path in target.files()}
        return Backend(target, ParsedFiles(files), self.index)

    def complete(
        self, path: Path, before: str, after: str = "", least: float = CONFIDENT
    ) -> Suggestion | None:
        """Finish the statement at the cursor, or write the next.

        `before` and `after` are the file's text on each side of the cursor. There is no suggestion
        with a confidence below `least`.
        """
        before = _recent(before)
        typed = last_word(before)
        suggestion = self._suggest(path, before, typed, after, least)
        if suggestion or not typed:
            return suggestion
        # The word may be complete already, if it is used nearby and no longer one starts with it.
        nearby = before.removesuffix(typed) + after[:_CONTEXT_CHARACTERS]
        is_complete = set(re.findall(rf"\b{typed}\w*", nearby)) == {typed}
        return self._suggest(path, before, "", after, least) if is_complete else None

    def _suggest(
        self, path: Path, before: str, typed: str, after: str, least: float
    ) -> Suggestion | None:
        """Suggest text that starts with `typed`, the unfinished word with which `before` ends."""
        source = lex(before.removesuffix(typed))
        if not _ends_in_code(source):
            return None
        target = self.target_of(path)
        name = target.name if target else ""
        first, header_path = _function_start(source), header_of(path)
        header = self.outline_of(Path(header_path)).source if header_path else None
        context = _following_functions(after) + tokens_before(header, source, first)
        file, file_literals = mask_with_literals(context, name)
        function, function_literals = mask_with_literals(source.tokens[first:], name)
        prefix = prefix_of(name)

        def can_start(word: str) -> bool:
            return word in (NUMBER, STRING) or word.replace(NAME, prefix).startswith(typed)

        completion = self._completer.complete(
            function, file, least_confidence=least, can_start=can_start if typed else None
        )
        values, confidence = list[str](), completion.confidence
        if NUMBER in completion.tokens or STRING in completion.tokens:
            known = file_literals + function_literals
            values, probability = self._completer.predict_literals(
                self._literals, completion, known
            )
            confidence *= probability
        if not completion.tokens or confidence < max(least, 1e-9):
            return None

        filled = (values.pop(0) if t in (NUMBER, STRING) else t for t in completion.tokens)
        tokens = [token.replace(NAME, prefix) for token in filled]
        _, originals = masker_for(name).mask(source.tokens[first:])
        statement = originals[len(function) - unfinished_length(function) :]
        text = format_tokens(tokens, statement, gnu=bool(target and target.compiler == "GCC"))
        if typed or before[-1].isspace():
            text = text.lstrip()
        return Suggestion(text, len(typed), confidence) if text.startswith(typed) else None


def last_word(text: str) -> str:
    """The identifier or number with which a text ends, if it ends with one."""
    return str(re.findall(r"\w*\Z", text[-200:])[0])


def _ends_in_code(source: LexedText) -> bool:
    """Whether a text has tokens, and does not end inside a string, a comment or a directive."""
    count = len(source.tokens)
    last_line = lex(source.text.rpartition("\n")[2]).tokens
    # The quote of a string that is not yet closed is a token by itself.
    in_string = '"' in source.tokens[count - len(last_line) :]
    in_comment = _ENDS_IN_COMMENT_OR_DIRECTIVE.search(source.trivia(count))
    return count > 0 and not in_string and not in_comment


def _recent(text: str) -> str:
    """The end of a long text. It starts after a function or statement, so not inside a comment."""
    if len(text) <= _CONTEXT_CHARACTERS:
        return text
    recent = text[-_CONTEXT_CHARACTERS:]
    boundary = _END_OF_FUNCTION.search(recent) or re.search(r";\r?\n", recent)
    return recent[boundary.end() :] if boundary else recent


def _following_functions(after_cursor: str) -> list[str]:
    """The tokens of the functions that follow the one with the cursor, up to a limit."""
    end = _END_OF_FUNCTION.search(after_cursor)
    return lex(after_cursor[end.end() :][: _CONTEXT_CHARACTERS // 2]).tokens if end else []


def _function_start(source: LexedText) -> int:
    """The first token of the function that a text ends in, whether in its body or its signature."""
    functions = outline(source).functions
    if functions and functions[-1].body in source.unmatched:
        return functions[-1].first
    tokens = source.tokens
    return next((at for at in range(len(tokens), 0, -1) if tokens[at - 1] in (";", "{", "}")), 0)
