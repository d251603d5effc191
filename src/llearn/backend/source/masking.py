"""Mask what is specific to a target in its tokens, as ComBack does.

The target's name becomes NAME, a number NUMBER, and a string STRING. A qualified constant, such as
`ISD::ADD` or `Toy::R1`, also becomes one STRING. What the masks hide are a function's *values*.
"""

from collections.abc import Sequence
from functools import cache

from llearn.backend.source.lexer import is_number, is_string, is_word
from llearn.backend.source.targets import name_pattern

NAME, NUMBER, STRING = "<ISA_LIT>", "<NUM_LIT>", "<STR_LIT>"
START, END = "<s>", "</s>"
_NAMESPACES_OF_VALUES = frozenset([NAME, f"{NAME}ISD", "ISD", "MVT", "Intrinsic"])


class Masker(dict[str, str]):
    """Maps each token in one target's code to its masked form, which it works out on first use."""

    def __init__(self, target: str) -> None:
        self.pattern = name_pattern(target)

    def __missing__(self, token: str) -> str:
        if is_word(token):
            masked = self.pattern.sub(NAME, token)
        elif is_number(token):
            masked = NUMBER
        elif is_string(token):
            masked = STRING
        else:
            masked = token
        self[token] = masked
        return masked

    def mask(self, tokens: Sequence[str]) -> tuple[list[str], list[str]]:
        """Give the masked tokens, and the original text of each, such as `ISD::ADD`."""
        masked, originals = list(map(self.__getitem__, tokens)), list(tokens)
        scope_operators = [at for at, token in enumerate(tokens[1:-1], 1) if token == "::"]
        for at in reversed(scope_operators):
            if masked[at - 1] in _NAMESPACES_OF_VALUES and is_word(originals[at + 1]):
                originals[at - 1 : at + 2] = ["".join(originals[at - 1 : at + 2])]
                masked[at - 1 : at + 2] = [STRING]
        return masked, originals

    def without_name(self, value: str) -> str:
        """Mask the target's name inside a value. A string literal is left as it is."""
        return value if is_string(value) else self.pattern.sub(NAME, value)

    def values_of(self, tokens: Sequence[str]) -> list[str]:
        """The values that masking hides: ComBack's `TS_V_token`, but for its first entry."""
        return [value for _, value in self.located_values(*self.mask(tokens))]

    def located_values(self, masked: list[str], originals: list[str]) -> list[tuple[int, str]]:
        """Each value that a mask hides, after the index of its masked token."""
        values = []
        for at, token in enumerate(masked):
            if token in (NUMBER, STRING):
                values.append((at, originals[at]))
            elif NAME in token:
                values.append((at, self.pattern.findall(originals[at])[0]))
        return values


masker_for = cache(Masker)


def mask_with_literals(tokens: Sequence[str], target: str) -> tuple[list[str], list[str]]:
    """Give the masked tokens, and the value behind each NUMBER and STRING among them."""
    masker = masker_for(target)
    masked, originals = masker.mask(tokens)
    pairs = zip(masked, originals, strict=True)
    literals = [masker.without_name(text) for token, text in pairs if token in (NUMBER, STRING)]
    return masked, literals


def statement_ends(tokens: Sequence[str]) -> list[int]:
    """The index past the end of each statement. One ends at `;`, `{`, or the colon of a case."""
    ends, in_case = [], False
    for stop, token in enumerate(tokens, 1):
        if token in (";", "{") or (in_case and token == ":"):
            ends.append(stop)
            in_case = False
        elif token in ("case", "default"):
            in_case = True
    return ends


def unfinished_length(tokens: Sequence[str]) -> int:
    """How many tokens follow the last whole statement."""
    return len(tokens) - max(statement_ends(tokens), default=0)
