"""Split C++ into tokens. White space, comments and preprocessor lines are the trivia between them.

The lexer accepts any text, even code that is half written or full of macros.
"""

import bisect
import itertools
import re
from dataclasses import dataclass
from functools import cached_property

_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_STRING = r""""(?:[^"\\\n]++|\\.)*+\""""
_DIRECTIVE = rf"\#(?:[^\n\\/\"]++|\\.|{_COMMENT}|{_STRING}|[/\"])*+"
_TOKEN = "|".join(
    [
        rf'(?:u8|[uUL])?(?:R"\w*\(.*?(?:\)\w*"|\Z)|{_STRING})',
        r"[^\W\d]\w*+",
        r"\.?\d(?:[eEpP][-+]|[\w.]|'\w)*+",
        r"'(?:[^'\\\n]++|\\.)++'",
        r"::|->|\+\+|--|&&|\|\||<<=?|>>=?|\.\.\.|[-+*/%&|^!=<>]=",
        r"\S|\Z",
    ]
)
_TRIVIA_AND_TOKEN = re.compile(rf"((?:\s++|{_COMMENT}|{_DIRECTIVE}|\\\n)*+)({_TOKEN})", re.S)
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(if|el|endif)(.*)", re.M)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BRACKETS = frozenset("()[]{}")


@dataclass(frozen=True)
class LexedText:
    """A text and its tokens. Methods take tokens by their index in `tokens`."""

    text: str
    tokens: list[str]
    starts: list[int]
    """The offset of each token in the text, followed by the length of the text."""

    def end(self, index: int) -> int:
        """The offset just past a token."""
        return self.starts[index] + len(self.tokens[index])

    def span(self, first: int, stop: int) -> str:
        """The source text of a range of tokens, with the trivia between them."""
        return self.text[self.starts[first] : self.end(stop - 1)] if first < stop else ""

    def trivia(self, index: int) -> str:
        """The white space, comments and preprocessor lines just before a token."""
        return self.text[self.end(index - 1) if index else 0 : self.starts[index]]

    def line(self, index: int) -> int:
        """The number of a token's line, counted from 1."""
        return bisect.bisect(self._line_ends, self.starts[index]) + 1

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]

    @cached_property
    def _brackets(self) -> tuple[dict[int, int], list[int]]:
        closing, unmatched, still_open = {}, [], list[int]()
        tokens = self.tokens
        for index in [i for i, token in enumerate(tokens) if token in _BRACKETS]:
            token = tokens[index]
            if token in _CLOSERS:
                still_open.append(index)
                continue
            # The end of a block also ends every bracket that was left open inside it.
            while token == "}" and still_open and tokens[still_open[-1]] != "{":
                unclosed = still_open.pop()
                unmatched.append(unclosed)
                closing[unclosed] = index - 1
            if still_open and _CLOSERS[tokens[still_open[-1]]] == token:
                closing[still_open.pop()] = index
            else:
                unmatched.append(index)
        return closing | dict.fromkeys(still_open, len(tokens) - 1), unmatched + still_open

    @property
    def closing(self) -> dict[int, int]:
        """Maps each opening bracket to its closing one. An unclosed bracket ends with its block."""
        return self._brackets[0]

    @property
    def unmatched(self) -> list[int]:
        """The indices of the brackets that have no matching bracket."""
        return self._brackets[1]


def lex(text: str) -> LexedText:
    """Split a text into tokens, keeping every branch of each `#if`."""
    pairs = _TRIVIA_AND_TOKEN.findall(text)
    tokens = [token for _, token in pairs if token]
    # Trivia and tokens alternate, so every other boundary is the start of a token.
    boundaries = list(itertools.accumulate(map(len, itertools.chain.from_iterable(pairs))))
    return LexedText(text, tokens, boundaries[: 2 * len(tokens) + 1 : 2])


def lex_file(text: str) -> LexedText:
    """Split a whole file into tokens.

    An `#if` and its `#else` may each open a bracket that is closed only once. If the brackets do
    not match for that reason, only the first branch of each `#if` is kept.
    """
    whole = lex(text)
    if not whole.unmatched:
        return whole
    first_branches = lex(_only_first_branches(text))
    return whole if first_branches.unmatched else first_branches


def _only_first_branches(text: str) -> str:
    """Blank out `#else`, `#elif` and `#if 0` branches, keeping offsets and line numbers."""
    pieces, is_kept, start = [], list[bool](), 0
    for directive in _CONDITIONAL.finditer(text):
        piece = text[start : directive.start()]
        pieces.append(piece if all(is_kept) else re.sub(r"[^\n]", " ", piece))
        start = directive.start()
        keyword, condition = directive.groups()
        if keyword == "if":
            is_kept.append(condition.strip() != "0")
        elif keyword == "el":
            is_kept[-1:] = [False]
        else:
            del is_kept[-1:]
    return "".join(pieces) + text[start:]


def is_word(token: str) -> bool:
    """Whether a token is an identifier or a keyword."""
    return token.isidentifier()


def is_string(token: str) -> bool:
    """Whether a token is a string literal."""
    return len(token) > 1 and token[-1] == '"'


def is_number(token: str) -> bool:
    """Whether a token is a number."""
    return token.removeprefix(".")[:1].isdigit()
