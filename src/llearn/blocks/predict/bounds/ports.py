"""The bound from execution ports.

If n micro-ops can only go to a set of k units, they need at least n / k cycles. The worst such set
is a union of overlapping groups, and a perfect scheduler would reach its bound.
"""

from typing import NamedTuple

import numpy as np

from llearn.blocks.model.schedule import STORE_FORM, Schedule
from llearn.core.kernel import Array, step


class PortSets(NamedTuple):
    """The sets of units that can be a CPU's bottleneck."""

    masks: Array
    shares: Array
    """`shares[group, set]` is one over the set's size if the group lies in it, and else 0."""
    store_units: int
    """The mask of the smallest group that every store needs."""
    microcode_group: int


def port_sets(schedule: Schedule) -> PortSets:
    """Find every union of groups that overlap, smallest first."""
    group_masks = schedule.groups.tolist()
    unions = set(group_masks)
    while larger := {a | b for a in unions for b in group_masks if a & b} - unions:
        unions |= larger
    ordered = sorted(unions, key=lambda mask: (mask.bit_count(), mask))
    shares = [
        [1 / union.bit_count() if group & union == group else 0 for union in ordered]
        for group in group_masks
    ]
    store_units = min(schedule.groups[schedule.usage[STORE_FORM] > 0].tolist(), key=int.bit_count)
    return PortSets(
        np.array(ordered, np.int64),
        np.array(shares, np.float32),
        store_units,
        schedule.microcode_group,
    )


@step
def port_bound(load: Array, sets: PortSets, pressure: Array) -> tuple[float, int]:
    """The cycles that the busiest set of units needs, and that set's mask.

    `load` has the block's cycles on each group. Of equally busy sets, the smallest is given.
    """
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
