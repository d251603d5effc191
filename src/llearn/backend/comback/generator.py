"""ComBack's generation task: write a function from its description and its values.

Functions of other targets with a similar description serve as templates, and are filled with the
row's name and values. Each is weighted by how well its own values line up with the row's. The
answer is the filled template with the best expected BLEU against all of them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from rapidfuzz.distance import Indel

from llearn.backend.comback.bleu import Consensus
from llearn.backend.comback.tfidf import TfidfIndex
from llearn.backend.source.lexer import is_number, is_string, is_word
from llearn.backend.source.masking import NAME, NUMBER, STRING, masker_for
from llearn.backend.source.reading import FunctionDefinition
from llearn.backend.source.targets import prefix_of

type _Group = tuple[str, str]
"""Functions are grouped by their hook, or else their name, and by their description."""
_GROUPS_SEARCHED, _TEMPLATES_KEPT, _MOST_TOKENS, _MOST_DELETIONS = 6, 28, 700, 24
_PLACEHOLDER_TARGET = "Toy"
"""The target's name in templates that are made from the compiler's own functions."""
# What a target's class is usually called, where that is not its base less `Target` or `MC`.
_CLASS_SUFFIXES = {
    "Lowering": "TargetLowering",
    "LoweringBase": "TargetLowering",
    "TransformInfoImplBase": "TTIImpl",
    "Machine": "TargetMachine",
}
# The coefficients of a template's score, which is the logarithm of its weight.
_SIMILAR_DESCRIPTION = 14
_SIMILAR_KINDS_OF_VALUES = 3
_SIMILAR_VALUES = 2.5
_OTHER_COUNT_OF_VALUES = -1.5
_OTHER_PLACEMENT = -2  # One function is defined inside its class, and the other outside.
_MANY_FROM_ONE_TARGET = -0.3
_FROM_THE_COMPILER = -0.5


class _Template(NamedTuple):
    """An indexed function, masked so that other values can be put in."""

    masked: list[str]
    places: list[int]
    """The index in `masked` of each of the values."""
    values: list[str]
    """The function's own values, with NAME in place of its target's name."""
    target: str


class FunctionGenerator:
    """Answers generation rows from one compiler's hooks and documented functions."""

    def __init__(self, functions: Sequence[FunctionDefinition]) -> None:
        self._groups: dict[_Group, list[FunctionDefinition]] = defaultdict(list)
        for function in functions:
            self._groups[function.hook or function.name, function.description].append(function)
        descriptions, with_names = {}, {}
        for group in self._groups:
            full_name, description = group
            name = full_name.rpartition("::")[2]
            descriptions[group], with_names[group] = description, f"{name} {name} {description}"
        self._by_description, self._by_name = TfidfIndex(descriptions), TfidfIndex(with_names)
        self._templates = cache(self._make_templates)

    def _make_templates(self, group: _Group) -> list[_Template]:
        functions, templates = self._groups[group], []
        for function in functions:
            masker, tokens = masker_for(function.target or _PLACEHOLDER_TARGET), function.tokens()
            if tokens[-1] == "{" and tokens[0] != "void" and len(functions) > 1:
                continue  # The header has only its signature, and an empty body would be wrong.
            if not function.target:
                tokens = _as_an_override(tokens, function)
            if len(tokens) < _MOST_TOKENS:
                masked, originals = masker.mask(tokens)
                located = masker.located_values(masked, originals)
                places = [at for at, _ in located]
                values = [masker.without_name(value) for _, value in located]
                templates.append(_Template(masked, places, values, function.target))
        return templates

    def _best_templates(self, description: str, wanted: list[str]) -> list[tuple[float, _Template]]:
        """The templates that best fit a description and some values, each after its score."""
        similarities = dict(self._by_name.search(description, _GROUPS_SEARCHED))
        for group, similarity in self._by_description.search(description, _GROUPS_SEARCHED):
            similarities[group] = max(similarity, similarities.get(group, 0))
        scored = []
        for group, similarity in similarities.items():
            templates = self._templates(group)
            counts = Counter(template.target for template in templates)
            for template in templates:
                prior = _SIMILAR_DESCRIPTION * similarity
                prior += _MANY_FROM_ONE_TARGET * math.log(counts[template.target])
                scored.append((prior + _score_of_values(template, wanted), template))
        return sorted(scored, key=lambda pair: -pair[0])[:_TEMPLATES_KEPT]

    def generate(self, description: list[str], values: Sequence[str], target: str) -> list[str]:
        """Give a function's tokens. `values` is `TS_V_token`, which starts with the target."""
        masker = masker_for(target)
        wanted = [masker.without_name(value) for value in values[1 : _MOST_TOKENS + 1]]
        name = next((value for value in values[1:] if masker[value] == NAME), prefix_of(target))
        if not (best := self._best_templates(" ".join(description), wanted)):
            return []
        top_score = best[0][0]
        guesses = [_filled(template, wanted, name) for _, template in best]
        consensus = Consensus(guesses, [math.exp(score - top_score) for score, _ in best])
        # The body is chosen first, and then the signature that goes best with it.
        favourite = max(guesses, key=consensus.expected_bleu)
        body = favourite[favourite.index("{") :]
        with_each_signature = (guess[: guess.index("{")] + body for guess in guesses)
        tokens = _trimmed(max(with_each_signature, key=consensus.expected_bleu), consensus)
        # LLVM's older comments start with the name, which another version may spell otherwise.
        if description[1:2] == ["-"] and is_word(description[0]):
            tokens[tokens.index("(") - 1] = description[0]
        return tokens


def _as_an_override(tokens: list[str], default: FunctionDefinition) -> list[str]:
    """Rewrite a hook's default as a method of a target's own class."""
    suffix = default.owner.removeprefix("Target").removeprefix("MC")
    owner = _PLACEHOLDER_TARGET + _CLASS_SUFFIXES.get(suffix, suffix)
    name_at = tokens.index(default.name)
    override = [*tokens[:name_at], owner, "::", *tokens[name_at:]]
    if override[-1] == "{":
        override.append("}")
    return override


def _kind(value: str) -> str:
    """A value's kind: a number, a string, or its namespace, such as `ISD::`."""
    if is_number(value):
        return NUMBER
    if is_string(value):
        return STRING
    namespace, separator, _ = value.partition("::")
    return namespace + separator


def _is_out_of_line(values: list[str]) -> bool:
    """A function is defined outside its class if its first value is the name in `ToyClass::`."""
    return values[:1] == [NAME]


def _score_of_values(template: _Template, wanted: list[str]) -> float:
    """The part of a template's score that compares its values with the row's."""
    values = template.values
    kinds = Indel.normalized_similarity(["", *map(_kind, values)], ["", *map(_kind, wanted)])
    exact = Indel.normalized_similarity(["", *values], ["", *wanted])
    count = abs(math.log((len(values) + 1) / (len(wanted) + 1)))
    score = _SIMILAR_KINDS_OF_VALUES * kinds + _SIMILAR_VALUES * exact
    score += _OTHER_COUNT_OF_VALUES * count
    if _is_out_of_line(values) != _is_out_of_line(wanted):
        score += _OTHER_PLACEMENT
    if not template.target:
        score += _FROM_THE_COMPILER
    return score


def _filled(template: _Template, wanted: list[str], name: str) -> list[str]:
    """Unmask a template, with the row's values wherever it had values of the same kind."""
    values = list(template.values)
    for block in Indel.opcodes(list(map(_kind, values)), list(map(_kind, wanted))):
        if block.tag == "equal":
            values[block.src_start : block.src_end] = wanted[block.dest_start : block.dest_end]
    parts = [[token] for token in template.masked]
    for at, value in zip(template.places, values, strict=True):
        if template.masked[at] in (NUMBER, STRING):
            is_qualified = "::" in value and not is_string(value)
            parts[at] = list(value.partition("::")) if is_qualified else [value]
    tokens = [token.replace(NAME, name) for part in parts for token in part]
    return tokens if _is_out_of_line(wanted) else _moved_into_class(tokens, name)


def _moved_into_class(tokens: list[str], name: str) -> list[str]:
    """Turn `ToyClass::f() {` into `f() override {`, where `name` is `Toy`."""
    bracket = tokens.index("(")
    if bracket < 3 or tokens[bracket - 2] != "::" or name not in tokens[bracket - 3]:
        return tokens
    brace = tokens.index("{")
    return [*tokens[: bracket - 3], *tokens[bracket - 1 : brace], "override", *tokens[brace:]]


def _trimmed(tokens: list[str], consensus: Consensus) -> list[str]:
    """Delete each statement whose deletion raises the expected BLEU, from the last to the first."""
    best = consensus.expected_bleu(tokens)
    for first, stop in reversed(list(_top_level_statements(tokens))[-_MOST_DELETIONS:]):
        shorter = tokens[:first] + tokens[stop:]
        if (score := consensus.expected_bleu(shorter)) > best:
            tokens, best = shorter, score
    return tokens


def _top_level_statements(tokens: list[str]) -> Iterator[tuple[int, int]]:
    """The range of each outermost statement in a function's body, except the last."""
    first, depth = tokens.index("{") + 1, 0
    for at in range(first, len(tokens) - 2):
        if tokens[at] in ("{", "("):
            depth += 1
        elif tokens[at] in ("}", ")"):
            depth -= 1
        if not depth and tokens[at] in (";", "}") and tokens[at + 1] not in ("else", ";"):
            yield first, at + 1
            first = at + 1
