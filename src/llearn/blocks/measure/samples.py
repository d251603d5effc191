"""Turn the harness's clock ticks into cycles, leaving out the rounds that were disturbed.

A sample is the cycles of the short and of the long run, averaged over one process's rounds.
"""

import math
from typing import NamedTuple

import numpy as np

from llearn.blocks.measure.harness import (
    CLOCK_CYCLES,
    ROUNDS,
    SHORT_CHAIN_CYCLES,
    Run,
)
from llearn.core.kernel import Array

_WARMING_ROUNDS = 2
_FEWEST_ROUNDS = 6
# Some clocks move in steps of 40 ticks. Beyond two of those, a slow round was interrupted.
_SLACK_TICKS, _SLACK_SHARE = 80, 0.04
# The fastest one in so many samples count. In most processes, a tight loop loses a cycle every
# few iterations, so loops need more samples.
_ONE_IN_UNROLLED, _ONE_IN_LOOPS = 2, 6
_MOST_UNROLLED_SAMPLES, _MOST_LOOP_SAMPLES = 15, 24
FEWEST_SAMPLES, _FEWEST_THAT_COUNT = 5, 3
_AGREEMENT = 0.025


class Estimate(NamedTuple):
    """Cycles for one iteration."""

    cycles: float
    spread: float
    """The standard deviation of the samples."""
    samples: int


def canary_cycles(results: Array) -> Array:
    """The cycles of both canaries, by result and round. NaN for a round that is unused."""
    ticks = _counted(results["ticks"].astype(np.float64), results["rounds"])
    clock = _median(ticks[..., Run.LONG_CHAIN] - ticks[..., Run.SHORT_CHAIN])[..., None]
    short_chain = _median(ticks[..., Run.SHORT_CHAIN])[..., None]
    canaries = ticks[..., [Run.WIDE_CANARY, Run.TIGHT_CANARY]]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray((canaries - short_chain) / clock * CLOCK_CYCLES + SHORT_CHAIN_CYCLES)


def samples_of(results: Array, quiet_cycles: Array) -> Array:
    """The cycles of each result's short and long run. NaN if too few of its rounds were quiet."""
    quiet = (canary_cycles(results) <= quiet_cycles).all(axis=2)
    ticks = np.where(quiet[..., None], results["ticks"], np.nan)
    usual = _median(ticks)
    kept = (ticks <= usual * (1 + _SLACK_SHARE) + _SLACK_TICKS).all(axis=2, keepdims=True)
    totals = np.where(kept, ticks, 0).sum(axis=1)
    clock = totals[:, Run.LONG_CHAIN] - totals[:, Run.SHORT_CHAIN]
    clock[kept.sum(axis=(1, 2)) < _FEWEST_ROUNDS] = np.nan
    return np.asarray(totals[:, [Run.SHORT, Run.LONG]] / clock[:, None] * CLOCK_CYCLES)


def estimate(samples: Array, iterations: int, loop: bool) -> Estimate:
    """Combine the samples of separate processes into cycles for one iteration.

    An unlucky placement of pages or branches can only slow a block, so only the faster ones count.
    """
    short, long = np.median(_faster(samples, loop), axis=0)
    spread = np.diff(samples).std() / iterations
    return Estimate(float((long - short) / iterations), float(spread), len(samples))


def are_enough(samples: Array, loop: bool) -> bool:
    """Whether more samples are unlikely to move the estimate."""
    if len(samples) >= FEWEST_SAMPLES and _agree(np.sort(samples, axis=0)):
        return True
    faster = _faster(samples, loop)
    most_samples = _MOST_LOOP_SAMPLES if loop else _MOST_UNROLLED_SAMPLES
    return len(faster) >= _FEWEST_THAT_COUNT and (_agree(faster) or len(samples) >= most_samples)


def _agree(ordered: Array) -> bool:
    return bool((ordered[-1] - ordered[0]).sum() < _AGREEMENT * (ordered[0, 1] - ordered[0, 0]))


def _faster(samples: Array, loop: bool) -> Array:
    one_in = _ONE_IN_LOOPS if loop else _ONE_IN_UNROLLED
    return np.sort(samples, axis=0)[: math.ceil(len(samples) / one_in)]


def _counted(ticks: Array, rounds: Array) -> Array:
    """Put NaN in the rounds that warm up, and in those that were never run."""
    numbers = np.arange(ROUNDS)
    ticks[(numbers < _WARMING_ROUNDS) | (numbers >= rounds[:, None])] = np.nan
    return ticks


def _median(values: Array) -> Array:
    """The median over the rounds, without NaNs. `np.nanmedian` would warn if all are NaN."""
    middle = (~np.isnan(values)).sum(axis=1, keepdims=True) // 2
    return np.take_along_axis(np.sort(values, axis=1), middle, axis=1)
