"""The bound from execution ports.

Micro-ops that can only go to some set of units need at least their number over that set's size.
The worst such set is a union of overlapping groups, and with a perfect scheduler it is exact.
"""

from typing import NamedTuple

import numpy as np

from llearn.core.kernel import Array, step


class PortSets(NamedTuple):
    """The sets of units that can be a CPU's bottleneck."""

    masks: Array
    shares: Array
    """`shares[group, set]` is one over the set's size if the group lies in it, and else 0."""
    store_units: int


def port_sets(groups: Array, store_units: int) -> PortSets:
    """Find every union of groups that overlap."""
    masks = set(groups.tolist())
    while grown := {a | b for a in masks for b in groups.tolist() if a & b} - masks:
        masks |= grown
    ordered = sorted(masks, key=lambda mask: (mask.bit_count(), mask))
    shares = [[(g & ~m == 0) / m.bit_count() for m in ordered] for g in groups.tolist()]
    return PortSets(np.array(ordered, np.int64), np.array(shares, np.float32), store_units)


@step
def port_bound(load: Array, sets: PortSets, pressure: Array) -> tuple[float, int]:
    """The cycles that `load`, by group, needs, and the smallest set of units that needs them."""
    pressure[:] = 0
    for group in range(len(load)):
        if load[group]:
            for index in range(len(pressure)):
                pressure[index] += load[group] * sets.shares[group, index]
    worst = 0
    for index in range(len(pressure)):
        if pressure[index] > pressure[worst] * 1.0001:
            worst = index
    return pressure[worst], sets.masks[worst]
