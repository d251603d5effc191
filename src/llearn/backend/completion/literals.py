"""Put numbers, strings and values back into a statement that was completed with masks."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from llearn.backend.comback.masks import NUMBER, STRING
from llearn.backend.completion.ballot import new_ballot
from llearn.backend.completion.corpus import FIXED_WORDS, Corpus
from llearn.backend.completion.votes import Query, ask_corpus, likenesses
from llearn.core.kernel import Array

_MASKS = [FIXED_WORDS.index(NUMBER), FIXED_WORDS.index(STRING)]
_DOUBT, _FILE_BONUS, _MISMATCH = 0.35, 2.0, 2.5


class Literals:
    """What every mask of a corpus stands for."""

    def __init__(self, corpus: Corpus, literals: pa.ChunkedArray) -> None:
        self._places = np.flatnonzero(np.isin(corpus.tokens, _MASKS))
        self._values = literals.combine_chunks().flatten()

    def fill(
        self,
        corpus: Corpus,
        query: Query,
        history: Array,
        statement: int,
        cut: int,
        known: Sequence[str],
    ) -> tuple[list[str], float]:
        """Give the values of the masks from `cut` on, and their chance. `known` has those before.

        Statements like the last one vote. One counts for less if its values so far are others.
        """
        own, chance = np.flatnonzero(np.isin(history, _MASKS)), 1.0
        count = int((own < cut).sum())
        values = list(known[len(known) - count :])
        ends, scores = ask_corpus(ballot := new_ballot(), corpus, query, history)
        corpus.words["slot"][ballot.candidates] = 0
        ends, first = np.unique(ends, return_index=True)
        earlier = np.flatnonzero(history[:statement] == history[-1]) + 1
        voters = [
            (corpus.tokens, self._places, lambda n: self._values[n].as_py(), ends, scores[first]),
            (
                history,
                own,
                values.__getitem__,
                earlier,
                likenesses(corpus.words, history, earlier) + _FILE_BONUS,
            ),
        ]
        for place in own[count:].tolist():
            recent, votes = max(int((own[: len(values)] >= statement).sum()), 1), []
            for text, places, value_of, stops, likeness in voters:
                theirs = stops - (len(history) - place)
                fits = text[theirs] == history[place]
                for number, score in zip(
                    np.searchsorted(places, theirs[fits]).tolist(),
                    likeness[fits].tolist(),
                    strict=True,
                ):
                    backs = range(1, min(recent, number, len(values)) + 1)
                    misses = sum(value_of(number - back) != values[-back] for back in backs)
                    votes.append((value_of(number), score - _MISMATCH * misses))
            if not votes:
                return [], 0
            top, weights = max(score for _, score in votes), defaultdict[str, float](float)
            for value, score in votes:
                weights[value] += np.exp(0.5 * (score - top))
            values.append(max(weights, key=weights.__getitem__))
            chance *= weights[values[-1]] / (sum(weights.values()) + _DOUBT)
        return values[count:], float(chance)
