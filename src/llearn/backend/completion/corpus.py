"""Every indexed function as one row of numbers, sorted so that a context is found at once."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llearn.backend.comback.masks import NAME, NUMBER, START, STRING
from llearn.backend.completion.words import signature
from llearn.core.kernel import Array, kernel

_PUNCTUATION = (";", "{", "}", "(", ")", ",", ".", "->", "=", "::", ":")
FIXED_WORDS = ("", START, "<variable>", *_PUNCTUATION, NUMBER, STRING, "return", "if", "const")
PADDING, BEGIN, VARIABLE, SEMICOLON, BRACE, CLOSING_BRACE, BRACKET, CLOSING_BRACKET = range(8)
MARGIN = 256
"""The padding at each end of a row of tokens, so that kernels may look past either."""
DEPTH = 16
"""How many tokens of context the orders are sorted by."""
PASSAGE, GRAIN = 192, 8
WORD = np.dtype(
    [
        ("shape", "i4"),
        ("weight", "f4"),
        ("spread", "f4"),
        ("signature", "i8"),
        ("named", "i4"),
        ("slot", "i4"),
    ]
)
"""`shape` is VARIABLE for a name that an author is free to choose, and else the word's number.

`weight` is what a match counts for, and `spread` tells how many targets use it. The last two are
filled in at work: the word's number in the language model, and its place on the ballot.
"""
_KEYWORDS = {"break", "continue", "default", "else", "do", "true", "false", "nullptr", "NULL"}
_KEYWORDS |= {"this", "void", "bool", "int", "unsigned", "auto", "override", "static"}


class Corpus(NamedTuple):
    """The arrays that the kernels search."""

    tokens: Array
    words: Array
    exact_order: Array
    """Places in `tokens`, sorted by the tokens before each, nearest first."""
    shape_order: Array
    """The same by shapes, so that variables' names do not matter."""
    passages: Array
    """Where each starts. It is a function, or a part of a long one."""
    passage_at: Array
    """For every GRAIN tokens."""
    postings: Array
    """The passages that hold each word, from `posting_starts[word]` on."""
    posting_starts: Array


def build_corpus(functions: pa.Table) -> tuple[list[str], Corpus]:
    """Number the masked tokens of a table of functions. Gives the words in that order, too."""
    masked = functions["masked"].combine_chunks()
    numbered = pa.concat_arrays([pa.array(FIXED_WORDS), masked.flatten()]).dictionary_encode()
    spellings = numbered.dictionary.to_pylist()
    lengths = pc.list_value_length(masked).to_numpy().astype(np.int64) + 1
    starts = np.cumsum(lengths) - lengths
    body = np.insert(
        numbered.indices.to_numpy()[len(FIXED_WORDS) :], starts - np.arange(len(starts)), BEGIN
    )
    tokens = np.pad(body, MARGIN).astype(np.int32)
    spans = zip((starts + MARGIN).tolist(), lengths.tolist(), strict=True)
    passages = np.array(
        [
            at
            for first, size in spans
            for at in range(first, first + max(size - PASSAGE // 3, 1), PASSAGE)
        ]
        + [len(tokens) - MARGIN]
    )
    passage_at = (
        np.searchsorted(passages[:-1], np.arange(GRAIN // 2, len(tokens) + GRAIN, GRAIN)) - 1
    )
    postings, posting_starts = _postings(tokens, passages, len(spellings))
    targets = functions["target"].combine_chunks().dictionary_encode().indices.to_numpy()
    target_of = targets[np.searchsorted(starts + MARGIN, passages[:-1], "right") - 1]
    words = _describe(spellings, tokens, posting_starts, target_of[postings])
    exact, by_shape = _sort(tokens, len(words)), _sort(words["shape"][tokens], len(words))
    coarse = passage_at.clip(0).astype(np.int32)
    return spellings, Corpus(
        tokens, words, exact, by_shape, passages, coarse, postings, posting_starts
    )


def _postings(tokens: Array, passages: Array, word_count: int) -> tuple[Array, Array]:
    owners = np.repeat(np.arange(len(passages) - 1), np.diff(passages))
    pairs = np.sort(tokens[MARGIN:-MARGIN].astype(np.int64) << 32 | owners)
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return pairs.astype(np.int32), np.searchsorted(pairs >> 32, np.arange(word_count + 1))


def _describe(spellings: list[str], tokens: Array, posting_starts: Array, users: Array) -> Array:
    count, frequency = len(spellings), np.diff(posting_starts)
    posted = np.repeat(np.arange(count), frequency)
    # Passages are in the order of their targets, so each change within a word is one more target.
    spread = np.bincount(posted, np.diff(posted << 16 | users, prepend=-1) != 0, count)
    is_name = np.array([word.replace(NAME, "X").isidentifier() for word in spellings])
    # A function, a type or a namespace is followed by one of these. A variable seldom is.
    marks = np.array([word in ("(", "::", "<", "*", "&") for word in spellings]) | is_name
    marked = marks[tokens[1:]] | (np.roll(tokens, 1)[:-1] == FIXED_WORDS.index("::"))
    share = np.bincount(tokens[:-1], marked, count) / np.bincount(tokens, minlength=count).clip(1)
    free = is_name & ((share < 0.5) | (spread < 2)) & ~np.array([w in _KEYWORDS for w in spellings])
    free[: len(FIXED_WORDS)] = False
    words = np.zeros(count, WORD)
    words["shape"] = np.where(free, VARIABLE, np.arange(count))
    words["weight"] = np.clip(0.7 + 0.25 * np.log(frequency.max() / frequency.clip(1)), 0, 2.5)
    words["spread"] = np.log1p(spread)
    words["signature"] = list(map(signature, spellings))
    return words


@kernel
def _sort(row: Array, word_count: int) -> Array:
    """A context is a token and then the last place's, so each pass deepens the order by one."""
    first, stop = MARGIN, len(row) - MARGIN
    order, deeper = np.arange(first, stop).astype(np.int32), np.empty(stop - first, np.int32)
    starts = np.zeros(word_count + 1, np.int64)
    for token in row[first : stop - 1]:
        starts[token + 1] += 1
    starts = np.cumsum(starts) + 1
    for _ in range(DEPTH):
        free = starts.copy()
        deeper[0] = first
        for place in order:
            if place + 1 < stop:
                deeper[free[row[place]]] = place + 1
                free[row[place]] += 1
        order, deeper = deeper, order
    return order


def relevance(corpus: Corpus, query: dict[int, float]) -> Array:
    """Score every passage by the weighted words of a query, from 0 to 1."""
    scores = np.zeros(len(corpus.passages) - 1, np.float32)
    for word, weight in query.items():
        first, stop = corpus.posting_starts[word : word + 2]
        if 0 < stop - first < max(len(scores) // 12, 50):
            scores[corpus.postings[first:stop]] += weight * np.log(1 + len(scores) / (stop - first))
    scores /= 1 + np.diff(corpus.passages) / np.float32(3 * PASSAGE)
    return scores / max(scores.max(), np.float32(1e-6))
