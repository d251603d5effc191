"""What was learnt from labels: trees that correct the bounds, and their prediction intervals."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from llearn.blocks.predict.bounds.analysis import Analysis, Bound, Count
from llearn.blocks.predict.residual import Forest, feature_names, features_of
from llearn.core.kernel import Array
from llearn.core.store.tensors import Tensors

MemoryAssumption = Literal["distinct", "bhive"]
BORROWED_FACTORS = (0.92, 1.08)
"""How far trees that were fitted in another setting may move a bound."""
_LEAST_BORROWED_CHANGE = 0.03
"""Less than this is the labels' noise."""
INTERVAL_CLASSES = 4 * len(Bound)


class Setting(NamedTuple):
    """The assumptions under which a block runs: where pointers point, and whether it loops."""

    memory: MemoryAssumption
    loop: bool

    def __str__(self) -> str:
        return f"{self.memory},{'loop' if self.loop else 'unrolled'}"


SETTINGS = [Setting(memory, loop) for memory in ("distinct", "bhive") for loop in (False, True)]


def interval_classes(analysis: Analysis) -> Array:
    """Give each block the number of its class. The blocks of a class share a prediction interval.

    The class depends on the bottleneck, on whether another bound is close to it, and on whether
    the block uses memory.
    """
    second, largest = np.sort(analysis.bounds, axis=1).T[-2:]
    has_close_second = second > 0.6 * largest
    uses_memory = analysis.counts[:, Count.LOADS] + analysis.counts[:, Count.STORES] > 0
    return np.asarray(4 * analysis.bounds.argmax(axis=1) + 2 * has_close_second + uses_memory)


@dataclass(frozen=True)
class Correction:
    """The correction to the bounds for one setting."""

    forest: Forest
    interval: Array | None = None
    """For each interval class, the factors from a prediction to the ends of its 90% interval.

    It is None if the labels were not from the CPU that is predicted.
    """
    is_borrowed: bool = False
    """Whether the labels were measured in another setting, and so are trusted less."""

    def cycles(self, analysis: Analysis) -> Array:
        """Predict each block's cycles: its largest bound, times the factor that the trees give."""
        factor = np.exp(self.forest(features_of(analysis)))
        cycles: Array = analysis.bounds.max(axis=1)
        if not self.is_borrowed:
            return np.asarray(cycles * factor)
        factor[abs(factor - 1) < _LEAST_BORROWED_CHANGE] = 1
        # BHive's labels for short blocks are often below what the hardware can sustain.
        floor = analysis.bounds[:, [Bound.PORTS, Bound.ISSUE, Bound.PREDECODE]].max(axis=1)
        return np.asarray(np.maximum(cycles * factor.clip(*BORROWED_FACTORS), floor))


type Corrections = dict[Setting, Correction]


def stored(corrections: Corrections, group_count: int) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays and the notes with which a file holds some corrections."""
    arrays = {
        f"{setting}/{name}": np.ascontiguousarray(array)
        for setting, correction in corrections.items()
        for name, array in {**vars(correction.forest), "interval": correction.interval}.items()
        if array is not None
    }
    borrowed = [str(setting) for setting, part in corrections.items() if part.is_borrowed]
    return arrays, {"features": feature_names(group_count), "borrowed": borrowed}


def restored(arrays: Tensors, notes: dict[str, Any], group_count: int) -> Corrections:
    """Undo `stored`. Shapes are checked here, with a `ValueError`, because kernels check none."""
    # The file names its features, so their order in `features_of` is free to change.
    current_features = feature_names(group_count)
    feature_rows = np.array([current_features.index(name) for name in notes["features"]], np.uint8)
    corrections = {}
    for setting in SETTINGS:
        if f"{setting}/value" not in arrays:
            continue
        forest = Forest(*(arrays[f"{setting}/{part.name}"] for part in fields(Forest)))
        interval = arrays.get(f"{setting}/interval")
        if not _is_well_formed(forest) or (
            interval is not None and interval.shape != (INTERVAL_CLASSES, 2)
        ):
            raise ValueError("its trees do not fit together")
        forest = replace(forest, feature=feature_rows[forest.feature])
        corrections[setting] = Correction(forest, interval, str(setting) in notes["borrowed"])
    return corrections


def _is_well_formed(forest: Forest) -> bool:
    """Whether the trees' arrays agree in shape, and every child is a node that exists."""
    splits = (forest.feature, forest.threshold, forest.left, forest.right)
    return bool(
        all(array.shape == forest.left.shape and array.dtype == np.uint8 for array in splits)
        and len(forest.value) == len(forest.left)
        and max(forest.left.max(), forest.right.max()) < forest.value.shape[1]
    )
