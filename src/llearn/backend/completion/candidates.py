"""The candidates for the next token, and the weight that each signal gives to each of them."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from llearn.backend.completion.token_index import VARIABLE
from llearn.core.kernel import Array, kernel, step

SLOTS = 384


class Signal(IntEnum):
    """One way to predict the next token. The trained ranker depends on these numbers."""

    # What follows the same context in the index, for contexts of several lengths.
    LAST_2 = 0
    LAST_3 = 1
    COMMON = 2
    """The longest context with at least 32 matches."""
    RARE = 3
    """The longest context with at least 5 matches."""
    LONGEST = 4
    # The last three again, with any variable matching any other.
    SHAPE_COMMON = 5
    SHAPE_RARE = 6
    SHAPE_LONGEST = 7
    NEIGHBOURS = 8
    """All the matches above, weighted by the similarity of their contexts."""
    NEIGHBOURS_RENAMED = 9
    """The same, with each variable renamed to the one that plays its role in this function."""
    NEXT_VARIABLE = 10
    """The variable that came next when the latest variable was used before."""
    GENERATED = 11
    """The language model's prediction from its vocabulary."""
    COPIED = 12
    """The language model's pointer to a recent token."""
    # What follows similar places in the retrieved passages, the file and the function. Each takes
    # three numbers: weighted by alignment, by the nearest tokens, and by both with renaming.
    PASSAGES = 13
    FILE = 16
    FUNCTION = 19


SIGNALS = Signal.FUNCTION + 3


class CandidateTable(NamedTuple):
    """The candidates for one token, each in a slot. Slot 0 takes whatever finds no room."""

    tokens: Array
    """The word id in each slot."""
    size: Array
    """How many slots are in use, in an array of one element so that kernels can change it."""
    weight: Array
    """By signal and slot, the sum of the weights that were added."""
    best: Array
    """By signal and slot, the greatest weight that was added."""
    strength: Array
    """By signal, how good its best evidence is, such as the length of the matching context."""
    total: Array
    """By signal, the sum of its weights over all slots."""


@kernel
def empty_table() -> CandidateTable:
    """A table with no candidates."""
    by_slot = np.zeros((2, SIGNALS, SLOTS), np.float32)
    by_signal = np.zeros((2, SIGNALS), np.float32)
    tokens, size = np.zeros(SLOTS, np.int32), np.ones(1, np.int64)
    return CandidateTable(tokens, size, by_slot[0], by_slot[1], by_signal[0], by_signal[1])


@step
def add_candidate(table: CandidateTable, words: Array, token: int) -> int:
    """Give a token's slot, assigning one if it has none. The slot is also noted in `words`."""
    if not words[token].slot and table.size[0] < SLOTS and token > VARIABLE:
        words[token].slot = table.size[0]
        table.tokens[table.size[0]] = token
        table.size[0] += 1
    return int(words[token].slot)


@step
def add_weight(table: CandidateTable, words: Array, signal: int, token: int, weight: float) -> None:
    """Record that a signal gives some weight to a token."""
    slot = add_candidate(table, words, token)
    table.weight[signal, slot] += weight
    table.best[signal, slot] = max(table.best[signal, slot], weight)
    table.total[signal] += weight
