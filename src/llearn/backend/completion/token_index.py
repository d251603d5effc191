"""The tokens of every indexed function, in arrays that kernels can search.

A *word* is a distinct masked token, and its id is its position in a list of spellings. A *place* is
a position in an array of ids. The *context* of a place is the tokens before it.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llearn.backend.completion.subwords import subword_bits
from llearn.backend.source.masking import NAME, NUMBER, START, STRING
from llearn.core.kernel import Array, kernel

_PUNCTUATION = (";", "{", "}", "(", ")", ",", ".", "->", "=", "::", ":")
FIXED_WORDS = ("", START, "<variable>", *_PUNCTUATION, NUMBER, STRING, "return", "if", "const")
"""The words that have the same id in every index."""
PADDING, BEGIN, VARIABLE, SEMICOLON, BRACE, CLOSING_BRACE, BRACKET, CLOSING_BRACKET = range(8)
MARGIN = 256
"""How much padding an array of tokens has at each end, so that kernels need no bounds checks."""
SORT_DEPTH = 16
"""How many tokens of context the places are sorted by."""
PASSAGE_TOKENS = 192
PASSAGE_STRIDE = 8
RAREST_WEIGHT = 2.5
WORD = np.dtype(
    [
        # VARIABLE for a name that an author is free to choose, and otherwise the word's own id.
        ("shape", "i4"),
        # What a match of this word counts for. Rare words count for more.
        ("weight", "f4"),
        # log(1 + the number of targets that use the word).
        ("spread", "f4"),
        ("subword_bits", "i8"),
        # The last two are 0 in a stored index, and a Completer sets them in its own copy.
        # The word's row in the language model's vocabulary, or 0 if it has none.
        ("vocabulary_row", "i4"),
        # The word's slot in the CandidateTable that is being filled, or 0 if it has none.
        ("slot", "i4"),
    ]
)
_KEYWORDS = {"break", "continue", "default", "else", "do", "true", "false", "nullptr", "NULL"}
_KEYWORDS |= {"this", "void", "bool", "int", "unsigned", "auto", "override", "static"}


class TokenIndex(NamedTuple):
    """The arrays that retrieval searches. An index's file stores each under its name here."""

    tokens: Array
    """The word ids of every function, each function after a BEGIN."""
    words: Array
    """A WORD record for each word id."""
    exact_order: Array
    """Every place in `tokens`, sorted by its context read backwards, as in a suffix array."""
    shape_order: Array
    """The same places sorted by the shapes in their context, so ignoring the names of variables."""
    passages: Array
    """Where each passage starts, and the last one ends. A passage is a function or part of one."""
    passage_at: Array
    """The passage at every PASSAGE_STRIDE-th place."""
    postings: Array
    """An inverted index: for each word in turn, the passages that contain it."""
    posting_starts: Array
    """Where each word's passages start in `postings`."""


def build_token_index(functions: pa.Table) -> tuple[list[str], TokenIndex]:
    """Index the masked tokens of a table of functions. Also give the spelling of each word id."""
    masked = functions["masked"].combine_chunks()
    encoded = pa.concat_arrays([pa.array(FIXED_WORDS), masked.flatten()]).dictionary_encode()
    spellings = encoded.dictionary.to_pylist()
    ids = encoded.indices.to_numpy()[len(FIXED_WORDS) :]
    lengths = pc.list_value_length(masked).to_numpy().astype(np.int64) + 1  # With the BEGIN.
    starts = np.cumsum(lengths) - lengths
    with_begins = np.insert(ids, starts - np.arange(len(starts)), BEGIN)
    tokens = np.pad(with_begins, MARGIN).astype(np.int32)
    starts += MARGIN

    passages = np.array([*_passage_starts(starts, lengths), len(tokens) - MARGIN])
    stride_middles = np.arange(PASSAGE_STRIDE // 2, len(tokens) + PASSAGE_STRIDE, PASSAGE_STRIDE)
    passage_at = np.searchsorted(passages[:-1], stride_middles) - 1
    postings, posting_starts = _postings(tokens, passages, len(spellings))

    function_targets = functions["target"].combine_chunks().dictionary_encode().indices.to_numpy()
    passage_targets = function_targets[np.searchsorted(starts, passages[:-1], "right") - 1]
    words = _describe_words(spellings, tokens, posting_starts, passage_targets[postings])
    return spellings, TokenIndex(
        tokens=tokens,
        words=words,
        exact_order=_sort_by_context(tokens, len(words)),
        shape_order=_sort_by_context(words["shape"][tokens], len(words)),
        passages=passages,
        passage_at=passage_at.clip(0).astype(np.int32),
        postings=postings,
        posting_starts=posting_starts,
    )


def _passage_starts(function_starts: Array, lengths: Array) -> list[int]:
    """Cut functions into passages. A short remainder stays with the passage before it."""
    starts: list[int] = []
    for first, length in zip(function_starts.tolist(), lengths.tolist(), strict=True):
        starts += range(first, first + max(length - PASSAGE_TOKENS // 3, 1), PASSAGE_TOKENS)
    return starts


def _postings(tokens: Array, passages: Array, word_count: int) -> tuple[Array, Array]:
    passage_of_token = np.repeat(np.arange(len(passages) - 1), np.diff(passages))
    # A word and a passage are packed into one integer, so that one sort orders by both.
    pairs = np.sort(tokens[MARGIN:-MARGIN].astype(np.int64) << 32 | passage_of_token)
    distinct = pairs[np.diff(pairs, prepend=-1) > 0]
    return distinct.astype(np.int32), np.searchsorted(distinct >> 32, np.arange(word_count + 1))


def _describe_words(
    spellings: list[str], tokens: Array, posting_starts: Array, posting_targets: Array
) -> Array:
    """Make each word's WORD record."""
    count, passage_counts = len(spellings), np.diff(posting_starts)
    posting_words = np.repeat(np.arange(count), passage_counts)
    # Passages are in the order of their targets, so each change within a word is one more target.
    is_new_target = np.diff(posting_words << 16 | posting_targets, prepend=-1) != 0
    target_counts = np.bincount(posting_words, is_new_target, count)
    is_variable = _are_variables(spellings, tokens, target_counts)
    rarity = np.log(passage_counts.max() / passage_counts.clip(1))
    words = np.zeros(count, WORD)
    words["shape"] = np.where(is_variable, VARIABLE, np.arange(count))
    words["weight"] = np.clip(0.7 + 0.25 * rarity, 0, RAREST_WEIGHT)
    words["spread"] = np.log1p(target_counts)
    words["subword_bits"] = list(map(subword_bits, spellings))
    return words


def _are_variables(spellings: list[str], tokens: Array, target_counts: Array) -> Array:
    """Guess which words are names that an author was free to choose."""
    count = len(spellings)
    is_name = np.array([is_identifier(word) for word in spellings])
    is_keyword = np.array([word in _KEYWORDS for word in spellings])
    # A function, a type or a namespace is followed by one of these. A variable seldom is.
    follows_api = np.array([word in ("(", "::", "<", "*", "&") for word in spellings]) | is_name
    is_qualified = np.roll(tokens, 1)[:-1] == FIXED_WORDS.index("::")
    api_uses = np.bincount(tokens[:-1], follows_api[tokens[1:]] | is_qualified, count)
    api_share = api_uses / np.bincount(tokens, minlength=count).clip(1)
    is_variable: Array = is_name & ~is_keyword & ((api_share < 0.5) | (target_counts < 2))
    is_variable[: len(FIXED_WORDS)] = False
    return is_variable


def is_identifier(word: str) -> bool:
    """Whether a masked token is an identifier or a keyword, with or without the target's name."""
    return word.replace(NAME, "X").isidentifier()


@kernel
def _sort_by_context(tokens: Array, word_count: int) -> Array:
    """Sort the places by their contexts, with a radix sort.

    The context of a place is the previous token, followed by the context of the previous place. So
    a stable pass by the previous token makes an order one token deeper.
    """
    first, stop = MARGIN, len(tokens) - MARGIN
    order, deeper = np.arange(first, stop).astype(np.int32), np.empty(stop - first, np.int32)
    bucket_starts = np.zeros(word_count + 1, np.int64)
    for token in tokens[first : stop - 1]:
        bucket_starts[token + 1] += 1
    bucket_starts = np.cumsum(bucket_starts) + 1
    for _ in range(SORT_DEPTH):
        next_free = bucket_starts.copy()
        deeper[0] = first
        for place in order:
            if place + 1 < stop:
                deeper[next_free[tokens[place]]] = place + 1
                next_free[tokens[place]] += 1
        order, deeper = deeper, order
    return order


def passage_relevance(index: TokenIndex, word_weights: dict[int, float]) -> Array:
    """Score every passage from 0 to 1, by the IDF of the weighted words that it contains."""
    scores = np.zeros(len(index.passages) - 1, np.float32)
    too_common = max(len(scores) // 12, 50)
    for word, weight in word_weights.items():
        first, stop = index.posting_starts[word : word + 2]
        if 0 < stop - first < too_common:
            scores[index.postings[first:stop]] += weight * np.log(1 + len(scores) / (stop - first))
    scores /= 1 + np.diff(index.passages) / np.float32(3 * PASSAGE_TOKENS)
    return scores / max(scores.max(), np.float32(1e-6))
