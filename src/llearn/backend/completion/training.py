"""Train a completion model on backends.

The ranker must learn how far to trust its sources on a target that none of them knows. So some
targets are set aside: the language model learns without them, and each gives its examples from an
index that lacks it. At the end, the language model reads them too.
"""

import itertools
import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor, nn

from llearn.backend.comback.context import Files
from llearn.backend.comback.dataset import read_functions
from llearn.backend.comback.rows import TASKS, draw_window
from llearn.backend.completion.ballot import CANDIDATES, CONTEXT, FEATURES
from llearn.backend.completion.corpus import build_corpus
from llearn.backend.completion.language_training import Language, Passages, choose_words, teach
from llearn.backend.completion.network import Model
from llearn.backend.completion.search import Completer
from llearn.backend.index.file import table_of
from llearn.backend.source.reading import Function
from llearn.backend.source.targets import Target, find_targets
from llearn.core import Jobs, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.kernel import Array
from llearn.core.store.outputs import check_replaceable

_LARGEST_SET_ASIDE = 250_000
_ONE_SET_ASIDE_IN = {"LLVM": 2, "GCC": 8}
_ROWS_A_MINUTE = {"LLVM": 45, "GCC": 6}
_HIDDEN, _EPOCHS, _BATCH = (128, 48), 6, 256


class Example(NamedTuple):
    """One token's ballot."""

    features: Array
    context: Array
    size: int
    right: int
    """The candidate that was written, or CANDIDATES for none."""


class Ranker(nn.Module):
    """The ranker, for training."""

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.Linear(FEATURES, _HIDDEN[0], bias=False)
        self.shared = nn.Linear(CONTEXT, _HIDDEN[0])
        self.hidden, self.score = nn.Linear(*_HIDDEN), nn.Linear(_HIDDEN[1], 1)

    def forward(self, features: Tensor, context: Tensor, count: Tensor, right: Tensor) -> Tensor:
        """The mean loss."""
        hidden = (self.own(features.float()) + self.shared(context)[:, None]).relu()
        scores = self.score(self.hidden(hidden).relu())[..., 0]
        scores = scores.masked_fill(torch.arange(CANDIDATES) >= count[:, None], -1e4)
        return nn.functional.cross_entropy(nn.functional.pad(scores, (0, 1)), right)


def train_model(
    sources: Sequence[str | Path],
    output: str | Path,
    jobs: Jobs = ALL_CORES,
    *,
    exclude: Collection[str] = (),
    minutes: float = 55,
    seed: int = 0,
) -> Model:
    """Give the language model `minutes` of one core. The ranker takes a quarter as long again."""
    check_replaceable(Path(output), "completion model", b"completion model")
    targets, progress = find_targets(sources, exclude), jobs.progress
    if len(targets) < 2:
        raise UserError("Training needs two targets or more.", "Name a compiler's whole tree.")
    functions = list(read_functions(targets, [], jobs))
    torch.set_num_threads(jobs.count)
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    aside, words = set_aside(functions, targets), choose_words(functions)
    language, seconds = Language(len(words)), 60 * minutes / torch.get_num_threads()

    def report(done: float, loss: float) -> None:
        progress(f"language model: loss {loss:.2f}", int(100 * done), 100)

    known = [f for f in functions if f.target not in {target.name for target in aside}]
    teach(language, Passages(known, words), 0.92 * seconds, 4e-3, seed, report)
    examples: list[Example] = []
    for done, target in enumerate(aside, 1):
        rows = max(int(minutes * _ROWS_A_MINUTE[target.compiler]), 20)
        examples += examples_from(
            functions, target, Model(words, tensors_of(language), {}), rows, seed
        )
        progress("ranker", done, len(aside))
    ranker = fit_ranker(examples)
    teach(language, Passages(functions, words), 0.08 * seconds, 8e-4, seed + 1, report)
    provenance = {"targets": [f"{t.compiler} {t.name}" for t in targets], "minutes": minutes}
    model = Model(words, tensors_of(language) | tensors_of(ranker), provenance)
    model.save(Path(output))
    return model


def tensors_of(network: nn.Module) -> dict[str, Array]:
    """A network's weights."""
    return {name: tensor.numpy().copy() for name, tensor in network.state_dict().items()}


def set_aside(functions: Sequence[Function], targets: Sequence[Target]) -> list[Target]:
    """Targets of all sizes but the largest, to teach the ranker."""
    sizes: Counter[str] = Counter()
    for function in functions:
        sizes[function.target] += len(function.masked)
    ranked = sorted(targets, key=lambda target: sizes[target.name])
    small = [target for target in ranked if sizes[target.name] < _LARGEST_SET_ASIDE] or ranked[:1]
    return [
        t for c, n in _ONE_SET_ASIDE_IN.items() for t in [s for s in small if s.compiler == c][::n]
    ]


def examples_from(
    functions: Sequence[Function], target: Target, model: Model, rows: int, seed: int
) -> Iterator[Example]:
    """Write statements of a target token by token, a third of them with their file in view."""
    table = table_of([f for f in functions if f.compiler == target.compiler])
    completer = Completer(*build_corpus(table.filter(pc.field("target") != target.name)), model)
    chance, files = random.Random(seed), Files(target)
    own = [f for f in functions if (f.compiler, f.target) == (target.compiler, target.name)]
    for function in itertools.islice(
        itertools.cycle(chance.sample(own, len(own))), min(rows, 4 * len(own))
    ):
        task = chance.choice(TASKS[:2])
        if not (window := draw_window(function, len(function.masked), task, chance)):
            continue
        in_file, tokens = chance.random() < 1 / 3, function.masked
        file = files.before(function.path, function.line) if in_file else []
        query, draft = completer.start(tokens[0 if in_file else window.first : window.cut], file)
        for token in tokens[window.cut : window.stop][:32]:
            numbers, features, context = completer.candidates(query, draft)
            words = [*completer.spell(numbers), *[""] * (CANDIDATES - len(numbers)), token]
            padded = np.pad(features, ((0, CANDIDATES - len(numbers)), (0, 0))).astype(np.float16)
            yield Example(padded, context, len(numbers), words.index(token))
            draft = completer.extend(query, draft, token)


def fit_ranker(examples: Sequence[Example]) -> Ranker:
    """Learn to put the right candidate first."""
    columns = [torch.from_numpy(np.array(column)) for column in zip(*examples, strict=True)]
    ranker = Ranker()
    batches = [
        b for _ in range(_EPOCHS) for b in torch.split(torch.randperm(len(examples)), _BATCH)
    ]
    optimiser = torch.optim.AdamW(ranker.parameters(), weight_decay=0.05, fused=True)
    for step, batch in enumerate(batches):
        optimiser.param_groups[0]["lr"] = 4e-3 * min((step + 1) / 50, 1 - step / len(batches))
        optimiser.zero_grad()
        ranker(*(column[batch] for column in columns)).backward()
        optimiser.step()
    return ranker
