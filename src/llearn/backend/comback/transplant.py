"""ComBack's generation task: write a function from its description and its values.

Other targets' functions with a like description take the row's name and values. Each is weighed by
how well its own values line up with the row's, and the answer is what agrees most with them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from rapidfuzz.distance import Indel

from llearn.backend.comback.bleu import Consensus
from llearn.backend.comback.descriptions import Descriptions
from llearn.backend.comback.masks import NAME, NUMBER, STRING, masker_for
from llearn.backend.source.lexer import is_number, is_string, is_word
from llearn.backend.source.reading import Function
from llearn.backend.source.targets import prefix_of

_DESCRIPTIONS, _GUESSES, _LONGEST, _MOST_EDITS = 6, 28, 700, 24
_ANY_TARGET = "Toy"
# How much the logarithm of a sibling's weight gains from each thing.
_FOR_DESCRIPTION, _FOR_KINDS, _FOR_VALUES = 14, 3, 2.5
_FOR_COUNT, _FOR_PLACE, _FOR_REPEATS, _FOR_A_DEFAULT = -1.5, -2, -0.3, -0.5


class _Sibling(NamedTuple):
    masked: list[str]
    places: list[int]
    values: list[str]
    """With NAME for its target's name."""
    target: str


class Transplanter:
    """Answers generation rows from one compiler's hooks and described functions."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self._groups: dict[tuple[str, str], list[Function]] = defaultdict(list)
        for function in functions:
            self._groups[function.hook or function.name, function.description].append(function)
        names = {key: key[0].rpartition("::")[2] for key in self._groups}
        self._by_words = Descriptions({key: key[1] for key in names})
        self._by_name = Descriptions(
            {key: f"{name} {name} {key[1]}" for key, name in names.items()}
        )
        self._siblings = cache(self._read)

    def _read(self, key: tuple[str, str]) -> list[_Sibling]:
        found = []
        for function in self._groups[key]:
            masker, tokens = masker_for(function.target or _ANY_TARGET), function.tokens()
            if tokens[-1] == "{" and tokens[0] != "void" and len(self._groups[key]) > 1:
                continue  # The header has only its signature.
            if not function.target:
                tokens = _as_an_override(tokens, function)
            masked, plain = masker.mask(tokens)
            slots = masker.slots(masked, plain)
            values = [masker.without_name(value) for _, value in slots]
            if len(tokens) < _LONGEST:
                found.append(_Sibling(masked, [at for at, _ in slots], values, function.target))
        return found

    def write(self, description: list[str], values: Sequence[str], target: str) -> list[str]:
        """Give a function's tokens. `values` is `TS_V_token`, which starts with the target."""
        masker, text = masker_for(target), " ".join(description)
        wanted = [masker.without_name(value) for value in values[1 : _LONGEST + 1]]
        name = next((v for v in values[1:] if masker[v] == NAME), prefix_of(target))
        likeness = dict(self._by_name.search(text, _DESCRIPTIONS))
        for key, score in self._by_words.search(text, _DESCRIPTIONS):
            likeness[key] = max(score, likeness.get(key, 0))
        scored = []
        for key, score in likeness.items():
            siblings = self._siblings(key)
            repeats = Counter(sibling.target for sibling in siblings)
            for sibling in siblings:
                prior = _FOR_DESCRIPTION * score + _FOR_REPEATS * math.log(repeats[sibling.target])
                scored.append((prior + _fit(sibling, wanted), sibling))
        best = sorted(scored, key=lambda pair: -pair[0])[:_GUESSES]
        if not best:
            return []
        guesses = [_filled(sibling, wanted, name) for _, sibling in best]
        consensus = Consensus(guesses, [math.exp(score - best[0][0]) for score, _ in best])
        favourite = max(guesses, key=consensus.expected_bleu)
        body = favourite[favourite.index("{") :]
        headed = (guess[: guess.index("{")] + body for guess in guesses)
        tokens = _trimmed(max(headed, key=consensus.expected_bleu), consensus)
        # LLVM's older comments start with the name, which another version may spell otherwise.
        if description[1:2] == ["-"] and is_word(description[0]):
            tokens[tokens.index("(") - 1] = description[0]
        return tokens


def _as_an_override(tokens: list[str], default: Function) -> list[str]:
    """A header's default, as a target would define it in its own class."""
    at, role = tokens.index(default.name), default.owner.removeprefix("Target").removeprefix("MC")
    role = {"Lowering": "TargetLowering", "LoweringBase": "TargetLowering"}.get(role, role)
    role = {"TransformInfoImplBase": "TTIImpl", "Machine": "TargetMachine"}.get(role, role)
    body = ["}"] * (tokens[-1] == "{")
    return [*tokens[:at], _ANY_TARGET + role, "::", *tokens[at:], *body]


def _kind(value: str) -> str:
    if is_number(value) or is_string(value):
        return NUMBER if is_number(value) else STRING
    return "".join(value.partition("::")[:2])


def _fit(sibling: _Sibling, wanted: list[str]) -> float:
    """How far a sibling's values suggest that it is like the function that has `wanted`."""
    theirs = sibling.values
    kinds = Indel.normalized_similarity(["", *map(_kind, theirs)], ["", *map(_kind, wanted)])
    exact = Indel.normalized_similarity(["", *theirs], ["", *wanted])
    sizes = abs(math.log((len(theirs) + 1) / (len(wanted) + 1)))
    elsewhere = (theirs[:1] == [NAME]) != (wanted[:1] == [NAME])
    fit = _FOR_KINDS * kinds + _FOR_VALUES * exact + _FOR_COUNT * sizes + _FOR_PLACE * elsewhere
    return fit + _FOR_A_DEFAULT * (not sibling.target)


def _filled(sibling: _Sibling, wanted: list[str], name: str) -> list[str]:
    """Put the row's values where the sibling had values of their kind."""
    values = list(sibling.values)
    for block in Indel.opcodes(list(map(_kind, values)), list(map(_kind, wanted))):
        if block.tag == "equal":
            values[block.src_start : block.src_end] = wanted[block.dest_start : block.dest_end]
    tokens = [[token] for token in sibling.masked]
    for at, value in zip(sibling.places, values, strict=True):
        if tokens[at][0] in (NUMBER, STRING):
            tokens[at] = (
                [value] if is_string(value) or "::" not in value else list(value.partition("::"))
            )
    filled = [token.replace(NAME, name) for part in tokens for token in part]
    return _placed(filled, outside=wanted[:1] == [NAME], name=name)


def _placed(tokens: list[str], outside: bool, name: str) -> list[str]:
    """With no name at the head of its values, a function is defined inside its class."""
    bracket = tokens.index("(")
    if outside or bracket < 3 or tokens[bracket - 2] != "::" or name not in tokens[bracket - 3]:
        return tokens
    brace = tokens.index("{")
    return [*tokens[: bracket - 3], *tokens[bracket - 1 : brace], "override", *tokens[brace:]]


def _trimmed(tokens: list[str], consensus: Consensus) -> list[str]:
    """Drop the statements that are more likely to be the sibling's own than the row's."""
    best = consensus.expected_bleu(tokens)
    for first, stop in list(_whole_statements(tokens))[::-1][:_MOST_EDITS]:
        shorter = tokens[:first] + tokens[stop:]
        if (score := consensus.expected_bleu(shorter)) > best:
            tokens, best = shorter, score
    return tokens


def _whole_statements(tokens: list[str]) -> Iterator[tuple[int, int]]:
    """Those of a body's own level, but for the last."""
    first, depth = tokens.index("{") + 1, 0
    for at in range(first, len(tokens) - 2):
        depth += (tokens[at] in ("{", "(")) - (tokens[at] in ("}", ")"))
        if not depth and tokens[at] in (";", "}") and tokens[at + 1] not in ("else", ";"):
            yield first, at + 1
            first = at + 1
