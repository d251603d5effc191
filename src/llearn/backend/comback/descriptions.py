"""Find functions by what they are said to do."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

from llearn.backend.completion.words import pieces_of


def _terms(text: str) -> Counter[str]:
    """Words cut to their stems, and whole identifiers too, since comments often name a function."""
    whole = (word.lower() for word in text.replace("(", " ").split() if len(pieces_of(word)) > 1)
    return Counter([*(piece[:5] for piece in pieces_of(text)), *whole])


class Descriptions[Key: Hashable]:
    """A TF-IDF search over some texts."""

    def __init__(self, texts: Mapping[Key, str]) -> None:
        terms = {key: _terms(text) for key, text in texts.items()}
        counts = Counter(term for own in terms.values() for term in own)
        self._rarity = {term: math.log(1 + len(texts) / count) for term, count in counts.items()}
        self._postings: dict[str, list[tuple[Key, float]]] = defaultdict(list)
        for key, own in terms.items():
            for term, weight in self._vector(own):
                self._postings[term].append((key, weight))

    def _vector(self, terms: Counter[str]) -> Iterable[tuple[str, float]]:
        weights = {t: self._rarity.get(t, 0) * math.sqrt(count) for t, count in terms.items()}
        length = math.hypot(*weights.values()) or 1
        return ((term, weight / length) for term, weight in weights.items())

    def search(self, text: str, count: int) -> list[tuple[Key, float]]:
        """The best keys, each with its likeness from 0 to 1."""
        scores: dict[Key, float] = defaultdict(float)
        for term, weight in self._vector(_terms(text)):
            for key, theirs in self._postings.get(term, ()):
                scores[key] += weight * theirs
        return sorted(scores.items(), key=lambda pair: -pair[1])[:count]
