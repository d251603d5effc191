"""Find the likeliest way to finish a statement."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from llearn.backend.comback.masks import NAME, START, statement_ends
from llearn.backend.completion.ballot import count_votes
from llearn.backend.completion.corpus import MARGIN, VARIABLE, WORD, Corpus, relevance
from llearn.backend.completion.literals import Literals
from llearn.backend.completion.network import Memory, Model
from llearn.backend.completion.votes import Query, align
from llearn.backend.completion.words import members_for, signature, verb_of
from llearn.core.kernel import Array

_FILE_TOKENS, _FUNCTION_TOKENS, _READ_TOKENS, _ALIGNED_TOKENS = 12_000, 1500, 96, 64
_SPARE_WORDS = _FILE_TOKENS + _FUNCTION_TOKENS + 100
_PASSAGES, _PASSAGE_LEAD, _PASSAGE_TAIL = 24, 32, 64
_STEPS, _LONGEST, _BRANCHES = 60, 72, 6
_UNLISTED_SHARE = 0.05
_STARTS_OF_STATEMENTS = ("}", "if", "else", "for", "while", "switch", "case", "return", "auto")


class Completion(NamedTuple):
    """The rest of a statement, as masked tokens."""

    tokens: list[str]
    confidence: float
    query: Query
    draft: Draft
    """Before the first of the tokens."""


class Draft(NamedTuple):
    """What is written, and what the sources have made of it."""

    history: Array
    statement: int
    """Where the statement that is being written starts."""
    aligned: Array
    memory: Memory


@dataclass(frozen=True)
class _Branch:
    cost: float
    tokens: list[str]
    parent: Draft


class Completer:
    """Completes statements from one corpus. It serves one thread."""

    def __init__(self, spellings: list[str], corpus: Corpus, model: Model) -> None:
        self._model, self._spellings = model, list(spellings)
        self._numbers = {word: number for number, word in enumerate(spellings)}
        self._indexed = len(spellings)
        room = np.zeros(_SPARE_WORDS + len(model.words), WORD)
        self.corpus = corpus._replace(words=np.concatenate([corpus.words, room]))
        self._vocabulary = self._number(model.words)
        self.corpus.words["named"][self._vocabulary] = np.arange(len(model.words))
        self._lasting = len(self._spellings)

    def _number(self, tokens: Sequence[str]) -> Array:
        """A word that the index lacks gets a number until the next statement."""
        for token in tokens:
            if token not in self._numbers:
                number = self._numbers[token] = len(self._spellings)
                self._spellings.append(token)
                shape = VARIABLE if token.replace(NAME, "X").isidentifier() else number
                self.corpus.words[number] = shape, 2.5, 0, signature(token), 0, 0
        return np.array([self._numbers[token] for token in tokens], np.int32)

    def spell(self, numbers: Array) -> list[str]:
        """Turn numbers back into tokens."""
        return [self._spellings[number] for number in numbers.tolist()]

    def start(self, function: Sequence[str], file: Sequence[str] = ()) -> tuple[Query, Draft]:
        """Find the passages like a function's start, and have the sources read it."""
        while len(self._spellings) > self._lasting:
            del self._numbers[self._spellings.pop()]
        name = next((a for a, b in itertools.pairwise(function) if b == "("), START)
        own, before = [START, *function[-_FUNCTION_TOKENS:]], file[-_FILE_TOKENS:]
        history = np.pad(self._number([*before, *own]), (MARGIN, 0))
        begin, named = MARGIN + len(before), int(self._number([name])[0])
        scores = relevance(self.corpus, self._query(history[begin:], named))
        passages, prior = self._passages(scores)
        pool = np.pad(np.concatenate([passages, history]), MARGIN)
        query = Query(
            begin,
            pool,
            self.corpus.words["shape"][pool],
            np.pad(prior, (MARGIN, len(history) + MARGIN)),
            MARGIN + len(passages),
            scores,
            self._number(members_for(name)),
            named,
            verb_of(name),
            _starts_with_head(function),
        )
        aligned, memory = np.zeros(len(pool), np.float32), self._model.blank()
        for stop in range(max(begin, len(history) - _ALIGNED_TOKENS), len(history)):
            aligned = align(self.corpus.words, query, aligned, history[: stop + 1])
        for word in [START, *function[-_READ_TOKENS:]]:
            memory = self._model.read(memory, word)
        statement = begin + [1, *statement_ends(own)][-1]
        return query, Draft(history, statement, aligned, memory)

    def _query(self, function: Array, name: int) -> dict[int, float]:
        weights: dict[int, float] = defaultdict(float)
        for back, word in enumerate(function[::-1][:200].tolist()):
            weights[word] = max(weights[word], 0.25 + 0.97**back)
        weights[name] += 1
        return {word: weight for word, weight in weights.items() if word < self._indexed}

    def _passages(self, scores: Array) -> tuple[Array, Array]:
        count = min(_PASSAGES, len(scores))
        leading = np.flatnonzero(scores >= min(0.3, np.sort(scores[::8])[-count:][0]))
        best = np.sort(leading[np.argsort(-scores[leading], kind="stable")[:count]])
        tokens, starts, pieces = self.corpus.tokens, self.corpus.passages, []
        for first, stop in zip(starts[best].tolist(), starts[best + 1].tolist(), strict=True):
            # A part of a long function needs some of what leads up to it, and of what follows.
            lead, tail = (0 if self._spellings[tokens[at]] == START else 1 for at in (first, stop))
            pieces.append(tokens[first - lead * _PASSAGE_LEAD : stop + tail * _PASSAGE_TAIL])
        return np.concatenate(pieces), np.repeat(3 * scores[best], list(map(len, pieces)))

    def extend(self, query: Query, draft: Draft, token: str) -> Draft:
        """Write one more token."""
        history = np.append(draft.history, self._number([token]))
        aligned = align(self.corpus.words, query, draft.aligned, history)
        return Draft(history, draft.statement, aligned, self._model.read(draft.memory, token))

    def candidates(self, query: Query, draft: Draft) -> tuple[Array, Array, Array]:
        """The tokens that may come next, with what the ranker judges them by."""
        language = (self._vocabulary, *self._model.foresee(draft.memory))
        return count_votes(self.corpus, query, *draft[:3], language)

    def complete(
        self,
        function: Sequence[str],
        file: Sequence[str] = (),
        *,
        length_cost: Callable[[int], float] = lambda _: 0,
        least_confidence: float = 0,
        can_start: Callable[[str], bool] | None = None,
    ) -> Completion:
        """Finish the statement with which `function` ends or, if that is whole, write the next.

        Follow the likeliest tokens to an end, then the likeliest branch that was passed by, and so
        on while a better end is possible. `length_cost` is for what is known of the rest's length.
        """
        query, draft = self.start(function, file)
        given = self.spell(draft.history[draft.statement :])
        best, least_cost = Completion([], 0, query, draft), -math.log(least_confidence or 1e-300)
        waiting: list[tuple[float, int, _Branch]] = []
        branch: _Branch | None = _Branch(0, [], draft)
        order = itertools.count()
        for step in range(_LONGEST):
            if not branch and waiting and waiting[0][0] < least_cost:
                branch = heapq.heappop(waiting)[2]
            if not branch or (step >= _STEPS and best.tokens):
                break
            parent, branch = branch, None
            for child in self._branches(query, parent, least_cost, None if step else can_start):
                if not _is_possible([*given, *child.tokens]):
                    continue
                if statement_ends([*given, *child.tokens]):
                    if (cost := child.cost + length_cost(len(child.tokens))) < least_cost:
                        best, least_cost = (
                            best._replace(tokens=child.tokens, confidence=math.exp(-child.cost)),
                            cost,
                        )
                elif branch or best.tokens:
                    heapq.heappush(waiting, (child.cost, next(order), child))
                else:
                    branch = child
        return best if best.tokens or not branch else best._replace(tokens=branch.tokens)

    def _branches(
        self, query: Query, branch: _Branch, most_cost: float, allowed: Callable[[str], bool] | None
    ) -> list[_Branch]:
        draft = branch.parent
        if branch.tokens:
            draft = self.extend(query, draft, branch.tokens[-1])
        numbers, features, context = self.candidates(query, draft)
        scores, words = self._model.rank(features, context), self.spell(numbers)
        if (
            allowed
        ):  # What is typed rules out other candidates, and most of the words that are none.
            unlisted = max(1 - np.exp(scores).sum(), 1e-6) * _UNLISTED_SHARE
            scores = np.where(list(map(allowed, words)), scores, -np.inf)
            scores -= np.log(np.exp(scores).sum() + unlisted)
        ranked = sorted(zip((branch.cost - scores).tolist(), words, strict=True))[:_BRANCHES]
        return [_Branch(c, [*branch.tokens, word], draft) for c, word in ranked if c < most_cost]

    def fill(
        self, literals: Literals, found: Completion, known: Sequence[str]
    ) -> tuple[list[str], float]:
        """Guess what a completion's masks stand for. `known` has that for the masks before it."""
        history = np.append(found.draft.history, self._number(found.tokens))
        return literals.fill(
            self.corpus,
            found.query,
            history,
            found.draft.statement,
            len(found.draft.history),
            known,
        )


def _is_possible(statement: list[str]) -> bool:
    """Whether the last token leaves the brackets right. Lambdas and `for` end inside theirs."""
    if statement[-1] == ";" and "for" not in statement:
        return statement.count("(") <= statement.count(")")
    return statement[-1] != "]" or statement.count("[") >= statement.count("]")


def _starts_with_head(function: Sequence[str]) -> bool:
    first = function[: [*statement_ends(function[:300]), 300][0]]
    return "(" in first[2:] and first[-1] != ";" and first[0] not in _STARTS_OF_STATEMENTS
