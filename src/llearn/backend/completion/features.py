"""Gather the candidates for the next token, and compute the ranker's inputs for the leading ones.

A trained model depends on the order and the scale of these features. Changing one needs a new
model, and a new version of the model's format.
"""

import numpy as np

from llearn.backend.completion.candidates import (
    SIGNALS,
    SLOTS,
    CandidateTable,
    Signal,
    add_candidate,
    add_weight,
    empty_table,
)
from llearn.backend.completion.retrieval import Query, retrieve
from llearn.backend.completion.subwords import VERBS
from llearn.backend.completion.token_index import (
    BRACE,
    BRACKET,
    CLOSING_BRACE,
    CLOSING_BRACKET,
    FIXED_WORDS,
    MARGIN,
    SEMICOLON,
    VARIABLE,
    TokenIndex,
)
from llearn.core.kernel import Array, kernel, step

RANKED_CANDIDATES = 20
CANDIDATE_FEATURES = 3 * SIGNALS + 20 + len(FIXED_WORDS)
"""Three for each signal, 20 about the word and its uses, and which fixed word it is, if any."""
SHARED_FEATURES = 2 * SIGNALS + 14 + len(VERBS) + len(FIXED_WORDS)
"""Two for each signal, 14 about the position, the function's verb, and the previous token."""
_IN_FILE, _IN_FUNCTION, _IN_STATEMENT, _DISTANCE = range(4)


@step
def _log_scaled(probability: float) -> float:
    """A probability on a logarithmic scale that runs from 0, for 0.0001 or less, to 1."""
    return float(1 + np.log(probability + 1e-4) / 9.21) if probability > 0 else 0.0


@step
def _bit_count(value: int) -> int:
    count = 0
    while value:
        value &= value - 1
        count += 1
    return count


@kernel
def _count_uses(words: Array, history: Array, function_start: int, statement_start: int) -> Array:
    """For each slot, its uses in the file, function and statement, and how far back the last is."""
    uses = np.zeros((4, SLOTS), np.float32)
    for at in range(MARGIN, len(history)):
        slot = words[history[at]].slot
        uses[_IN_FILE if at < function_start else _IN_FUNCTION, slot] += 1
        if at >= statement_start:
            uses[_IN_STATEMENT, slot] += 1
        uses[_DISTANCE, slot] = len(history) - at
    return uses


@kernel
def _recent_subwords(words: Array, history: Array, query: Query) -> Array:
    """The subword bits of the function's name, each of the last two words, and the ten before."""
    bits, count = np.zeros(4, np.int64), 0
    bits[0] = words[query.name].subword_bits
    for at in range(len(history) - 1, query.function_start, -1):
        if history[at] >= len(FIXED_WORDS) and words[history[at]].subword_bits and count < 12:
            count += 1
            bits[min(count, 3)] |= words[history[at]].subword_bits
    return bits


@kernel
def _shared_features(
    table: CandidateTable, words: Array, query: Query, history: Array, statement_start: int
) -> Array:
    """The features that are the same for every candidate."""
    function, statement = history[query.function_start :], history[statement_start:]
    open_brackets = (statement == BRACKET).sum() - (statement == CLOSING_BRACKET).sum()
    open_braces = (function == BRACE).sum() - (function == CLOSING_BRACE).sum()
    statements = (function == SEMICOLON).sum() + (function == BRACE).sum()
    has_file, previous = query.function_start > MARGIN, words[history[-1]]
    values = [np.log1p(len(statement)) / 2, np.log1p(len(function)) / 4, has_file]
    values += [min(open_brackets, 4) / 2, open_brackets > 0, open_brackets < 0, open_braces > 0]
    values += [previous.spread / 2.0, previous.shape == VARIABLE]
    values += [np.float64(query.has_signature), open_braces == 1, open_braces == 2]
    values += [np.float64(statements == 1), statements == 2]
    values += [np.float64(query.verb == number + 1) for number in range(len(VERBS))]
    features = np.zeros(SHARED_FEATURES, np.float32)
    for signal in range(SIGNALS):
        features[signal] = table.strength[signal] / 8
        features[SIGNALS + signal] = np.log1p(table.total[signal]) / 4
    for number, value in enumerate(values):
        features[2 * SIGNALS + number] = value
    if history[-1] < len(FIXED_WORDS):
        features[SHARED_FEATURES - 1 - history[-1]] = 1
    return features


@kernel
def _leading_slots(table: CandidateTable, words: Array, query: Query) -> Array:
    """Scale each signal's weights to sum to 1, and give the slots with the most weight overall."""
    size = table.size[0]
    overall = np.zeros(size, np.float32)
    for signal in range(SIGNALS):
        table.weight[signal, :size] /= max(table.total[signal], 1e-9)
        importance = 8 if signal == Signal.GENERATED or signal == Signal.COPIED else 1
        scale = np.float32(importance * min(table.total[signal], 1))
        overall += scale * table.weight[signal, :size]
    for name in query.suggested_names:
        overall[words[name].slot] += 0.15
    slots = np.zeros(min(RANKED_CANDIDATES, size - 1), np.int64)
    overall[0] = -1
    for rank in range(len(slots)):
        slots[rank] = overall.argmax()
        overall[slots[rank]] = -1
    return slots


@kernel
def describe_candidates(
    index: TokenIndex,
    query: Query,
    history: Array,
    statement_start: int,
    alignment: Array,
    language_model: tuple[Array, Array, Array],
) -> tuple[Array, Array, Array]:
    """Give the leading candidates' ids, a row of features for each, and their shared features.

    `language_model` holds the word id of each row of the model's vocabulary, the probability that
    the model generates each, and the probability that it copies each of the history's last tokens.
    """
    table, words = empty_table(), index.words
    vocabulary, generating, copying = language_model
    for number in range(len(generating)):
        if generating[number] > 0.002:
            add_weight(table, words, Signal.GENERATED.value, vocabulary[number], generating[number])
    for number, token in enumerate(history[len(history) - len(copying) :]):
        add_weight(table, words, Signal.COPIED.value, token, copying[number])
    table.strength[Signal.GENERATED.value] = 8 * generating[0]  # Row 0 is the unknown word.
    for name in query.suggested_names:
        add_candidate(table, words, name)
    retrieve(table, index, query, history, alignment)

    slots = _leading_slots(table, words, query)
    uses = _count_uses(words, history, query.function_start, statement_start)
    recent_subwords = _recent_subwords(words, history, query)
    features = np.zeros((len(slots), CANDIDATE_FEATURES), np.float32)
    for row, slot in zip(features, slots):  # noqa: B905
        token = table.tokens[slot]
        word = words[token]
        for signal in range(SIGNALS):
            row[3 * signal] = table.weight[signal, slot]
            row[3 * signal + 1] = _log_scaled(table.weight[signal, slot])
            row[3 * signal + 2] = _log_scaled(min(table.best[signal, slot], 1.0))
        generated = generating[word.vocabulary_row] if word.vocabulary_row else 0.0
        copied = table.weight[Signal.COPIED.value, slot] * table.total[Signal.COPIED.value]
        predicted = generated + copied
        subwords = max(_bit_count(word.subword_bits), 1)
        values = [
            _log_scaled(predicted),
            predicted,
            _log_scaled(generated),
            word.vocabulary_row > 0,
        ]
        values += [word.spread / 2.0, word.weight / 2, word.shape == VARIABLE]
        values += [np.log1p(count) / 2.0 for count in uses[:, slot]]
        values += [np.float64(uses[_IN_FUNCTION, slot] == 1)]
        values += [np.float64(name == token) for name in query.suggested_names]
        values += [_bit_count(word.subword_bits & bits) / subwords for bits in recent_subwords]
        for number, value in enumerate(values):
            row[3 * SIGNALS + number] = value
        if token < len(FIXED_WORDS):
            row[CANDIDATE_FEATURES - 1 - token] = 1

    for token in table.tokens[: table.size[0]]:  # The next table assigns its own slots.
        words[token].slot = 0
    shared = _shared_features(table, words, query, history, statement_start)
    return table.tokens[slots], features, shared
