"""Correct LLVM's scheduling tables by timing each form of instruction on this machine."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from llearn.blocks.fit.probes import probes
from llearn.blocks.measure.meter import Meter
from llearn.blocks.model.file import Model, Setting
from llearn.blocks.model.schedule import LOAD_FORM, STORE_FORM
from llearn.blocks.predict.bounds.analysis import Bound
from llearn.blocks.predict.bounds.timing import MemoryPorts
from llearn.blocks.predict.predictor import predict_blocks
from llearn.core.kernel import Array

_TOLERANCE = 1.15


class _TimedProbe(NamedTuple):
    form: int
    block: bytes
    cycles: float


def fit_tables(model: Model, meter: Meter) -> Model:
    """Replace LLVM's latencies and throughputs with measured ones, where they differ."""
    all_probes = list(probes(model.schedule))
    chains = [(probe.form, block) for probe in all_probes for block in probe.chains]
    bursts = [(probe.form, probe.burst) for probe in all_probes]
    timed_chains = _timed(chains, meter, loop=False)
    timed_bursts = _timed(bursts, meter, loop=True)  # Unrolled, they would time the decoders.
    model = _with_latencies(model, timed_chains)
    # The plain load and store go first, since every other form's memory ports follow from theirs.
    moves = [burst for burst in timed_bursts if burst.form in (LOAD_FORM, STORE_FORM)]
    model = _with_throughputs(model, moves, ~MemoryPorts(model.schedule).computes)
    return _with_throughputs(model, timed_bursts, MemoryPorts(model.schedule).computes)


def _timed(blocks: list[tuple[int, bytes]], meter: Meter, *, loop: bool) -> list[_TimedProbe]:
    """Measure blocks, each given with its form. Those that cannot be measured are left out."""
    setting = Setting("distinct", loop)
    measurements = meter.measure([block for _, block in blocks], setting, "instructions")
    return [
        _TimedProbe(form, block, measurement.cycles)
        for (form, block), measurement in zip(blocks, measurements, strict=True)
        if measurement.cycles
    ]


def _with_latencies(model: Model, chains: list[_TimedProbe]) -> Model:
    """Take a chain's cycles as its form's latency, if the model says that this is what it shows."""
    latency = model.schedule.latency.copy()
    bounds = predict_blocks([chain.block for chain in chains], model).analysis.bounds
    # A form's first chain is its plainest, so that one is written last.
    for chain, bound in zip(chains[::-1], bounds[::-1, Bound.DEPENDENCIES], strict=True):
        if bound == model.schedule.latency[chain.form] > 0:
            latency[chain.form] = max(1, round(chain.cycles))
    return replace(model, schedule=replace(model.schedule, latency=latency))


def _with_throughputs(model: Model, bursts: list[_TimedProbe], adjustable: Array) -> Model:
    """Match each form's throughput to its burst's, by changing its use of `adjustable` groups."""
    groups = model.schedule.groups
    usage, micro_ops = model.schedule.usage.copy(), model.schedule.micro_ops.copy()
    predictions = predict_blocks([burst.block for burst in bursts], model, loop=True)
    bounds = predictions.analysis.bounds.max(axis=1)
    for (form, _, cycles), bound, length in zip(bursts, bounds, predictions.lengths, strict=True):
        measured, predicted = cycles / length, bound / length
        is_overestimate = predicted > measured * _TOLERANCE
        if is_overestimate:
            issue_slots = max(1, round(measured * model.pipeline.issue_width))
            micro_ops[form] = min(micro_ops[form], issue_slots)
        if is_overestimate or predicted < measured / _TOLERANCE:
            usage[form] = _rescaled(usage[form], groups, adjustable, measured, is_overestimate)
    return replace(model, schedule=replace(model.schedule, usage=usage, micro_ops=micro_ops))


def _rescaled(
    usage: Array, groups: Array, adjustable: Array, cycles: float, is_overestimate: bool
) -> Array:
    """Change one form's usage of groups, so that it takes `cycles` for each instruction.

    An overestimate lowers every group that is too busy, and an underestimate raises the busiest.
    Usage is in whole cycles, so it may move to a subset or superset of the units that fits better.
    """
    sizes = np.bitwise_count(groups)
    pressure = np.where(adjustable, usage / sizes, 0)
    if is_overestimate:
        is_wrong = pressure > cycles * _TOLERANCE
    else:
        is_wrong = np.arange(len(usage)) == pressure.argmax()
    needed = np.maximum(1, np.round(cycles * sizes))
    rounding_error = np.abs(np.log(needed / sizes / cycles))
    changed = usage.copy()
    for group in np.flatnonzero(is_wrong & (pressure > 0)):
        common = groups & groups[group]
        is_candidate = adjustable & ((common == groups) | (common == groups[group]))
        cost_of_moving = np.where(groups == groups[group], 0, np.log(_TOLERANCE))
        best = np.where(is_candidate, rounding_error + cost_of_moving, np.inf).argmin()
        changed[group] = 0
        changed[best] = max(changed[best], min(needed[best], np.iinfo(usage.dtype).max))
    return changed
