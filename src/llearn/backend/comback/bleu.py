"""Sentence-level BLEU-4, and its expected value against several possible references."""

import math
from collections import Counter
from collections.abc import Sequence

_ORDERS = range(1, 5)


def _ngrams(tokens: Sequence[str]) -> list[set[tuple[object, int]]]:
    """The n-grams of each order. Repeats are numbered, so that intersecting sets clips counts."""
    by_order: list[set[tuple[object, int]]] = []
    for order in _ORDERS:
        counts = Counter(zip(*(tokens[at:] for at in range(order)), strict=False))
        by_order.append({(ngram, n) for ngram, count in counts.items() for n in range(count)})
    return by_order


def bleu(prediction: Sequence[str], truth: Sequence[str]) -> float:
    """BLEU-4 from 0 to 1. Orders above the first are smoothed by adding one (Lin and Och, 2004)."""
    return Consensus([truth], [1]).expected_bleu(prediction)


def _bleu_from_matches(matches: Sequence[int], length: int, reference_length: int) -> float:
    if not matches[0]:
        return 0
    precisions = []
    for order, count in zip(_ORDERS, matches, strict=True):
        smoothing = 0 if order == 1 else 1
        precisions.append((count + smoothing) / (max(length - order + 1, 0) + smoothing))
    brevity_penalty = math.exp(min(1 - reference_length / length, 0))
    return float(math.prod(precisions) ** 0.25 * brevity_penalty)


class Consensus:
    """Weighted guesses at an unknown reference, for minimum Bayes risk decoding."""

    def __init__(self, guesses: Sequence[Sequence[str]], weights: Sequence[float]) -> None:
        total = sum(weights)
        pairs = zip(guesses, weights, strict=True)
        self._guesses = [(_ngrams(guess), len(guess), weight / total) for guess, weight in pairs]

    def expected_bleu(self, tokens: Sequence[str]) -> float:
        """The mean BLEU of a prediction, if the reference is drawn from the guesses by weight."""
        predicted, scores = _ngrams(tokens), []
        for guessed, length, weight in self._guesses:
            matches = [len(ours & theirs) for ours, theirs in zip(predicted, guessed, strict=True)]
            scores.append(weight * _bleu_from_matches(matches, len(tokens), length))
        return sum(scores)
