"""Count the votes for the next token, and describe the leading candidates to the ranker."""

import numpy as np

from llearn.backend.completion.corpus import (
    BRACE,
    BRACKET,
    CLOSING_BRACE,
    CLOSING_BRACKET,
    FIXED_WORDS,
    MARGIN,
    SEMICOLON,
    VARIABLE,
    Corpus,
)
from llearn.backend.completion.votes import (
    SLOTS,
    SOURCES,
    Ballot,
    Query,
    Source,
    ask_all,
    slot_of,
    vote,
)
from llearn.backend.completion.words import VERBS
from llearn.core.kernel import Array, kernel, step

CANDIDATES = 20
_OWN_FACTS = 20
FEATURES = 3 * SOURCES + _OWN_FACTS + len(FIXED_WORDS)
CONTEXT = 2 * SOURCES + 14 + len(VERBS) + len(FIXED_WORDS)
_IN_FILE, _IN_FUNCTION, _IN_STATEMENT, _DISTANCE = range(4)


@kernel
def new_ballot() -> Ballot:
    """One with no votes."""
    shares, totals = np.zeros((2, SOURCES, SLOTS), np.float32), np.zeros((2, SOURCES), np.float32)
    size = np.ones(1, np.int64)
    return Ballot(np.zeros(SLOTS, np.int32), size, shares[0], shares[1], totals[0], totals[1])


@step
def _logarithm(share: float) -> float:
    """From 0 for nothing to 1 for everything."""
    return float(1 + np.log(share + 1e-4) / 9.21) if share > 0 else 0.0


@step
def _bits(value: int) -> int:
    count = 0
    while value:
        value &= value - 1
        count += 1
    return count


@kernel
def _uses(words: Array, history: Array, begin: int, statement: int) -> Array:
    uses = np.zeros((4, SLOTS), np.float32)
    for at in range(MARGIN, len(history)):
        slot = words[history[at]].slot
        uses[_IN_FILE if at < begin else _IN_FUNCTION, slot] += 1
        uses[_IN_STATEMENT, slot] += at >= statement
        uses[_DISTANCE, slot] = len(history) - at
    return uses


@kernel
def _recent_signatures(words: Array, history: Array, query: Query) -> Array:
    """Those of the function's name, of the last two words, and of the last dozen together."""
    found, count = np.zeros(4, np.int64), 0
    found[0] = words[query.name].signature
    for at in range(len(history) - 1, query.begin, -1):
        if history[at] >= len(FIXED_WORDS) and words[history[at]].signature and count < 12:
            count += 1
            found[min(count, 3)] |= words[history[at]].signature
    return found


@kernel
def _context(ballot: Ballot, words: Array, query: Query, history: Array, statement: int) -> Array:
    own, current = history[query.begin :], history[statement:]
    brackets = (current == BRACKET).sum() - (current == CLOSING_BRACKET).sum()
    braces = (own == BRACE).sum() - (own == CLOSING_BRACE).sum()
    last = words[history[-1]]
    facts = [np.log1p(len(current)) / 2, np.log1p(len(own)) / 4, query.begin > MARGIN]
    facts += [min(brackets, 4) / 2, brackets > 0, brackets < 0, braces > 0]
    facts += [last.spread / 2.0, last.shape == VARIABLE]
    ends = (own == SEMICOLON).sum() + (own == BRACE).sum()
    facts += [1.0 * query.has_head, braces == 1, braces == 2, ends == 1, ends == 2]
    facts += [1.0 * (query.verb == number + 1) for number in range(len(VERBS))]
    context = np.zeros(CONTEXT, np.float32)
    for source in range(SOURCES):
        context[source] = ballot.top[source] / 8
        context[SOURCES + source] = np.log1p(ballot.mass[source]) / 4
    for number, fact in enumerate(facts):
        context[2 * SOURCES + number] = fact
    if history[-1] < len(FIXED_WORDS):
        context[CONTEXT - 1 - history[-1]] = 1
    return context


@kernel
def _leaders(ballot: Ballot, words: Array, query: Query) -> Array:
    """The slots with the most votes in all."""
    totals = np.zeros(ballot.size[0], np.float32)
    for source in range(SOURCES):
        ballot.share[source, : len(totals)] /= max(ballot.mass[source], 1e-9)
        weight = 8 if source == Source.NAMED or source == Source.POINTED else 1
        totals += (
            np.float32(weight * min(ballot.mass[source], 1)) * ballot.share[source, : len(totals)]
        )
    for member in query.members:
        totals[words[member].slot] += 0.15
    slots = np.zeros(min(CANDIDATES, len(totals) - 1), np.int64)
    totals[0] = -1
    for rank in range(len(slots)):
        slots[rank] = totals.argmax()
        totals[slots[rank]] = -1
    return slots


@kernel
def count_votes(
    corpus: Corpus,
    query: Query,
    history: Array,
    statement: int,
    aligned: Array,
    language: tuple[Array, Array, Array],
) -> tuple[Array, Array, Array]:
    """Give the candidates, a row of features for each, and the features that they share.

    `language` holds the model's words, their chances, and those of the last places in the history.
    """
    ballot, words, (vocabulary, naming, pointing) = new_ballot(), corpus.words, language
    for number in range(len(naming)):
        if naming[number] > 0.002:
            vote(ballot, words, Source.NAMED.value, vocabulary[number], naming[number])
    for number, token in enumerate(history[len(history) - len(pointing) :]):
        vote(ballot, words, Source.POINTED.value, token, pointing[number])
    ballot.top[Source.NAMED.value] = 8 * naming[0]
    for member in query.members:
        slot_of(ballot, words, member)
    ask_all(ballot, corpus, query, history, aligned)
    slots, uses = _leaders(ballot, words, query), _uses(words, history, query.begin, statement)
    signatures = _recent_signatures(words, history, query)
    features = np.zeros((len(slots), FEATURES), np.float32)
    for row, slot in zip(features, slots):  # noqa: B905
        token = ballot.candidates[slot]
        word = words[token]
        for source in range(SOURCES):
            row[3 * source] = ballot.share[source, slot]
            row[3 * source + 1] = _logarithm(ballot.share[source, slot])
            row[3 * source + 2] = _logarithm(min(ballot.best[source, slot], 1.0))
        named = naming[word.named] if word.named else 0.0
        chance = (
            named + ballot.share[Source.POINTED.value, slot] * ballot.mass[Source.POINTED.value]
        )
        facts = [_logarithm(chance), chance, _logarithm(named), word.named > 0]
        facts += [word.spread / 2.0, word.weight / 2, word.shape == VARIABLE]
        facts += [np.log1p(count) / 2.0 for count in uses[:, slot]]
        facts += [1.0 * (uses[_IN_FUNCTION, slot] == 1)] + [
            1.0 * (m == token) for m in query.members
        ]
        facts += [_bits(word.signature & s) / max(_bits(word.signature), 1) for s in signatures]
        for number, fact in enumerate(facts):
            row[3 * SOURCES + number] = fact
        if token < len(FIXED_WORDS):
            row[FEATURES - 1 - token] = 1
    for token in ballot.candidates[: ballot.size[0]]:
        words[token].slot = 0
    return ballot.candidates[slots], features, _context(ballot, words, query, history, statement)
