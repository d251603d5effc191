"""Search for the most probable way to finish a statement."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from llearn.backend.completion.features import describe_candidates
from llearn.backend.completion.literals import LiteralPredictor
from llearn.backend.completion.model import CompletionModel, LstmState
from llearn.backend.completion.retrieval import Query, extend_alignment
from llearn.backend.completion.subwords import subword_bits, suggested_names, verb_of
from llearn.backend.completion.token_index import (
    MARGIN,
    RAREST_WEIGHT,
    VARIABLE,
    WORD,
    TokenIndex,
    is_identifier,
    passage_relevance,
)
from llearn.backend.source.masking import START, statement_ends
from llearn.core.kernel import Array

# How many of the latest tokens are kept of the file and of the function.
_FILE_TOKENS, _FUNCTION_TOKENS = 12_000, 1500
# How many of the function's latest tokens the language model, the alignment and the query read.
_LSTM_TOKENS, _ALIGNED_TOKENS, _QUERY_TOKENS = 96, 64, 200
_SPARE_WORDS = _FILE_TOKENS + _FUNCTION_TOKENS + 100
_PASSAGES, _PASSAGE_LEAD, _PASSAGE_TAIL = 24, 32, 64
# The search ranks candidates _STEPS times, or up to _MOST_STEPS if no statement has ended by then.
_STEPS, _MOST_STEPS, _BRANCHES = 60, 72, 6
_UNLISTED_SHARE = 0.05
"""The share of the words that are not candidates which is assumed to fit a typed prefix."""
_STARTS_OF_STATEMENTS = ("}", "if", "else", "for", "while", "switch", "case", "return", "auto")


class Prefix(NamedTuple):
    """The tokens that are written so far, with the state that has been computed from them."""

    history: Array
    statement_start: int
    """Where the unfinished statement starts in the history."""
    alignment: Array
    lstm: LstmState


class Completion(NamedTuple):
    """The rest of a statement, as masked tokens."""

    tokens: list[str]
    confidence: float
    query: Query
    prefix: Prefix
    """What was written before the first of the tokens."""


@dataclass(frozen=True)
class _Hypothesis:
    """Some tokens that may continue the statement."""

    cost: float
    """The negative logarithm of their probability."""
    tokens: list[str]
    parent: Prefix
    """The prefix without the last of the tokens, which is only added if the search goes on."""


class Completer:
    """Completes statements from one index. It is not safe to share between threads."""

    def __init__(self, spellings: list[str], index: TokenIndex, model: CompletionModel) -> None:
        self._model, self._spellings = model, list(spellings)
        self._ids = {word: number for number, word in enumerate(spellings)}
        self._indexed_words = len(spellings)
        spare = np.zeros(_SPARE_WORDS + len(model.words), WORD)
        self.token_index = index._replace(words=np.concatenate([index.words, spare]))
        self._vocabulary = self._encode(model.words)
        self.token_index.words["vocabulary_row"][self._vocabulary] = np.arange(len(model.words))
        self._permanent_words = len(self._spellings)

    def _encode(self, tokens: Sequence[str]) -> Array:
        """Turn tokens into word ids. An unknown word gets an id that lasts until the next query."""
        for token in tokens:
            if token not in self._ids:
                number = self._ids[token] = len(self._spellings)
                self._spellings.append(token)
                shape = VARIABLE if is_identifier(token) else number
                self.token_index.words[number] = shape, RAREST_WEIGHT, 0, subword_bits(token), 0, 0
        return np.array([self._ids[token] for token in tokens], np.int32)

    def decode(self, ids: Array) -> list[str]:
        """Turn word ids back into tokens."""
        return [self._spellings[number] for number in ids.tolist()]

    def start(self, function: Sequence[str], file: Sequence[str] = ()) -> tuple[Query, Prefix]:
        """Prepare to continue a function's masked tokens, which follow those of `file`."""
        while len(self._spellings) > self._permanent_words:
            del self._ids[self._spellings.pop()]
        function_tokens = [START, *function[-_FUNCTION_TOKENS:]]
        file_tokens = file[-_FILE_TOKENS:]
        history = np.pad(self._encode([*file_tokens, *function_tokens]), (MARGIN, 0))
        function_start = MARGIN + len(file_tokens)
        query = self._query(function, history, function_start)

        words, alignment = self.token_index.words, np.zeros(len(query.pool), np.float32)
        for last in range(max(function_start, len(history) - _ALIGNED_TOKENS), len(history)):
            alignment = extend_alignment(words, query, alignment, history[: last + 1])
        lstm = self._model.initial_state()
        for token in [START, *function[-_LSTM_TOKENS:]]:
            lstm = self._model.advance(lstm, token)
        statement_start = function_start + max(statement_ends(function_tokens), default=1)
        return query, Prefix(history, statement_start, alignment, lstm)

    def _query(self, function: Sequence[str], history: Array, function_start: int) -> Query:
        """Retrieve the passages that resemble a function, and describe its name."""
        calls = (token for token, following in itertools.pairwise(function) if following == "(")
        name = next(calls, START)
        name_id = int(self._encode([name])[0])
        weights = self._word_weights(history[function_start:], name_id)
        relevance = passage_relevance(self.token_index, weights)
        passages, prior = self._best_passages(relevance)
        pool = np.pad(np.concatenate([passages, history]), MARGIN)
        return Query(
            function_start=function_start,
            pool=pool,
            pool_shapes=self.token_index.words["shape"][pool],
            pool_prior=np.pad(prior, (MARGIN, len(history) + MARGIN)),
            history_start=MARGIN + len(passages),
            relevance=relevance,
            suggested_names=self._encode(suggested_names(name)),
            name=name_id,
            verb=verb_of(name),
            has_signature=_starts_with_signature(function),
        )

    def _word_weights(self, function: Array, name: int) -> dict[int, float]:
        """The words to retrieve passages by. The function's name and latest words count most."""
        weights: dict[int, float] = defaultdict(float)
        for back, word in enumerate(function[::-1][:_QUERY_TOKENS].tolist()):
            weights[word] = max(weights[word], 0.25 + 0.97**back)
        weights[name] += 1
        return {word: weight for word, weight in weights.items() if word < self._indexed_words}

    def _best_passages(self, relevance: Array) -> tuple[Array, Array]:
        """Join the most relevant passages. Gives their tokens, and a bonus for each token."""
        count = min(_PASSAGES, len(relevance))
        # A threshold from a sample saves sorting every passage.
        threshold = min(0.3, np.sort(relevance[::8])[-count:][0])
        leading = np.flatnonzero(relevance >= threshold)
        best = np.sort(leading[np.argsort(-relevance[leading], kind="stable")[:count]])
        tokens, starts, passages = self.token_index.tokens, self.token_index.passages, []
        for first, stop in zip(starts[best].tolist(), starts[best + 1].tolist(), strict=True):
            # A part of a long function needs some of what leads up to it, and of what follows.
            lead = 0 if self._spellings[tokens[first]] == START else _PASSAGE_LEAD
            tail = 0 if self._spellings[tokens[stop]] == START else _PASSAGE_TAIL
            passages.append(tokens[first - lead : stop + tail])
        return np.concatenate(passages), np.repeat(3 * relevance[best], list(map(len, passages)))

    def extend(self, query: Query, prefix: Prefix, token: str) -> Prefix:
        """Add one token to a prefix."""
        history = np.append(prefix.history, self._encode([token]))
        alignment = extend_alignment(self.token_index.words, query, prefix.alignment, history)
        lstm = self._model.advance(prefix.lstm, token)
        return Prefix(history, prefix.statement_start, alignment, lstm)

    def candidates(self, query: Query, prefix: Prefix) -> tuple[Array, Array, Array]:
        """The ids of the tokens that may come next, the features of each, and the shared ones."""
        history, statement_start, alignment, lstm = prefix
        language_model = (self._vocabulary, *self._model.next_token_probabilities(lstm))
        return describe_candidates(
            self.token_index, query, history, statement_start, alignment, language_model
        )

    def complete(
        self,
        function: Sequence[str],
        file: Sequence[str] = (),
        *,
        length_cost: Callable[[int], float] = lambda _: 0,
        least_confidence: float = 0,
        can_start: Callable[[str], bool] | None = None,
    ) -> Completion:
        """Finish the last statement of `function` or, if that is whole, write the next.

        The search is greedy until a statement ends. Then it is best-first, for as long as a better
        statement is possible. `length_cost` adds a cost by the completion's number of tokens, and
        `can_start` restricts its first token.
        """
        query, prefix = self.start(function, file)
        given = self.decode(prefix.history[prefix.statement_start :])
        best, best_cost = Completion([], 0, query, prefix), -math.log(least_confidence or 1e-300)
        queue: list[tuple[float, int, _Hypothesis]] = []
        tie_breaker = itertools.count()
        current: _Hypothesis | None = _Hypothesis(0, [], prefix)
        for step in range(_MOST_STEPS):
            if not current and queue and queue[0][0] < best_cost:
                _, _, current = heapq.heappop(queue)
            if not current or (step >= _STEPS and best.tokens):
                break
            children = self._expand(query, current, best_cost, can_start if step == 0 else None)
            current = None
            for child in children:
                statement = [*given, *child.tokens]
                if not _brackets_allow(statement):
                    continue
                if statement_ends(statement):
                    cost = child.cost + length_cost(len(child.tokens))
                    if cost < best_cost:
                        best = Completion(child.tokens, math.exp(-child.cost), query, prefix)
                        best_cost = cost
                elif current or best.tokens:
                    heapq.heappush(queue, (child.cost, next(tie_breaker), child))
                else:
                    current = child
        if current and not best.tokens:  # No statement ended, so give what there is of one.
            return best._replace(tokens=current.tokens)
        return best

    def _expand(
        self,
        query: Query,
        hypothesis: _Hypothesis,
        most_cost: float,
        is_allowed: Callable[[str], bool] | None,
    ) -> list[_Hypothesis]:
        """Continue a hypothesis with each of its most probable next tokens, best first."""
        prefix = hypothesis.parent
        if hypothesis.tokens:
            prefix = self.extend(query, prefix, hypothesis.tokens[-1])
        ids, features, shared = self.candidates(query, prefix)
        scores, tokens = self._model.rank(features, shared), self.decode(ids)
        if is_allowed:
            # The typed characters rule out some candidates, so the others gain probability.
            unlisted = max(1 - np.exp(scores).sum(), 1e-6) * _UNLISTED_SHARE
            scores = np.where(list(map(is_allowed, tokens)), scores, -np.inf)
            scores -= np.log(np.exp(scores).sum() + unlisted)
        costs = (hypothesis.cost - scores).tolist()
        return [
            _Hypothesis(cost, [*hypothesis.tokens, token], prefix)
            for cost, token in sorted(zip(costs, tokens, strict=True))[:_BRANCHES]
            if cost < most_cost
        ]

    def predict_literals(
        self, predictor: LiteralPredictor, completion: Completion, known: Sequence[str]
    ) -> tuple[list[str], float]:
        """Give the values behind a completion's masks, and their probability.

        `known` has the values of the masks before the completion.
        """
        prefix = completion.prefix
        history = np.append(prefix.history, self._encode(completion.tokens))
        cut = len(prefix.history)
        return predictor.predict(completion.query, history, prefix.statement_start, cut, known)


def _brackets_allow(statement: list[str]) -> bool:
    """Whether a statement's brackets allow its last token. Only `for` has a `;` inside its own."""
    if statement[-1] == ";" and "for" not in statement:
        return statement.count("(") <= statement.count(")")
    return statement[-1] != "]" or statement.count("[") >= statement.count("]")


def _starts_with_signature(function: Sequence[str]) -> bool:
    """Whether some tokens start with a function's signature, and not in the middle of its body."""
    head = function[:300]
    first = head[: min(statement_ends(head), default=len(head))]
    return "(" in first[2:] and first[-1] != ";" and first[0] not in _STARTS_OF_STATEMENTS
