"""Reduce the harness's ticks to cycles, leaving out the rounds that something disturbed."""

from typing import NamedTuple

import numpy as np

from llearn.blocks.measure.harness import (
    CANARY_INSTRUCTIONS,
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
_QUIET_SHARE_OF_WIDTH = 0.83
# In most processes, a tight loop loses a cycle every few iterations. So it needs more samples.
_ONE_IN = {False: 2, True: 6}
_MOST_SAMPLES = {False: 15, True: 24}
_FEWEST_THAT_COUNT = 3
_AGREEMENT = 0.025


class Estimate(NamedTuple):
    """Cycles for one iteration."""

    cycles: float
    spread: float
    """The standard deviation of the samples."""
    samples: int


def canary_widths(results: Array) -> Array:
    """The instructions that the canary ran in a cycle, in each round. NaN where there was none."""
    ticks = _counted(results["ticks"].astype(np.float64), results["rounds"])
    clock = _median(ticks[..., Run.LONG_CHAIN] - ticks[..., Run.SHORT_CHAIN])
    overhead = _median(ticks[..., Run.SHORT_CHAIN]) - clock * SHORT_CHAIN_CYCLES / CLOCK_CYCLES
    canary = ticks[..., Run.CANARY] - overhead
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(CANARY_INSTRUCTIONS / CLOCK_CYCLES * clock / canary)


def samples_of(results: Array, quiet_width: float) -> Array:
    """The cycles of each result's short and long run. NaN if too few of its rounds were quiet."""
    quiet = canary_widths(results) >= _QUIET_SHARE_OF_WIDTH * quiet_width
    quiet[:, :-1] &= quiet[:, 1:] | (np.arange(1, ROUNDS) == results["rounds"][:, None])
    ticks = np.where(quiet[..., None], results["ticks"], np.nan)
    usual = _median(ticks)
    kept = (ticks <= usual * (1 + _SLACK_SHARE) + _SLACK_TICKS).all(axis=2, keepdims=True)
    totals = np.where(kept, ticks, 0).sum(axis=1)
    clock = totals[:, Run.LONG_CHAIN] - totals[:, Run.SHORT_CHAIN]
    clock[kept.sum(axis=(1, 2)) < _FEWEST_ROUNDS] = np.nan
    return np.asarray(totals[:, [Run.SHORT, Run.LONG]] / clock[:, None] * CLOCK_CYCLES)


def estimate(samples: Array, iterations: int, loop: bool) -> Estimate:
    """Combine samples from separate processes.

    Where its pages and its branches happen to lie can only slow a block, so the faster ones count.
    """
    short, long = np.median(_faster(samples, loop), axis=0)
    spread = np.diff(samples).std() / iterations
    return Estimate(float((long - short) / iterations), float(spread), len(samples))


def are_enough(samples: Array, loop: bool) -> bool:
    """Whether more samples are unlikely to move the estimate."""
    faster = _faster(samples, loop)
    if len(faster) < _FEWEST_THAT_COUNT:
        return False
    agree = (faster[-1] - faster[0]).sum() < _AGREEMENT * (faster[0, 1] - faster[0, 0])
    return bool(agree or len(samples) >= _MOST_SAMPLES[loop])


def _faster(samples: Array, loop: bool) -> Array:
    return np.sort(samples, axis=0)[: -(-len(samples) // _ONE_IN[loop])]


def _counted(ticks: Array, rounds: Array) -> Array:
    numbers = np.arange(ROUNDS)
    ticks[(numbers < _WARMING_ROUNDS) | (numbers >= rounds[:, None])] = np.nan
    return ticks


def _median(values: Array) -> Array:
    """Along the rounds, and without the NaNs. numpy's own warns of a row that has nothing else."""
    middle = (~np.isnan(values)).sum(axis=1, keepdims=True) // 2
    return np.take_along_axis(np.sort(values, axis=1), middle, axis=1)
