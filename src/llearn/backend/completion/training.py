"""Train a completion model on backends.

The ranker must learn how far to trust each signal on a target that none of them has seen. So some
targets are set aside. The language model is first trained without them, and each gives the ranker
examples from an index that lacks it. At the end, the language model is tuned on every target.
"""

import itertools
import random
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor, nn

from llearn.backend.comback.dataset import read_functions
from llearn.backend.comback.rows import COMPLETION_TASKS, draw_window
from llearn.backend.completion.features import (
    CANDIDATE_FEATURES,
    RANKED_CANDIDATES,
    SHARED_FEATURES,
)
from llearn.backend.completion.file_context import FileContext
from llearn.backend.completion.language_training import (
    LanguageModel,
    TrainingSequences,
    choose_vocabulary,
    tokens_by_target,
    train_language_model,
)
from llearn.backend.completion.model import CompletionModel
from llearn.backend.completion.search import Completer
from llearn.backend.completion.token_index import build_token_index
from llearn.backend.index.file import table_of
from llearn.backend.source.reading import FunctionDefinition
from llearn.backend.source.targets import Target, find_targets
from llearn.core import Jobs, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.kernel import Array
from llearn.core.store.outputs import check_replaceable

_MOST_TOKENS_SET_ASIDE = 250_000
"""A larger target is too valuable to the language model to be set aside."""
_ONE_SET_ASIDE_IN = {"LLVM": 2, "GCC": 8}
_STATEMENTS_A_MINUTE = {"LLVM": 45, "GCC": 6}
"""How many statements a target that is set aside gives, for each minute of training."""
_MOST_TOKENS_OF_A_STATEMENT = 32
_HIDDEN_SIZES, _EPOCHS, _BATCH_SIZE = (128, 48), 6, 256


class RankerExample(NamedTuple):
    """The candidates for one token, and which of them was right."""

    features: Array
    """A row for each candidate, padded to RANKED_CANDIDATES rows."""
    shared_features: Array
    candidate_count: int
    right: int
    """The row of the token that the author wrote, or RANKED_CANDIDATES if it was no candidate."""


class Ranker(nn.Module):
    """The ranker in PyTorch. A model's file stores its weights under these names."""

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.Linear(CANDIDATE_FEATURES, _HIDDEN_SIZES[0], bias=False)
        self.shared = nn.Linear(SHARED_FEATURES, _HIDDEN_SIZES[0])
        self.hidden = nn.Linear(*_HIDDEN_SIZES)
        self.score = nn.Linear(_HIDDEN_SIZES[1], 1)

    def forward(self, features: Tensor, shared: Tensor, count: Tensor, right: Tensor) -> Tensor:
        """The mean loss on a batch, which is given as the fields of `RankerExample`."""
        hidden = (self.own(features.float()) + self.shared(shared)[:, None]).relu()
        scores = self.score(self.hidden(hidden).relu())[..., 0]
        scores = scores.masked_fill(torch.arange(RANKED_CANDIDATES) >= count[:, None], -1e4)
        # One more class, with a score of 0, stands for none of the candidates.
        return nn.functional.cross_entropy(nn.functional.pad(scores, (0, 1)), right)


def train_model(
    sources: Sequence[str | Path],
    output: str | Path,
    jobs: Jobs = ALL_CORES,
    *,
    exclude: Collection[str] = (),
    minutes: float = 55,
    seed: int = 0,
) -> CompletionModel:
    """Train a model on the backends under some folders, and write it to `output`.

    The language model gets `minutes` of processor time. The ranker takes about a quarter more.
    """
    check_replaceable(Path(output), "completion model", b"completion model")
    targets, progress = find_targets(sources, exclude), jobs.progress
    if len(targets) < 2:
        raise UserError("Training needs two targets or more.", "Name a compiler's whole tree.")
    functions = list(read_functions(targets, [], jobs))
    torch.set_num_threads(jobs.count)
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    aside, vocabulary = _targets_to_set_aside(functions, targets), choose_vocabulary(functions)
    language, seconds = LanguageModel(len(vocabulary)), 60 * minutes / torch.get_num_threads()

    def report(done: float, loss: float) -> None:
        progress(f"language model: loss {loss:.2f}", int(100 * done), 100)

    names_aside = {target.name for target in aside}
    sequences = TrainingSequences([f for f in functions if f.target not in names_aside], vocabulary)
    train_language_model(language, sequences, 0.92 * seconds, 4e-3, seed, report)

    without_ranker = CompletionModel(vocabulary, _weights_of(language), {})
    examples: list[RankerExample] = []
    for done, target in enumerate(aside, 1):
        statements = max(int(minutes * _STATEMENTS_A_MINUTE[target.compiler]), 20)
        examples += _ranker_examples(functions, target, without_ranker, statements, seed)
        progress("ranker", done, len(aside))
    ranker = _train_ranker(examples)

    sequences = TrainingSequences(functions, vocabulary)
    train_language_model(language, sequences, 0.08 * seconds, 8e-4, seed + 1, report)
    provenance = {"targets": [f"{t.compiler} {t.name}" for t in targets], "minutes": minutes}
    model = CompletionModel(vocabulary, _weights_of(language) | _weights_of(ranker), provenance)
    model.save(Path(output))
    return model


def _weights_of(network: nn.Module) -> dict[str, Array]:
    return {name: tensor.numpy().copy() for name, tensor in network.state_dict().items()}


def _targets_to_set_aside(
    functions: Sequence[FunctionDefinition], targets: Sequence[Target]
) -> list[Target]:
    """Choose targets of each compiler, spread over all sizes but the largest."""
    sizes = tokens_by_target(functions)
    by_size = sorted(targets, key=lambda target: sizes[target.name])
    small = [t for t in by_size if sizes[t.name] < _MOST_TOKENS_SET_ASIDE] or by_size[:1]
    aside = []
    for compiler, stride in _ONE_SET_ASIDE_IN.items():
        aside += [target for target in small if target.compiler == compiler][::stride]
    return aside


def _ranker_examples(
    functions: Sequence[FunctionDefinition],
    target: Target,
    model: CompletionModel,
    statements: int,
    seed: int,
) -> Iterator[RankerExample]:
    """Step through some of a target's statements, a third of them with their file as context."""
    same_compiler = [function for function in functions if function.compiler == target.compiler]
    others = table_of(same_compiler).filter(pc.field("target") != target.name)
    completer = Completer(*build_token_index(others), model)
    rng, context = random.Random(seed), FileContext(target)
    own = [function for function in same_compiler if function.target == target.name]
    shuffled = itertools.cycle(rng.sample(own, len(own)))
    for function in itertools.islice(shuffled, min(statements, 4 * len(own))):
        tokens, task = function.masked, rng.choice(COMPLETION_TASKS)
        if not (window := draw_window(function, len(tokens), task, rng)):
            continue
        if rng.random() < 1 / 3:
            file = context.before(function.path, function.line)
            query, prefix = completer.start(tokens[: window.cut], file)
        else:
            query, prefix = completer.start(tokens[window.first : window.cut])
        for token in tokens[window.cut : window.stop][:_MOST_TOKENS_OF_A_STATEMENT]:
            ids, features, shared = completer.candidates(query, prefix)
            candidates = completer.decode(ids)
            right = candidates.index(token) if token in candidates else RANKED_CANDIDATES
            padded = np.pad(features, ((0, RANKED_CANDIDATES - len(ids)), (0, 0)))
            yield RankerExample(padded.astype(np.float16), shared, len(ids), right)
            prefix = completer.extend(query, prefix, token)


def _train_ranker(examples: Sequence[RankerExample]) -> Ranker:
    columns = [torch.from_numpy(np.array(column)) for column in zip(*examples, strict=True)]
    ranker = Ranker()
    batches = []
    for _ in range(_EPOCHS):
        batches += torch.split(torch.randperm(len(examples)), _BATCH_SIZE)
    optimiser = torch.optim.AdamW(ranker.parameters(), weight_decay=0.05, fused=True)
    for step, batch in enumerate(batches):
        warm_up, decay = (step + 1) / 50, 1 - step / len(batches)
        optimiser.param_groups[0]["lr"] = 4e-3 * min(warm_up, decay)
        optimiser.zero_grad()
        ranker(*(column[batch] for column in columns)).backward()
        optimiser.step()
    return ranker
