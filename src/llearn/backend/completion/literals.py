"""Predict the numbers, strings and constants behind the masks of a completed statement."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from llearn.backend.completion.candidates import empty_table
from llearn.backend.completion.retrieval import Query, retrieve_from_index
from llearn.backend.completion.similarity import self_similarities
from llearn.backend.completion.token_index import FIXED_WORDS, TokenIndex
from llearn.backend.source.masking import NUMBER, STRING
from llearn.core.kernel import Array

_MASKS = [FIXED_WORDS.index(NUMBER), FIXED_WORDS.index(STRING)]
_UNSEEN_WEIGHT = 0.35
"""The weight kept for the case that the right value is in none of the similar statements."""
_SAME_FILE_BONUS, _MISMATCH_PENALTY = 2.0, 2.5


class _SimilarStatements(NamedTuple):
    """The statements in one text that resemble the completed statement."""

    text: Array
    mask_places: Array
    value_of: Callable[[int], str]
    """Gives the value behind the text's n-th mask."""
    ends: Array
    """The place just past each statement."""
    scores: Array

    def proposals(
        self, mask: int, from_end: int, values: list[str], compared: int
    ) -> Iterator[tuple[str, float]]:
        """Give the value and score of each statement that has `mask` as far from its end.

        A statement scores less for each of the last `compared` of `values` that it does not share.
        """
        places = self.ends - from_end
        fits = self.text[places] == mask
        numbers = np.searchsorted(self.mask_places, places[fits]).tolist()
        for number, score in zip(numbers, self.scores[fits].tolist(), strict=True):
            backs = range(1, min(compared, number, len(values)) + 1)
            mismatches = sum(self.value_of(number - back) != values[-back] for back in backs)
            yield self.value_of(number), score - _MISMATCH_PENALTY * mismatches


class LiteralPredictor:
    """Predicts the values behind masks, from similar statements in the index and in the file."""

    def __init__(self, index: TokenIndex, literals: pa.ChunkedArray) -> None:
        self._index = index
        self._mask_places = np.flatnonzero(np.isin(index.tokens, _MASKS))
        self._values = literals.combine_chunks().flatten()

    def predict(
        self, query: Query, history: Array, statement_start: int, cut: int, known: Sequence[str]
    ) -> tuple[list[str], float]:
        """Give the values of the history's masks from `cut` on, and their joint probability.

        `known` ends with the values of the masks before `cut`.
        """
        mask_places = np.flatnonzero(np.isin(history, _MASKS))
        known_count = int((mask_places < cut).sum())
        values = list(known[len(known) - known_count :])
        ends = np.flatnonzero(history[:statement_start] == history[-1]) + 1
        scores = self_similarities(self._index.words, history, ends) + _SAME_FILE_BONUS
        in_file = _SimilarStatements(history, mask_places, values.__getitem__, ends, scores)
        in_index = self._similar_in_index(query, history)
        probability = 1.0
        for place in mask_places[known_count:].tolist():
            in_statement = int((mask_places[: len(values)] >= statement_start).sum())
            question = history[place], len(history) - place, values, max(in_statement, 1)
            proposals = [*in_index.proposals(*question), *in_file.proposals(*question)]
            if not proposals:
                return [], 0
            value, value_probability = _most_probable(proposals)
            values.append(value)
            probability *= value_probability
        return values[known_count:], float(probability)

    def _similar_in_index(self, query: Query, history: Array) -> _SimilarStatements:
        index, table = self._index, empty_table()
        places, scores = retrieve_from_index(table, index, query, history)
        index.words["slot"][table.tokens] = 0  # Only the places are wanted, not the candidates.
        ends, firsts = np.unique(places, return_index=True)
        return _SimilarStatements(
            index.tokens, self._mask_places, lambda n: self._values[n].as_py(), ends, scores[firsts]
        )


def _most_probable(proposals: list[tuple[str, float]]) -> tuple[str, float]:
    top = max(score for _, score in proposals)
    weights: dict[str, float] = defaultdict(float)
    for value, score in proposals:
        weights[value] += np.exp(0.5 * (score - top))
    best = max(weights, key=weights.__getitem__)
    return best, weights[best] / (sum(weights.values()) + _UNSEEN_WEIGHT)
