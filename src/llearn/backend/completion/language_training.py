"""Train the language model that model.py runs.

It is an LSTM with a pointer: it either generates a word of its vocabulary or copies a recent token.
"""

import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from llearn.backend.completion.subwords import SUBWORD_BUCKETS, subword_ids
from llearn.backend.source.masking import START, statement_ends
from llearn.backend.source.reading import FunctionDefinition

_WINDOW = 144
"""The most tokens in a training sequence, and so how far back the model can point."""
_VOCABULARY_SIZE, _EMBEDDING_SIZE, _HIDDEN_SIZE, _KEY_SIZE = 3072, 160, 448, 64
_TOKENS_IN_A_BATCH, _SEQUENCES_AT_ONCE = 1280, 4000
_IMPOSSIBLE = -1e4
"""A logit that softmax turns into 0."""


def choose_vocabulary(functions: Sequence[FunctionDefinition]) -> list[str]:
    """Choose the words that the most targets use. The first entry stands for any other word."""
    counts_by_target: dict[str, Counter[str]] = defaultdict(Counter)
    for function in functions:
        counts_by_target[function.target].update(function.masked)
    weights = {function.target: 1 if function.compiler == "LLVM" else 0.2 for function in functions}
    spread: dict[str, float] = defaultdict(float)
    for target, counts in counts_by_target.items():
        for word, count in counts.items():
            spread[word] += weights[target] * math.log1p(count)
    ranked = sorted(spread, key=lambda word: (-spread[word], word))
    return ["", START, *ranked[: _VOCABULARY_SIZE - 2]]


def tokens_by_target(functions: Sequence[FunctionDefinition]) -> Counter[str]:
    """The size of each target, in masked tokens."""
    sizes: Counter[str] = Counter()
    for function in functions:
        sizes[function.target] += len(function.masked)
    return sizes


class LanguageModel(nn.Module):
    """The language model in PyTorch. A model's file stores its weights under these names."""

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.word = nn.Embedding(vocabulary_size, _EMBEDDING_SIZE)
        self.piece = nn.Embedding(SUBWORD_BUCKETS, _EMBEDDING_SIZE, padding_idx=0)
        self.lstm = nn.LSTM(_EMBEDDING_SIZE, _HIDDEN_SIZE, batch_first=True)
        self.heads = nn.Linear(_HIDDEN_SIZE, _EMBEDDING_SIZE + 2 * _KEY_SIZE)
        self.bias = nn.Parameter(torch.zeros(vocabulary_size))
        self.distance = nn.Parameter(torch.zeros(_WINDOW))
        with torch.no_grad():
            self.word.weight *= 0.2
            self.piece.weight *= 0.1
            forget_gate = slice(_HIDDEN_SIZE, 2 * _HIDDEN_SIZE)
            self.lstm.get_parameter("bias_ih_l0")[forget_gate] += 1

    def forward(self, tokens: Tensor, words: Tensor, subwords: Tensor) -> Tensor:
        """The mean loss on a batch of sequences.

        `tokens` has an id for every spelling, with 0 for padding. `words` has the same tokens as
        rows of the vocabulary, with 0 for an unknown word.
        """
        states, _ = self.lstm(self.word(words[:, :-1]) + self.piece(subwords[:, :-1]).sum(2))
        embedding, query, key = self.heads(states).split([_EMBEDDING_SIZE, _KEY_SIZE, _KEY_SIZE], 2)
        places = torch.arange(states.shape[1])
        back = places[:, None] - places
        copying = query @ key.transpose(1, 2) + self.distance[back.clamp(0)]
        copying = copying.masked_fill(back < 0, _IMPOSSIBLE)
        generating = nn.functional.linear(embedding, self.word.weight, self.bias)
        wanted = words[:, 1:]
        wanted_logit = (embedding * self.word(wanted)).sum(2) + self.bias[wanted]
        # Cross-entropy is one fused pass over the vocabulary, and gives the normaliser too.
        cross_entropy = nn.functional.cross_entropy(
            generating.flatten(0, 1), wanted.flatten(), reduction="none"
        )
        generating_total = wanted_logit + cross_entropy.view_as(wanted_logit)
        total = torch.logaddexp(generating_total, copying.logsumexp(2))
        # The right token may be generated or copied. An unknown word must be copied if it can be.
        is_copy = (tokens[:, 1:, None] == tokens[:, None, :-1]) & (back >= 0)
        generated = wanted_logit.masked_fill((wanted == 0) & is_copy.any(2), _IMPOSSIBLE)
        copied = copying.masked_fill(~is_copy, _IMPOSSIBLE).logsumexp(2)
        return (total - torch.logaddexp(generated, copied))[tokens[:, 1:] > 0].mean()


class TrainingSequences:
    """Functions cut into sequences, weighted so that small targets and functions count too."""

    def __init__(self, functions: Sequence[FunctionDefinition], vocabulary: list[str]) -> None:
        ids = {"": 0, START: 1}
        sizes = tokens_by_target(functions)
        self._sequences, self._weights = [], []
        for function in functions:
            target_weight = min(1, (sizes[function.target] / 1e5) ** -0.4)
            function_weight = min(1, (len(function.masked) / 250) ** -0.3)
            compiler_weight = 1 if function.compiler == "LLVM" else 0.15
            for tokens in _cut_at_statements(function.masked):
                sequence = [ids.setdefault(token, len(ids)) for token in (START, *tokens)]
                self._sequences.append(np.array(sequence, np.int32))
                self._weights.append(target_weight * function_weight * compiler_weight)
        rows = {word: row for row, word in enumerate(vocabulary)}
        self._words = torch.tensor([rows.get(word, 0) for word in ids])
        self._subwords = torch.tensor([subword_ids(word) for word in ids])

    def batches(self, rng: random.Random) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Draw the model's arguments without end. A batch has sequences of similar length."""
        while True:
            drawn = rng.choices(self._sequences, self._weights, k=_SEQUENCES_AT_ONCE)
            drawn.sort(key=len)
            batches = []
            while drawn:
                count = _TOKENS_IN_A_BATCH // len(drawn[-1])
                batches.append(drawn[-count:])
                del drawn[-count:]
            for batch in rng.sample(batches, len(batches)):
                # PyTorch builds and keeps kernels for each shape, so widths are rounded up.
                width = 8 * math.ceil(len(batch[-1]) / 8)
                tokens = torch.zeros(len(batch), width, dtype=torch.long)
                for row, sequence in enumerate(batch):
                    tokens[row, : len(sequence)] = torch.from_numpy(sequence)
                yield tokens, self._words[tokens], self._subwords[tokens]


def _cut_at_statements(tokens: list[str]) -> Iterator[list[str]]:
    """Cut a function into parts that fit the window after a START. Truncate long statements."""
    first = last = 0
    for end in [*statement_ends(tokens), len(tokens)]:
        if end - first >= _WINDOW and last > first:
            yield tokens[first:last][: _WINDOW - 1]
            first = last
        last = end
    if last > first:
        yield tokens[first:][: _WINDOW - 1]


def train_language_model(
    model: LanguageModel,
    sequences: TrainingSequences,
    seconds: float,
    learning_rate: float,
    seed: int,
    progress: Callable[[float, float], None],
) -> None:
    """Train for `seconds` of processor time on each thread.

    `progress` is called with the share of that time that is spent, and the recent mean loss.
    """
    optimiser = torch.optim.AdamW(
        model.parameters(), learning_rate, (0.9, 0.98), weight_decay=0.02, fused=True
    )
    began, mean_loss = time.process_time(), 0.0
    for step, batch in enumerate(sequences.batches(random.Random(seed)), 1):
        done = (time.process_time() - began) / torch.get_num_threads() / seconds
        if done >= 1:
            return
        warm_up, decay = step / 60, (1 - done) / 0.7
        optimiser.param_groups[0]["lr"] = learning_rate * min(warm_up, 1, decay)
        loss = model(*batch)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimiser.step()
        mean_loss += (loss.item() - mean_loss) / min(step, 100)
        progress(done, mean_loss)
