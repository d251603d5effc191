"""Find places that resemble the end of the history, and add the tokens there as candidates.

The *history* is what the author has written: the file so far, and then the current function.
"""

from typing import NamedTuple

import numpy as np

from llearn.backend.completion.candidates import CandidateTable, Signal, add_weight
from llearn.backend.completion.similarity import (
    RECENT_TOKENS,
    context_similarity,
    matching_variable,
)
from llearn.backend.completion.token_index import (
    BEGIN,
    MARGIN,
    PASSAGE_STRIDE,
    SORT_DEPTH,
    VARIABLE,
    TokenIndex,
)
from llearn.core.kernel import Array, kernel, step

_SAMPLES = 40
"""How many of a context's matches in the index are examined."""
_MOST_RENAMED = 14
"""Renaming is slow, so only this many of the best places take part in it."""
_SCORE_RANGE = 7
"""A place that scores this far below the best one has a negligible weight."""


class Query(NamedTuple):
    """What stays the same while one statement is completed."""

    function_start: int
    """Where the function starts in the history."""
    pool: Array
    """The text that the history is aligned with: the retrieved passages, then the history."""
    pool_shapes: Array
    pool_prior: Array
    """For each place in the pool, a bonus for the relevance of its passage."""
    history_start: int
    """Where the history starts in the pool."""
    relevance: Array
    """The relevance of each of the index's passages to the function."""
    suggested_names: Array
    """The ids of the identifiers that the function's name suggests."""
    name: int
    """The id of the function's name."""
    verb: int
    has_signature: bool
    """Whether the history has the function from its signature on."""


@kernel
def _add_places(
    table: CandidateTable,
    words: Array,
    signal: int,
    history: Array,
    variables: Array,
    text: Array,
    places: Array,
    scores: Array,
) -> None:
    """Add the token at each of some places in `text`, weighted by the softmax of the scores.

    If `variables` holds the places of the history's variables, others are renamed to those.
    """
    if not len(places):
        return
    top = table.strength[signal] = scores.max()
    least = top - _SCORE_RANGE
    if len(variables) and len(scores) > _MOST_RENAMED:
        scores = scores.copy()
        for _ in range(_MOST_RENAMED):
            best = scores.argmax()
            token = text[places[best]]
            if words[token].shape == VARIABLE and scores[best] > least:
                token = matching_variable(words, history, variables, text, places[best])
            add_weight(table, words, signal, token, np.exp(scores[best] - top))
            scores[best] = -np.inf
        return
    for number in range(len(places)):
        if scores[number] > least:
            token = text[places[number]]
            if len(variables) and words[token].shape == VARIABLE:
                token = matching_variable(words, history, variables, text, places[number])
            add_weight(table, words, signal, token, np.exp(scores[number] - top))


@step
def _lower_bound(
    index: TokenIndex, by_shape: bool, span: tuple[int, int], back: int, key: int
) -> int:
    """Bisect a span of sorted places for the first whose token `back` earlier is `key` or more."""
    order = index.shape_order if by_shape else index.exact_order
    low, high = span
    while low < high:
        middle = (low + high) // 2
        token = index.tokens[order[middle] - back]
        if (index.words[token].shape if by_shape else token) < key:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _matching_spans(index: TokenIndex, history: Array, by_shape: bool) -> Array:
    """Row `n` is the span of sorted places whose context matches the history's last `n` tokens.

    The rows end with the longest context that has a match.
    """
    spans = np.zeros((SORT_DEPTH + 1, 2), np.int64)
    spans[0, 1] = len(index.exact_order)
    for back in range(1, SORT_DEPTH + 1):
        token = history[len(history) - back]
        key = index.words[token].shape if by_shape else token
        low = _lower_bound(index, by_shape, (spans[back - 1, 0], spans[back - 1, 1]), back, key)
        high = _lower_bound(index, by_shape, (low, spans[back - 1, 1]), back, key + 1)
        if low == high:
            return spans[:back]
        spans[back, 0], spans[back, 1] = low, high
        if token == BEGIN:
            return spans[: back + 1]
    return spans


@kernel
def retrieve_from_index(
    table: CandidateTable, index: TokenIndex, query: Query, history: Array
) -> tuple[Array, Array]:
    """Add the signals from LAST_2 to SHAPE_LONGEST, by sampling each one's matches evenly.

    Gives the sampled places, and a score for each.
    """
    places, scores = np.empty(8 * _SAMPLES, np.int64), np.empty(8 * _SAMPLES, np.float32)
    count, signal = 0, 0
    for by_shape in (False, True):
        spans = _matching_spans(index, history, by_shape)
        order = index.shape_order if by_shape else index.exact_order
        for fewest, longest in ((1, 2), (1, 3), (32, SORT_DEPTH), (5, SORT_DEPTH), (1, SORT_DEPTH)):
            if by_shape and longest < SORT_DEPTH:
                continue
            length = min(longest, len(spans) - 1)
            while length and spans[length, 1] - spans[length, 0] < fewest:
                length -= 1
            low, matches = spans[length, 0], spans[length, 1] - spans[length, 0]
            samples = min(matches, _SAMPLES) if length else 0
            for sample in range(samples):
                place = places[count] = order[low + (2 * sample + 1) * matches // (2 * samples)]
                relevance = query.relevance[index.passage_at[place // PASSAGE_STRIDE]]
                scores[count] = context_similarity(index.words, history, index.tokens, place)
                scores[count] += 3 * relevance
                add_weight(table, index.words, signal, index.tokens[place], matches / samples)
                count += 1
            table.strength[signal] = length
            signal += 1
    return places[:count], scores[:count]


@kernel
def extend_alignment(words: Array, query: Query, before: Array, history: Array) -> Array:
    """Score the best local alignment of the history that ends at each place of the pool.

    `before` has those scores without the history's last token. As in Smith-Waterman, either side
    may skip tokens, so an alignment survives a statement that only one of them has.
    """
    token, pool, shapes = history[-1], query.pool, query.pool_shapes
    shape, weight = words[token].shape, words[token].weight
    after = np.zeros_like(before)
    decay, zero = np.float32(0.965), np.float32(0)
    in_gap = zero  # The best score that reaches this place by skipping tokens of the pool.
    for at in range(1, min(len(pool), query.history_start + len(history) - 1)):
        match = weight if pool[at] == token else np.float32(0.4 if shapes[at] == shape else -0.8)
        score = max(decay * before[at - 1] + match, decay * before[at] - np.float32(0.4), zero)
        after[at] = max(score, in_gap)
        in_gap = max(in_gap - np.float32(0.12), score - np.float32(1.5))
        if pool[at] == BEGIN:  # No alignment runs from one function into the next.
            after[at] = match if token == BEGIN else zero
            in_gap = zero
    return after


@kernel
def retrieve(
    table: CandidateTable, index: TokenIndex, query: Query, history: Array, alignment: Array
) -> None:
    """Add every signal but the language model's two."""
    words, first = index.words, max(query.function_start, len(history) - RECENT_TOKENS)
    variables = np.array(
        [at for at in range(first, len(history)) if words[history[at]].shape == VARIABLE]
    )
    no_renaming = variables[:0]

    places, scores = retrieve_from_index(table, index, query, history)
    for signal, renaming in (
        (Signal.NEIGHBOURS.value, no_renaming),
        (Signal.NEIGHBOURS_RENAMED.value, variables),
    ):
        _add_places(table, words, signal, history, renaming, index.tokens, places, scores)

    for number in range(len(variables) - 2):  # Arguments often keep the order that they had.
        if history[variables[number]] == history[variables[-1]]:
            following = history[variables[number + 1]]
            add_weight(table, words, Signal.NEXT_VARIABLE.value, following, 1.0)

    # The pool has three parts: the passages, the file and the function.
    pool, last_shape = query.pool, words[history[-1]].shape
    end = min(len(pool) - MARGIN, query.history_start + len(history))
    edges = (MARGIN, query.history_start, query.history_start + query.function_start, end)
    for part in range(3):
        previous_shapes = query.pool_shapes[edges[part] - 1 : edges[part + 1] - 1]
        places = edges[part] + np.flatnonzero(previous_shapes == last_shape)
        by_alignment, by_context, by_both = np.empty((3, len(places)), np.float32)
        for number, place in enumerate(places):
            similarity = context_similarity(words, history, pool, int(place))
            by_alignment[number] = 0.5 * alignment[place - 1] + query.pool_prior[place]
            by_context[number] = similarity + 0.2 * by_alignment[number]
            by_both[number] = 0.6 * (similarity + by_alignment[number])
        signal = Signal.PASSAGES.value + 3 * part
        _add_places(table, words, signal, history, no_renaming, pool, places, by_alignment)
        _add_places(table, words, signal + 1, history, no_renaming, pool, places, by_context)
        _add_places(table, words, signal + 2, history, variables, pool, places, by_both)
