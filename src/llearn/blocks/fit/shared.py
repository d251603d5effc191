"""Fit the trees that carry what labels have shown over to other CPUs, and to loops."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from llearn.blocks.fit.trees import MIN_LABELS, Examples, examples_of, train, unaliased
from llearn.blocks.io.labels import Labels
from llearn.blocks.model.correction import (
    BORROWED_FACTORS,
    SETTINGS,
    Correction,
    Corrections,
    Setting,
)
from llearn.blocks.model.file import Model
from llearn.blocks.predict.bounds.analysis import Analysis, Bound
from llearn.blocks.predict.predictor import predict_blocks

# What holds from one CPU to the next is coarse, so these trees are few and their leaves large.
_TREES, _BORROWED_TREES, _LEAST_IN_A_LEAF = 100, 40, 40
_FACTORS = (0.8, 1.4)
_FRONT_END = [Bound.ISSUE, Bound.DECODE, Bound.PREDECODE]
_CLEAR_LEAD = 1.3


def fit_shared(labelled: Sequence[tuple[Model, Labels]], seed: int = 0) -> Corrections:
    """Fit trees for each setting on the labels of several CPUs, each against its own bounds."""
    corrections = {}
    for setting in SETTINGS:
        own = [
            examples_of(model, labels.measured_in(setting), setting) for model, labels in labelled
        ]
        is_borrowed = sum(len(part.cycles) for part in own) < MIN_LABELS
        parts = [_borrowed(*pair, setting) for pair in labelled] if is_borrowed else own
        examples = _pooled(parts)
        if len(examples.cycles) >= MIN_LABELS:
            trees, factors = (
                (_BORROWED_TREES, BORROWED_FACTORS) if is_borrowed else (_TREES, _FACTORS)
            )
            forest = train(examples, trees, factors, seed, _LEAST_IN_A_LEAF)
            corrections[setting] = Correction(forest, None, is_borrowed)
    return corrections


def _borrowed(model: Model, labels: Labels, setting: Setting) -> Examples:
    """Examples for a setting without labels, from blocks that were measured unrolled.

    As a loop, a block takes the same time if its back end clearly limits it. Of any other, the
    labels say nothing, so it stands as an example of a bound that is right.
    """
    distinct = Setting("distinct", loop=False)
    measured_in = distinct if distinct in labels.settings() else Setting("bhive", loop=False)
    labels = labels.measured_in(measured_in)
    labels = labels[~predict_blocks(labels.hex.tolist(), model).loop]
    if measured_in.memory != setting.memory:
        labels = unaliased(model, labels, loop=False)
    examples = examples_of(model, labels, setting)
    if not setting.loop:
        return examples
    unrolled = examples_of(model, labels, setting._replace(loop=False))
    bound = examples.analysis.bounds.max(axis=1)
    front_end = np.maximum(
        *(part.analysis.bounds[:, _FRONT_END].max(axis=1) for part in (unrolled, examples))
    )
    return replace(
        examples, cycles=np.where(bound > _CLEAR_LEAD * front_end, examples.cycles, bound)
    )


def _pooled(parts: list[Examples]) -> Examples:
    """Join examples, without the loads on groups of ports, which differ from CPU to CPU."""
    analyses = [
        replace(part.analysis, group_loads=part.analysis.group_loads[:, :0]) for part in parts
    ]
    columns = zip(*(vars(analysis).values() for analysis in analyses), strict=True)
    return Examples(
        Analysis(*map(np.concatenate, columns)), np.concatenate([p.cycles for p in parts])
    )
