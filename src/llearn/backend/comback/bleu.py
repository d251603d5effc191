"""BLEU-4 of one sequence against one other, and the candidate that agrees most with the rest."""

import math
from collections import Counter
from collections.abc import Sequence

_ORDERS = range(1, 5)


def grams_of(tokens: Sequence[str]) -> list[set[tuple[object, int]]]:
    """The n-grams of each order. A repeat is numbered, so that sets count as bags do."""
    found: list[set[tuple[object, int]]] = []
    for order in _ORDERS:
        counts = Counter(zip(*(tokens[at:] for at in range(order)), strict=False))
        found.append({(gram, n) for gram, count in counts.items() for n in range(count)})
    return found


def bleu(prediction: Sequence[str], truth: Sequence[str]) -> float:
    """From 0 to 1. Orders above the first are smoothed by adding one (Lin and Och, 2004)."""
    return Consensus([truth], [1]).expected_bleu(prediction)


def _score(matches: Sequence[float], length: int, true_length: float) -> float:
    if not matches[0]:
        return 0
    precisions = (
        (count + (order > 1)) / (max(length - order + 1, 0) + (order > 1))
        for order, count in zip(_ORDERS, matches, strict=True)
    )
    return float(math.prod(precisions) ** 0.25 * math.exp(min(1 - true_length / length, 0)))


class Consensus:
    """Some weighted guesses at a truth."""

    def __init__(self, guesses: Sequence[Sequence[str]], weights: Sequence[float]) -> None:
        total = sum(weights)
        pairs = zip(guesses, weights, strict=True)
        self._guesses = [(grams_of(guess), len(guess), weight / total) for guess, weight in pairs]

    def expected_bleu(self, tokens: Sequence[str]) -> float:
        """What a prediction would score, if the truth were one of the guesses."""
        ours = grams_of(tokens)
        return sum(
            weight
            * _score([len(a & b) for a, b in zip(ours, theirs, strict=True)], len(tokens), length)
            for theirs, length, weight in self._guesses
        )
