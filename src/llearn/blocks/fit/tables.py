"""Correct LLVM's tables by timing each form of instruction on this machine."""

from dataclasses import replace

import numpy as np
from iced_x86 import Code

from llearn.blocks.fit.probes import probes
from llearn.blocks.measure.meter import Meter
from llearn.blocks.model.file import Model, Setting
from llearn.blocks.predict.bounds.analysis import Bound
from llearn.blocks.predict.bounds.timing import MemoryPorts
from llearn.blocks.predict.predictor import predict_blocks
from llearn.core.kernel import Array

_TOLERANCE = 1.15
# Every other form's memory ports are worked out from these two.
_PLAIN_MOVES = (2 * Code.MOV_R64_RM64 + 1, 2 * Code.MOV_RM64_R64 + 1)


def fit_tables(model: Model, meter: Meter) -> Model:
    """Put measured latencies and throughputs where LLVM's differ from them."""
    found = list(probes(model.schedule))
    cycles: dict[bytes, float | None] = {}
    for blocks, setting in (
        ([chain for probe in found for chain in probe.chains], Setting("distinct", loop=False)),
        # The decoders would hold these back.
        ([probe.burst for probe in found], Setting("distinct", loop=True)),
    ):
        measured = meter.measure(blocks, setting, "instructions")
        cycles |= {block: each.cycles for block, each in zip(blocks, measured, strict=True)}
    chains = [(p.form, block) for p in found for block in p.chains if cycles[block]]
    bursts = [(p.form, p.burst) for p in found if cycles[p.burst]]
    model = _with_latencies(model, chains, cycles)
    moves = [burst for burst in bursts if burst[0] in _PLAIN_MOVES]
    model = _with_throughputs(model, moves, cycles, ~MemoryPorts(model.schedule).computes)
    return _with_throughputs(model, bursts, cycles, MemoryPorts(model.schedule).computes)


def _with_latencies(
    model: Model, chains: list[tuple[int, bytes]], cycles: dict[bytes, float | None]
) -> Model:
    latency = model.schedule.latency.copy()
    bounds = predict_blocks([block for _, block in chains], model).analysis.bounds
    # A form's first chain is its plainest, so that one is written last.
    for (form, block), chain in zip(chains[::-1], bounds[::-1, Bound.DEPENDENCIES], strict=True):
        if chain == model.schedule.latency[form] > 0:
            latency[form] = max(1, round(cycles[block] or 0))
    return replace(model, schedule=replace(model.schedule, latency=latency))


def _with_throughputs(
    model: Model, bursts: list[tuple[int, bytes]], cycles: dict[bytes, float | None], free: Array
) -> Model:
    """Change how forms use the `free` groups."""
    usage, micro_ops = model.schedule.usage.copy(), model.schedule.micro_ops.copy()
    predicted = predict_blocks([block for _, block in bursts], model, loop=True)
    rows = zip(bursts, predicted.analysis.bounds.max(axis=1), predicted.lengths, strict=True)
    for (form, block), bound, count in rows:
        each = (cycles[block] or 0) / count
        too_slow = bound / count > each * _TOLERANCE
        if too_slow:
            most = max(1, round(each * model.pipeline.issue_width))
            micro_ops[form] = min(micro_ops[form], most)
        if too_slow or bound / count < each / _TOLERANCE:
            usage[form] = _rescaled(usage[form], model.schedule.groups, free, each, too_slow)
    return replace(model, schedule=replace(model.schedule, usage=usage, micro_ops=micro_ops))


def _rescaled(usage: Array, groups: Array, free: Array, cycles: float, too_slow: bool) -> Array:
    """Bring the groups that are too busy down to `cycles`, or the busiest one up to it.

    A use may move to a group with more of the same units, or with fewer.
    """
    sizes = np.bitwise_count(groups)
    pressure = usage / sizes * free
    wrong = (
        pressure > cycles * _TOLERANCE if too_slow else np.arange(len(usage)) == pressure.argmax()
    )
    changed = usage.copy()
    for group in np.flatnonzero(wrong & (pressure > 0)):
        common = groups & groups[group]
        related = free & ((common == groups) | (common == groups[group]))
        needed = np.maximum(1, np.round(cycles * sizes))
        miss = np.abs(np.log(needed / sizes / cycles)) + np.log(_TOLERANCE) * (
            groups != groups[group]
        )
        best = np.where(related, miss, np.inf).argmin()
        changed[group] = 0
        changed[best] = max(changed[best], min(needed[best], np.iinfo(usage.dtype).max))
    return changed
