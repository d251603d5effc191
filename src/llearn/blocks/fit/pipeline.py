"""Fit a pipeline's widths and latencies, one at a time, to measured blocks."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from llearn.blocks.io.labels import Labels
from llearn.blocks.model.file import Model
from llearn.blocks.predict.predictor import Predictor
from llearn.blocks.x86.decoder import Decoder
from llearn.core.kernel import Array

_CHOICES: dict[str, Sequence[Any]] = {
    "fetch_bytes": (16, 32, 64),
    "predecode_width": (5, 6, 8, 64),
    "length_change_cycles": (0, 3),
    "decoders": (4, 6, 8),
    "decode_width": (4, 5, 6, 8),
    "cache_width": (4, 6, 8, 12),
    "loop_buffer_size": (0, 64),
    "load_latency": (4, 5, 6),
    "chase_latency": (3, 4, 5),
    "index_latency": (0, 1),
    "scaling_latency": (0, 1),
    "forward_latency": range(1, 10),
    "address_forward_latency": (1, 4, 6, 8, 10),
    "failed_forward_latency": range(11, 24, 2),
    "failed_forward_cycles": (1, 4, 7, 10, 13, 16),
    "commit_bytes": (0, 16, 32, 64),
    "narrow_store_cycles": (0, 3, 5, 7),
    "atomic_cycles": (6, 8, 12, 18, 22),
    "repeat_cycles": (5, 10, 25, 40),
    **dict.fromkeys(
        ("renames_memory", "eliminates_moves", "popcnt_waits_for_target"),
        (False, True),
    ),
    "issue_width": (2, 3, 4, 5, 6, 8),  # It goes last, or it would stand in for the decoders.
}
_MOST_LABELS = 15_000
_SWEEPS = 2
_LARGEST_LOG_ERROR = 1.0
_LEAST_IMPROVEMENT = 0.0005


class BoundsLoss:
    """Scores a model by how far its largest bounds are from some labels. Lower is better.

    The loss is the mean absolute log ratio, capped for each label so that outliers cannot dominate.
    """

    def __init__(self, labels: Labels, seed: int) -> None:
        sample = labels[np.random.default_rng(seed).permutation(len(labels))[:_MOST_LABELS]]
        parts = {setting: sample.measured_in(setting) for setting in sample.settings()}
        self._parts = [
            (setting, Decoder(use_common=False).decode(part.code()), part.cycles)
            for setting, part in parts.items()
        ]

    def __call__(self, model: Model) -> float:
        errors: list[Array] = []
        for setting, decoded, cycles in self._parts:
            predictor = Predictor(model, memory=setting.memory, loop=setting.loop)
            costed = predictor.cost(decoded)
            bound = predictor.analyse(costed)[0].bounds.max(axis=1)
            bound[list(costed.errors(model.cpu))] = 0
            errors.append(np.abs(np.log((bound + 1e-9) / cycles)))
        return float(np.minimum(np.concatenate(errors), _LARGEST_LOG_ERROR).mean())


def fit_pipeline(model: Model, loss: BoundsLoss, fixed: Collection[str] = ()) -> Model:
    """Coordinate descent over the fields not in `fixed`. One changes only for a clear gain."""
    best, best_loss = model.pipeline, loss(model)
    for _ in range(_SWEEPS):
        for name, choices in _CHOICES.items():
            if name in fixed:
                continue
            trials = [best._replace(**{name: choice}) for choice in choices]
            losses = {
                trial: loss(replace(model, pipeline=trial)) for trial in trials if trial != best
            }
            winner = min(losses, key=losses.__getitem__)
            if losses[winner] < best_loss * (1 - _LEAST_IMPROVEMENT):
                best, best_loss = winner, losses[winner]
    return replace(model, pipeline=best)
