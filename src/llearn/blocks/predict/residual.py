"""Correct the bounds with boosted trees, which predict log(cycles / largest bound).

Every feature is one byte. A tree can then be evaluated for many blocks at once, node by node and
without a branch, which the compiler turns into vector instructions.
"""

from dataclasses import dataclass

import numpy as np

from llearn.blocks.predict.bounds.analysis import OUTLINED, Analysis, Bound, Count
from llearn.blocks.predict.bounds.events import Event
from llearn.blocks.x86.template import Family
from llearn.core.kernel import Array, kernel, step

_BLOCKS_AT_ONCE = 1024
# A float's top bits are its logarithm. These keep 16 steps to an octave, from 2**-8 to 2**8.
_SPARE_MANTISSA_BITS = 19
_SMALLEST_STEP = (127 - 8) << 4
_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_FORWARDING = [Event.FORWARDED, Event.FORWARD_FAILED, Event.FORWARD_DISTANCE, Event.ALIASED]


@dataclass(frozen=True)
class Forest:
    """Trees as arrays, with one row for each tree.

    A tree's splits are numbered so that each comes before its children, and its leaves follow.
    """

    feature: Array
    threshold: Array
    """A block goes left if its feature is at most this."""
    left: Array
    right: Array
    value: Array
    """The value of each node. Only those of leaves are used."""

    def __call__(self, features: Array) -> Array:
        """Sum the trees for each column of `features`.

        Over half of a program's blocks have the same features as another, so each kind runs once.
        """
        _, firsts, kinds = np.unique(_hashes(features), return_index=True, return_inverse=True)
        distinct, total = features.take(firsts, axis=1), np.zeros(len(firsts), np.float32)
        _evaluate(distinct, self.feature, self.threshold, self.left, self.right, self.value, total)
        return total[kinds]


def feature_names(group_count: int) -> list[str]:
    """Name the rows of `features_of`. A model records them, to show what its trees mean."""
    per_cycle = [
        *(
            f"{kind.__name__}.{item.name}"
            for kind in (Bound, Count, Family, Event)
            for item in kind
        ),
    ]
    outline = [f"{what} {slot}" for slot in range(OUTLINED) for what in ("kind", "length")]
    return [
        *(f"{name} per cycle" for name in per_cycle),
        *("second bound per cycle", "largest bound", *(event.name for event in _FORWARDING)),
        *("instructions", "bytes", "bytes in the last window", *outline),
        # These come last, so that the others have the same rows for every CPU.
        *(f"Group.{group} per cycle" for group in range(group_count)),
    ]


def features_of(analysis: Analysis) -> Array:
    """The trees' input: one row of bytes for each feature, and one column for each block."""
    ranked = np.sort(analysis.bounds, axis=1)
    largest, second = np.maximum(ranked[:, -1], np.float32(1e-3)), ranked[:, -2:-1]
    counted = [analysis.bounds, analysis.counts, analysis.families, analysis.events, second]
    sizes = analysis.counts[:, [Count.INSTRUCTIONS, Count.BYTES]].astype(np.int32)
    exact = np.hstack([np.minimum(sizes, 255), sizes[:, 1:] % 16, analysis.outline])
    rows = np.vstack(
        [
            *(_logarithms(np.ascontiguousarray(values), largest) for values in counted),
            _logarithms(
                np.column_stack([largest, *analysis.events.T[_FORWARDING]]), np.ones_like(largest)
            ),
            exact.astype(np.uint8).T,
            _logarithms(np.ascontiguousarray(analysis.group_loads), largest),
        ]
    )
    return np.ascontiguousarray(rows)


@kernel
def _logarithms(values: Array, divisors: Array) -> Array:
    """Divide each row by its divisor, and quantise it into a column of bytes, on a log scale."""
    steps = np.zeros((values.shape[1], len(values)), np.uint8)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            if values[row, column]:
                bits = int(np.float32(values[row, column] / divisors[row]).view(np.int32))
                steps[column, row] = min(
                    max((bits >> _SPARE_MANTISSA_BITS) - _SMALLEST_STEP, 0), 255
                )
    return steps


@kernel
def _hashes(features: Array) -> Array:
    """Hash each column to 64 bits, by FNV-1a."""
    hashes = np.full(features.shape[1], _FNV_OFFSET, np.uint64)
    for row in features:
        for block in range(len(hashes)):
            hashes[block] = (hashes[block] ^ row[block]) * _FNV_PRIME
    return hashes


@kernel
def _evaluate(
    features: Array,
    feature: Array,
    threshold: Array,
    left: Array,
    right: Array,
    value: Array,
    total: Array,
) -> None:
    node_buffer = np.empty(_BLOCKS_AT_ONCE, np.uint8)
    for first in range(0, len(total), _BLOCKS_AT_ONCE):
        sums = total[first : first + _BLOCKS_AT_ONCE]
        nodes = node_buffer[: len(sums)]
        for tree in range(len(feature)):
            nodes[:] = 0
            for node in range(feature.shape[1]):
                column = features[feature[tree, node], first : first + len(sums)]
                children = left[tree, node], right[tree, node]
                _descend(nodes, np.uint8(node), column, threshold[tree, node], children)
            values = value[tree]
            for block in range(len(sums)):
                sums[block] += values[nodes[block]]


@step
def _descend(
    nodes: Array, node: np.uint8, column: Array, threshold: int, children: tuple[int, int]
) -> None:
    """Move the blocks that stand at `node` on to one of its children."""
    left, right = children
    for block in range(len(nodes)):
        child = left if column[block] <= threshold else right
        nodes[block] = child if nodes[block] == node else nodes[block]
