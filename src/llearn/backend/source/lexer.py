"""Split C++ into tokens. Comments and preprocessor lines are the gaps between them.

Any text has tokens, also one that is half written or is full of macros.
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
_GAP_AND_TOKEN = re.compile(rf"((?:\s++|{_COMMENT}|{_DIRECTIVE}|\\\n)*+)({_TOKEN})", re.S)
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(if|el|endif)(.*)", re.M)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BRACKETS = frozenset("()[]{}")


@dataclass(frozen=True)
class Lexed:
    """A text as tokens."""

    text: str
    tokens: list[str]
    starts: list[int]
    """Each token's offset, and then the text's length."""

    def end(self, index: int) -> int:
        """The offset after a token."""
        return self.starts[index] + len(self.tokens[index])

    def span(self, first: int, stop: int) -> str:
        """Some tokens as they are written, with what lies between them."""
        return self.text[self.starts[first] : self.end(stop - 1)] if first < stop else ""

    def gap(self, index: int) -> str:
        """What lies before a token."""
        return self.text[self.end(index - 1) if index else 0 : self.starts[index]]

    def line(self, index: int) -> int:
        """A token's line, from 1."""
        return bisect.bisect(self._line_ends, self.starts[index]) + 1

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self.text)]

    @cached_property
    def _brackets(self) -> tuple[dict[int, int], list[int]]:
        partners, unmatched, waiting = {}, [], list[int]()
        tokens = self.tokens
        for index in [i for i, token in enumerate(tokens) if token in _BRACKETS]:
            if (token := tokens[index]) in _CLOSERS:
                waiting.append(index)
                continue
            while token == "}" and waiting and tokens[waiting[-1]] != "{":
                unmatched.append(waiting.pop())
                partners[unmatched[-1]] = index - 1
            if waiting and _CLOSERS[tokens[waiting[-1]]] == token:
                partners[waiting.pop()] = index
            else:
                unmatched.append(index)
        return partners | dict.fromkeys(waiting, len(tokens) - 1), unmatched + waiting

    @property
    def partners(self) -> dict[int, int]:
        """Where each opening bracket is closed. One that is not ends with its block."""
        return self._brackets[0]

    @property
    def unmatched(self) -> list[int]:
        """The brackets that lack a partner."""
        return self._brackets[1]


def lex(text: str) -> Lexed:
    """Split a text, with every branch of its `#if`s."""
    pairs = _GAP_AND_TOKEN.findall(text)
    tokens = [token for _, token in pairs if token]
    offsets = list(itertools.accumulate(map(len, itertools.chain.from_iterable(pairs))))
    return Lexed(text, tokens, offsets[: 2 * len(tokens) + 1 : 2])


def lex_file(text: str) -> Lexed:
    """Split a whole file. If its branches open a bracket twice, only the first ones count."""
    whole = lex(text)
    if whole.unmatched and not (first := lex(_first_branches(text))).unmatched:
        return first
    return whole


def _first_branches(text: str) -> str:
    pieces, taken, since = [], list[bool](), 0
    for found in _CONDITIONAL.finditer(text):
        piece = text[since : found.start()]
        pieces.append(piece if all(taken) else re.sub(r"[^\n]", " ", piece))
        since = found.start()
        if found[1] == "if":
            taken.append(found[2].strip() != "0")
        elif found[1] == "el":
            taken[-1:] = [False]
        else:
            del taken[-1:]
    return "".join(pieces) + text[since:]


def is_word(token: str) -> bool:
    """Whether a token is an identifier or a keyword."""
    return token.isidentifier()


def is_string(token: str) -> bool:
    """Whether a token is a string literal."""
    return len(token) > 1 and token[-1] == '"'


def is_number(token: str) -> bool:
    """Whether a token is a number."""
    return token.removeprefix(".")[:1].isdigit()
