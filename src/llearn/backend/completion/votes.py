"""Places that look like the end of what is written vote for the token that follows them.

A source is one way to find and weigh such places. Sources that *rename* vote for the variable that
plays the same part here as the one that follows there.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from llearn.backend.completion.corpus import BEGIN, DEPTH, GRAIN, MARGIN, VARIABLE, Corpus
from llearn.core.kernel import Array, kernel, step

SLOTS = 384
_SAMPLES = 40
_RECENT, _NEAR = 160, 20
_MOST_RENAMED = 14


class Source(IntEnum):
    """Who votes. Each of the last three stands for three: far, near and renaming."""

    ORDER_2 = 0
    ORDER_3 = 1
    COMMON = 2
    """The longest context with a fair number of matches."""
    RARE = 3
    LONGEST = 4
    SHAPE_COMMON = 5
    SHAPE_RARE = 6
    SHAPE_LONGEST = 7
    NEIGHBOURS = 8
    """All of those places, by how alike they are."""
    NEIGHBOURS_RENAMED = 9
    NEXT_VARIABLE = 10
    NAMED = 11
    POINTED = 12
    SIBLINGS = 13
    FILE = 16
    FUNCTION = 19


SOURCES = Source.FUNCTION + 3


class Query(NamedTuple):
    """What stays the same while one statement is written."""

    begin: int
    """Where the function starts in the history. The file comes before."""
    pool: Array
    """Like passages, then the file and the function: all that the history is aligned with."""
    pool_shapes: Array
    pool_prior: Array
    history_at: int
    """Where the history starts in the pool."""
    relevance: Array
    members: Array
    """Names that the function's own suggests."""
    name: int
    verb: int
    has_head: bool
    """Whether the function's signature is in view."""


class Ballot(NamedTuple):
    """The votes for one token. Slot 0 takes those for which there is no room."""

    candidates: Array
    size: Array
    share: Array
    best: Array
    """The score of a candidate's best voter, less that of the source's."""
    top: Array
    mass: Array


@step
def slot_of(ballot: Ballot, words: Array, token: int) -> int:
    """Put a token on the ballot."""
    if not words[token].slot and ballot.size[0] < SLOTS and token > VARIABLE:
        words[token].slot = ballot.size[0]
        ballot.candidates[ballot.size[0]] = token
        ballot.size[0] += 1
    return int(words[token].slot)


@step
def vote(ballot: Ballot, words: Array, source: int, token: int, weight: float) -> None:
    """Cast one vote."""
    slot = slot_of(ballot, words, token)
    ballot.share[source, slot] += weight
    ballot.best[source, slot] = max(ballot.best[source, slot], weight)
    ballot.mass[source] += weight


@step
def _likeness(words: Array, history: Array, text: Array, place: int) -> float:
    """Compare the last tokens one for one. The nearest count most, and a renaming costs little."""
    total, fading = 0.0, 1.0
    for back in range(1, _NEAR):
        ours, theirs = history[len(history) - back], text[place - back]
        if ours == theirs:
            total += fading * words[ours].weight
        elif words[ours].shape == words[theirs].shape:
            total += fading * 0.4
        else:
            fading *= 0.7
        if ours == BEGIN or theirs == BEGIN:
            break
        fading *= 0.92
    return total


@step
def _same_setting(words: Array, history: Array, here: int, text: Array, there: int) -> float:
    """How alike two uses of variables are, by the tokens on either side."""
    total = 0.0
    for direction in (-1, 1):
        for distance in range(1, 5):
            at = here + direction * distance
            if at >= len(history):
                break
            ours, theirs = history[at], text[there + direction * distance]
            if words[ours].shape != words[theirs].shape:
                break
            total += words[ours].weight if ours == theirs else 0.3
    return total


@kernel
def _renamed(words: Array, history: Array, variables: Array, text: Array, place: int) -> int:
    """Our variable that was used as the one at `place` had been."""
    token = chosen = text[place]
    best, uses = 2.0, 0
    for there in range(place - 1, place - _RECENT, -1):
        if text[there] <= BEGIN or uses == 3:
            break
        if text[there] == token:
            uses += 1
            for here in variables:
                score = _same_setting(words, history, here, text, there)
                score += 1.5 * (history[here] == token) + 2 * (len(history) - here == place - there)
                if score > best:
                    best, chosen = score, history[here]
    return int(chosen)


@kernel
def _cast(
    ballot: Ballot,
    words: Array,
    source: int,
    history: Array,
    variables: Array,
    text: Array,
    places: Array,
    scores: Array,
) -> None:
    """Have places vote by the softmax of their scores. Given our variables, they rename."""
    if not len(places):
        return
    top = ballot.top[source] = scores.max()
    least = top - 7
    if len(variables) and len(scores) > _MOST_RENAMED:
        scores = scores.copy()
        for _ in range(_MOST_RENAMED):
            best = scores.argmax()
            token = text[places[best]]
            if words[token].shape == VARIABLE and scores[best] > least:
                token = _renamed(words, history, variables, text, places[best])
            vote(ballot, words, source, token, np.exp(scores[best] - top))
            scores[best] = -np.inf
        return
    for number in range(len(places)):
        if scores[number] > least:
            token = text[places[number]]
            if len(variables) and words[token].shape == VARIABLE:
                token = _renamed(words, history, variables, text, places[number])
            vote(ballot, words, source, token, np.exp(scores[number] - top))


@step
def _bound(corpus: Corpus, by_shape: bool, span: tuple[int, int], back: int, key: int) -> int:
    """The first place of a span whose token, so far back, is at least `key`."""
    order = corpus.shape_order if by_shape else corpus.exact_order
    low, high = span
    while low < high:
        middle = (low + high) // 2
        token = corpus.tokens[order[middle] - back]
        if (corpus.words[token].shape if by_shape else token) < key:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _matches(corpus: Corpus, history: Array, by_shape: bool) -> Array:
    """For each length of context that occurs, the span of its places in an order."""
    spans = np.zeros((DEPTH + 1, 2), np.int64)
    spans[0, 1] = len(corpus.exact_order)
    for back in range(1, DEPTH + 1):
        token = history[len(history) - back]
        key = corpus.words[token].shape if by_shape else token
        low = _bound(corpus, by_shape, (spans[back - 1, 0], spans[back - 1, 1]), back, key)
        high = _bound(corpus, by_shape, (low, spans[back - 1, 1]), back, key + 1)
        if low == high:
            return spans[:back]
        spans[back, 0], spans[back, 1] = low, high
        if token == BEGIN:
            return spans[: back + 1]
    return spans


@kernel
def ask_corpus(ballot: Ballot, corpus: Corpus, query: Query, history: Array) -> tuple[Array, Array]:
    """Sample the matches of several lengths. Gives those places, with a score for each."""
    places, scores = np.empty(8 * _SAMPLES, np.int64), np.empty(8 * _SAMPLES, np.float32)
    count, source = 0, 0
    for by_shape in (False, True):
        spans = _matches(corpus, history, by_shape)
        order = corpus.shape_order if by_shape else corpus.exact_order
        for fewest, longest in ((1, 2), (1, 3), (32, DEPTH), (5, DEPTH), (1, DEPTH)):
            if by_shape and longest < DEPTH:
                continue
            length = min(longest, len(spans) - 1)
            while length and spans[length, 1] - spans[length, 0] < fewest:
                length -= 1
            low, size = spans[length, 0], spans[length, 1] - spans[length, 0]
            taken = min(size, _SAMPLES) if length else 0
            for number in range(taken):
                place = places[count] = order[low + (2 * number + 1) * size // (2 * taken)]
                relevance = query.relevance[corpus.passage_at[place // GRAIN]]
                scores[count] = _likeness(corpus.words, history, corpus.tokens, place)
                scores[count] += 3 * relevance
                vote(ballot, corpus.words, source, corpus.tokens[place], size / taken)
                count += 1
            ballot.top[source] = length
            source += 1
    return places[:count], scores[:count]


@kernel
def align(words: Array, query: Query, before: Array, history: Array) -> Array:
    """Extend by the history's last token the best alignment that ends at each place of the pool.

    Either side may skip tokens, so an alignment survives a statement that only one of them has.
    """
    token, pool, shapes = history[-1], query.pool, query.pool_shapes
    shape, weight = words[token].shape, words[token].weight
    after, skipping = np.zeros_like(before), np.float32(0)
    fading, zero = np.float32(0.965), np.float32(0)
    for at in range(1, min(len(pool), query.history_at + len(history) - 1)):
        match = weight if pool[at] == token else np.float32(0.4 if shapes[at] == shape else -0.8)
        score = max(fading * before[at - 1] + match, fading * before[at] - np.float32(0.4), zero)
        after[at] = max(score, skipping)
        skipping = max(skipping - np.float32(0.12), score - np.float32(1.5))
        if pool[at] == BEGIN:
            after[at], skipping = match if token == BEGIN else zero, zero
    return after


@kernel
def ask_all(ballot: Ballot, corpus: Corpus, query: Query, history: Array, aligned: Array) -> None:
    """Hear every source but the language model."""
    words, first = corpus.words, max(query.begin, len(history) - _RECENT)
    variables = np.array(
        [at for at in range(first, len(history)) if words[history[at]].shape == VARIABLE]
    )
    plain = variables[:0]
    places, scores = ask_corpus(ballot, corpus, query, history)
    for source, own in (
        (Source.NEIGHBOURS.value, plain),
        (Source.NEIGHBOURS_RENAMED.value, variables),
    ):
        _cast(ballot, words, source, history, own, corpus.tokens, places, scores)
    for number in range(len(variables) - 2):  # Arguments often keep the order that they had.
        if history[variables[number]] == history[variables[-1]]:
            vote(ballot, words, Source.NEXT_VARIABLE.value, history[variables[number + 1]], 1.0)
    pool, shape = query.pool, words[history[-1]].shape
    last = min(len(pool) - MARGIN, query.history_at + len(history))
    edges = (MARGIN, query.history_at, query.history_at + query.begin, last)
    for part in range(3):
        places = edges[part] + np.flatnonzero(
            query.pool_shapes[edges[part] - 1 : edges[part + 1] - 1] == shape
        )
        far, near, both = np.empty((3, len(places)), np.float32)
        for number, place in enumerate(places):
            likeness = _likeness(words, history, pool, int(place))
            far[number] = 0.5 * aligned[place - 1] + query.pool_prior[place]
            near[number] = likeness + 0.2 * far[number]
            both[number] = 0.6 * (likeness + far[number])
        source = Source.SIBLINGS.value + 3 * part
        _cast(ballot, words, source, history, plain, pool, places, far)
        _cast(ballot, words, source + 1, history, plain, pool, places, near)
        _cast(ballot, words, source + 2, history, variables, pool, places, both)


@kernel
def likenesses(words: Array, history: Array, places: Array) -> Array:
    """How like its end the history is before each of some places."""
    return np.array([_likeness(words, history, history, place) for place in places], np.float32)
