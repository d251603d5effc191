"""Compare the end of the text that is being written, the *history*, with places in other text."""

import numpy as np

from llearn.backend.completion.token_index import BEGIN
from llearn.core.kernel import Array, kernel, step

RECENT_TOKENS = 160
"""How far back to look for the uses of a variable."""
_COMPARED_TOKENS = 20


@step
def context_similarity(words: Array, history: Array, text: Array, place: int) -> float:
    """Compare the end of the history with the tokens before a place in `text`, one for one.

    The nearest tokens count most. Two different variables count as a weak match.
    """
    total, decay = 0.0, 1.0
    for back in range(1, _COMPARED_TOKENS):
        ours, theirs = history[len(history) - back], text[place - back]
        if ours == theirs:
            total += decay * words[ours].weight
        elif words[ours].shape == words[theirs].shape:
            total += decay * 0.4
        else:
            decay *= 0.7
        if ours == BEGIN or theirs == BEGIN:
            break
        decay *= 0.92
    return total


@kernel
def self_similarities(words: Array, history: Array, places: Array) -> Array:
    """Compare the end of the history with the tokens before each of its own earlier places."""
    scores = [context_similarity(words, history, history, place) for place in places]
    return np.array(scores, np.float32)


@step
def _usage_similarity(words: Array, history: Array, here: int, text: Array, there: int) -> float:
    """Compare a use of a variable in the history with one in `text`, by the tokens around each."""
    total = 0.0
    for direction in (-1, 1):
        for distance in range(1, 5):
            at = here + direction * distance
            if at >= len(history):
                break
            ours, theirs = history[at], text[there + direction * distance]
            if words[ours].shape != words[theirs].shape:
                break
            total += words[ours].weight if ours == theirs else 0.3
    return total


@kernel
def matching_variable(
    words: Array, history: Array, variables: Array, text: Array, place: int
) -> int:
    """Find the history's variable that plays the role of the variable at a place in `text`.

    `variables` holds the places of the history's variables. The last three uses of the other
    variable are compared with them, and it keeps its own name if none is similar.
    """
    theirs = chosen = text[place]
    best_score, uses = 2.0, 0
    for there in range(place - 1, place - RECENT_TOKENS, -1):
        if text[there] <= BEGIN or uses == 3:
            break
        if text[there] == theirs:
            uses += 1
            for here in variables:
                bonus = 1.5 if history[here] == theirs else 0.0
                if len(history) - here == place - there:
                    bonus += 2
                score = _usage_similarity(words, history, here, text, there) + bonus
                if score > best_score:
                    best_score, chosen = score, history[here]
    return int(chosen)
