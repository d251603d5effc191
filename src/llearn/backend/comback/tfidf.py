"""Search short descriptions of functions by TF-IDF and cosine similarity."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

from llearn.backend.completion.subwords import subwords_of


def _terms(text: str) -> Counter[str]:
    """Count a text's word stems, and its compound identifiers, since comments name functions."""
    stems = (subword[:5] for subword in subwords_of(text))
    words = text.replace("(", " ").split()
    identifiers = (word.lower() for word in words if len(subwords_of(word)) > 1)
    return Counter([*stems, *identifiers])


class TfidfIndex[Key: Hashable]:
    """Some texts, each with a key, that can be searched."""

    def __init__(self, texts: Mapping[Key, str]) -> None:
        terms_by_key = {key: _terms(text) for key, text in texts.items()}
        frequencies = Counter(term for terms in terms_by_key.values() for term in terms)
        self._idf = {term: math.log(1 + len(texts) / count) for term, count in frequencies.items()}
        self._postings: dict[str, list[tuple[Key, float]]] = defaultdict(list)
        for key, terms in terms_by_key.items():
            for term, weight in self._unit_vector(terms):
                self._postings[term].append((key, weight))

    def _unit_vector(self, terms: Counter[str]) -> Iterable[tuple[str, float]]:
        weights = {term: self._idf.get(term, 0) * math.sqrt(count) for term, count in terms.items()}
        length = math.hypot(*weights.values()) or 1
        return ((term, weight / length) for term, weight in weights.items())

    def search(self, query: str, count: int) -> list[tuple[Key, float]]:
        """The keys of the `count` most similar texts, best first, with similarities from 0 to 1."""
        scores: dict[Key, float] = defaultdict(float)
        for term, query_weight in self._unit_vector(_terms(query)):
            for key, text_weight in self._postings.get(term, ()):
                scores[key] += query_weight * text_weight
        return sorted(scores.items(), key=lambda pair: -pair[1])[:count]
