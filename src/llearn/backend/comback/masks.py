"""ComBack's view of a function: what is particular to its target is masked, or listed as values."""

from collections.abc import Sequence
from functools import cache

from llearn.backend.source.lexer import is_number, is_string, is_word
from llearn.backend.source.targets import name_pattern

NAME, NUMBER, STRING = "<ISA_LIT>", "<NUM_LIT>", "<STR_LIT>"
START, END = "<s>", "</s>"
_NAMESPACES_OF_VALUES = frozenset([NAME, f"{NAME}ISD", "ISD", "MVT", "Intrinsic"])


class Masker(dict[str, str]):
    """Maps each word of one target to its masked form."""

    def __init__(self, target: str) -> None:
        self.pattern = name_pattern(target)

    def __missing__(self, token: str) -> str:
        if is_word(token):
            self[token] = self.pattern.sub(NAME, token)
        else:
            self[token] = NUMBER if is_number(token) else STRING if is_string(token) else token
        return self[token]

    def mask(self, tokens: Sequence[str]) -> tuple[list[str], list[str]]:
        """Mask some tokens. Also give what each masked token stands for."""
        masked, plain = list(map(self.__getitem__, tokens)), list(tokens)
        for at in reversed([i for i, token in enumerate(tokens[1:-1], 1) if token == "::"]):
            if masked[at - 1] in _NAMESPACES_OF_VALUES and is_word(plain[at + 1]):
                plain[at - 1 : at + 2] = ["".join(plain[at - 1 : at + 2])]
                masked[at - 1 : at + 2] = [STRING]
        return masked, plain

    def without_name(self, value: str) -> str:
        """Mask the target's name in one of its values, unless that is a string."""
        return value if is_string(value) else self.pattern.sub(NAME, value)

    def values_of(self, tokens: Sequence[str]) -> list[str]:
        """ComBack's `TS_V_token`, without the target's name at its head."""
        return [value for _, value in self.slots(*self.mask(tokens))]

    def slots(self, masked: list[str], plain: list[str]) -> list[tuple[int, str]]:
        """Where the values stand among masked tokens."""
        return [
            (at, plain[at] if token in (NUMBER, STRING) else self.pattern.findall(plain[at])[0])
            for at, token in enumerate(masked)
            if token in (NUMBER, STRING) or NAME in token
        ]


masker_for = cache(Masker)


def statement_ends(tokens: Sequence[str]) -> list[int]:
    """The place after each `;`, each `{`, and the colon of each case."""
    ends, in_case = [], False
    for place, token in enumerate(tokens, 1):
        if token in (";", "{") or (in_case and token == ":"):
            ends.append(place)
            in_case = False
        elif token in ("case", "default"):
            in_case = True
    return ends
