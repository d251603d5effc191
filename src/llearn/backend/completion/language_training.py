"""Train the language model that network.py runs: an LSTM that names a word or points at one."""

import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from llearn.backend.comback.masks import START, statement_ends
from llearn.backend.completion.words import PIECE_BUCKETS, piece_numbers
from llearn.backend.source.reading import Function

SPAN = 144
"""How many tokens the model learns from at once."""
_WORDS, _WIDTH, _STATE, _POINTER = 3072, 160, 448, 64
_TOKENS_IN_A_BATCH, _PASSAGES_AT_ONCE = 1280, 4000
_NEVER = -1e4


def choose_words(functions: Sequence[Function]) -> list[str]:
    """The words that many targets use. The first stands for all others."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for function in functions:
        counts[function.target].update(function.masked)
    weights = {function.target: 1 if function.compiler == "LLVM" else 0.2 for function in functions}
    spread: dict[str, float] = defaultdict(float)
    for target, own in counts.items():
        for word, count in own.items():
            spread[word] += weights[target] * math.log1p(count)
    return ["", START, *sorted(spread, key=lambda word: (-spread[word], word))[: _WORDS - 2]]


class Language(nn.Module):
    """The model, for training."""

    def __init__(self, words: int) -> None:
        super().__init__()
        self.word = nn.Embedding(words, _WIDTH)
        self.piece = nn.Embedding(PIECE_BUCKETS, _WIDTH, padding_idx=0)
        self.lstm = nn.LSTM(_WIDTH, _STATE, batch_first=True)
        self.heads = nn.Linear(_STATE, _WIDTH + 2 * _POINTER)
        self.bias = nn.Parameter(torch.zeros(words))
        self.distance = nn.Parameter(torch.zeros(SPAN))
        with torch.no_grad():
            self.word.weight *= 0.2
            self.piece.weight *= 0.1
            self.lstm.get_parameter("bias_ih_l0")[_STATE : 2 * _STATE] += 1

    def forward(self, tokens: Tensor, words: Tensor, pieces: Tensor) -> Tensor:
        """The mean loss on padded rows. `tokens` numbers every spelling, and 0 pads."""
        states, _ = self.lstm(self.word(words[:, :-1]) + self.piece(pieces[:, :-1]).sum(2))
        meaning, query, key = self.heads(states).split([_WIDTH, _POINTER, _POINTER], 2)
        places = torch.arange(states.shape[1])
        back = places[:, None] - places
        pointing = query @ key.transpose(1, 2) + self.distance[back.clamp(0)]
        pointing = pointing.masked_fill(back < 0, _NEVER)
        naming = nn.functional.linear(meaning, self.word.weight, self.bias)
        wanted = words[:, 1:]
        # Cross-entropy is one fused pass over the vocabulary, and gives the normaliser too.
        own = (meaning * self.word(wanted)).sum(2) + self.bias[wanted]
        loss = nn.functional.cross_entropy(naming.flatten(0, 1), wanted.flatten(), reduction="none")
        total = torch.logaddexp(own + loss.view_as(own), pointing.logsumexp(2))
        same = (tokens[:, 1:, None] == tokens[:, None, :-1]) & (back >= 0)
        named = own.masked_fill((wanted == 0) & same.any(2), _NEVER)
        right = torch.logaddexp(named, pointing.masked_fill(~same, _NEVER).logsumexp(2))
        return (total - right)[tokens[:, 1:] > 0].mean()


class Passages:
    """Functions in pieces, to be drawn so that small targets and small functions count."""

    def __init__(self, functions: Sequence[Function], words: list[str]) -> None:
        numbers: dict[str, int] = defaultdict(lambda: len(numbers))
        numbers[""], numbers[START] = 0, 1
        sizes: Counter[str] = Counter()
        for function in functions:
            sizes[function.target] += len(function.masked)
        self._rows, self._weights = [], []
        for f in functions:
            weight = min(1, (sizes[f.target] / 1e5) ** -0.4) * min(1, (len(f.masked) / 250) ** -0.3)
            for piece in _cut(f.masked):
                self._rows.append(np.array([1, *map(numbers.__getitem__, piece)], np.int32))
                self._weights.append(weight * (1 if f.compiler == "LLVM" else 0.15))
        known = {word: number for number, word in enumerate(words)}
        self._words = torch.tensor([known.get(word, 0) for word in numbers])
        self._pieces = torch.tensor([piece_numbers(word) for word in numbers])

    def batches(self, chance: random.Random) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Rows of like lengths, for ever."""
        while True:
            rows = sorted(chance.choices(self._rows, self._weights, k=_PASSAGES_AT_ONCE), key=len)
            groups = []
            while rows:
                count = _TOKENS_IN_A_BATCH // len(rows[-1])
                groups.append(rows[-count:])
                del rows[-count:]
            for group in chance.sample(groups, len(groups)):
                # Few distinct shapes, since each has its kernels built and kept.
                tokens = torch.zeros(len(group), -(-len(group[-1]) // 8) * 8, dtype=torch.long)
                for number, row in enumerate(group):
                    tokens[number, : len(row)] = torch.from_numpy(row)
                yield tokens, self._words[tokens], self._pieces[tokens]


def _cut(tokens: list[str]) -> Iterator[list[str]]:
    first = last = 0
    for end in [*statement_ends(tokens), len(tokens)]:
        if end - first >= SPAN and last > first:
            yield tokens[first:last][: SPAN - 1]
            first = last
        last = end
    if last > first:
        yield tokens[first:][: SPAN - 1]


def teach(
    model: Language,
    passages: Passages,
    seconds: float,
    rate: float,
    seed: int,
    progress: Callable[[float, float], None],
) -> None:
    """Train for some seconds on each thread. `progress` hears the share done, and the loss."""
    optimiser = torch.optim.AdamW(
        model.parameters(), rate, (0.9, 0.98), weight_decay=0.02, fused=True
    )
    began, mean = time.process_time(), 0.0
    for step, batch in enumerate(passages.batches(random.Random(seed)), 1):
        done = (time.process_time() - began) / torch.get_num_threads() / seconds
        if done >= 1:
            return
        optimiser.param_groups[0]["lr"] = rate * min(step / 60, 1, (1 - done) / 0.7)
        loss = model(*batch)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimiser.step()
        mean += (loss.item() - mean) / min(step, 100)
        progress(done, mean)
