"""Correct a model's tables by timing each form of instruction on this machine."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from llearn.blocks.fit.probes import HELPER_FORMS, Probe
from llearn.blocks.io.labels import Labels
from llearn.blocks.measure.meter import Meter
from llearn.blocks.model.correction import SETTINGS, Setting
from llearn.blocks.model.costs import TOLERANCE, Cost, set_cost
from llearn.blocks.model.file import Model
from llearn.blocks.model.schedule import UNKNOWN, Schedule, Source
from llearn.blocks.predict.bounds.analysis import Bound
from llearn.blocks.predict.predictor import predict_blocks
from llearn.core.kernel import Array

_UNROLLED, _AS_A_LOOP = Setting("distinct", loop=False), Setting("distinct", loop=True)
# A chain that is quicker than this is none: the core saw that the result is always the same.
_LEAST_CHAIN_CYCLES = 0.75
_MUCH_SLOWER = 2.5
_PROBES_AT_ONCE, _GRACE_SECONDS = 128, 5
# A long burst of a slow instruction would seldom run undisturbed, and the slowest need none.
_SLOW_CYCLES, _COPIES_IF_SLOW, _SERIAL_CYCLES = 16, 6, 60


@dataclass(frozen=True)
class TimedProbes:
    """Probes, with the cycles of each of their blocks. NaN stands for one that was not timed."""

    probes: list[Probe]
    alone: Array
    chain: Array
    burst: Array

    def labels(self) -> Labels:
        """The blocks that were timed, as labels.

        A third of each burst stands as one too, or the trees would learn from its length.
        """
        thirds = [b"".join(probe.copies[: len(probe.copies) // 3]) for probe in self.probes]
        parts = [
            ([probe.alone for probe in self.probes], self.alone, _UNROLLED),
            ([probe.chain or b"" for probe in self.probes], self.chain, _UNROLLED),
            ([probe.burst for probe in self.probes], self.burst, _AS_A_LOOP),
            (thirds, self.burst / 3, _AS_A_LOOP),
        ]
        codes = np.array([block.hex() for blocks, _, _ in parts for block in blocks], object)
        cycles = np.concatenate([cycles for _, cycles, _ in parts])
        settings = np.repeat([SETTINGS.index(setting) for *_, setting in parts], len(self.probes))
        return Labels(codes, cycles, settings)[cycles > 0]


def time_probes(probes: Sequence[Probe], meter: Meter, seconds: float = math.inf) -> TimedProbes:
    """Time probes in their order for about so many seconds, and keep those that ran."""
    deadline = time.monotonic() + seconds
    kept: list[Probe] = []
    cycles: list[tuple[float, float, float]] = []
    for batch in itertools.batched(probes, _PROBES_AT_ONCE, strict=False):
        if time.monotonic() > deadline:
            break
        for probe, alone, chain, burst in _timed(batch, meter, deadline + _GRACE_SECONDS):
            if burst > 0 or alone >= _SERIAL_CYCLES:
                kept.append(probe)
                cycles.append((alone, chain, burst))
    return TimedProbes(kept, *np.reshape(cycles, (-1, 3)).T)


def _timed(
    probes: Sequence[Probe], meter: Meter, until: float
) -> Iterator[tuple[Probe, float, float, float]]:
    """Each probe with its blocks' cycles. Bursts are loops, or they would time the decoders."""

    def cycles_of(blocks: list[bytes], setting: Setting) -> list[float]:
        return [
            found.cycles or np.nan
            for found in meter.measure(blocks, setting, "instructions", until)
        ]

    alone = cycles_of([probe.alone for probe in probes], _UNROLLED)
    probes = [
        probe._replace(copies=probe.copies[:_COPIES_IF_SLOW]) if cycles > _SLOW_CYCLES else probe
        for probe, cycles in zip(probes, alone, strict=True)
    ]
    pairs = list(zip(probes, alone, strict=True))
    chain = cycles_of(
        [p.chain if p.chain and cycles > 0 else b"" for p, cycles in pairs], _UNROLLED
    )
    burst = cycles_of(
        [p.burst if cycles < _SERIAL_CYCLES else b"" for p, cycles in pairs], _AS_A_LOOP
    )
    return zip(probes, alone, chain, burst, strict=True)


def fit_tables(model: Model, timed: TimedProbes) -> Model:
    """Give each form the latencies and the throughput that explain its probes."""
    if not timed.probes:
        return model
    model = replace(model, schedule=model.schedule.copy())
    forms = np.array([probe.form for probe in timed.probes], np.int64)
    copies = np.array([len(probe.copies) for probe in timed.probes])
    throughput = np.fmin(timed.burst / copies, np.fmin(timed.alone, timed.chain))
    _replace_placeholders(model.schedule, forms, throughput)
    # A non-temporal store or a flush is only slow in a burst, where it meets new addresses.
    streams = (timed.burst / copies > _MUCH_SLOWER * throughput) & (forms % 2 == 1)
    model.schedule.moving_cycles[forms] = np.where(streams, np.round(timed.burst / copies), 0)
    has_no_chain = _chain_growth(model, [probe.alone for probe in timed.probes], forms, 0)[1] == 0
    model.schedule.waits_for_target[forms] |= has_no_chain & (
        timed.alone > _MUCH_SLOWER * np.fmax(throughput, 1)
    )
    # The copies of a form with fixed registers wait for each other, and so show no throughput.
    is_serial = (
        _chain_growth(model, [probe.burst for probe in timed.probes], forms, 0)[1] > copies / 2
    )
    _fit_latencies(model, timed, forms, np.where(is_serial, 0, throughput))
    _limit_latencies(model, timed, forms, throughput * copies)
    for _ in range(2):  # A burst may hold helpers, whose own costs change in the first pass.
        _fit_throughputs(model, timed, copies, throughput)
    model.schedule.source[forms] = Source.MEASURED
    return model


def _replace_placeholders(schedule: Schedule, forms: Array, throughput: Array) -> None:
    """Start each form of which nothing is known as one that does not overlap with itself."""
    is_blank = (schedule.source[forms] == Source.PLACEHOLDER) | (schedule.latency[forms] <= UNKNOWN)
    for form, cycles in zip(forms[is_blank], throughput[is_blank], strict=True):
        latency = min(np.ceil(cycles), np.iinfo(schedule.latency.dtype).max / 2)
        set_cost(schedule, form, Cost(latency, cycles, latency), Source.MEASURED)


def _fit_latencies(model: Model, timed: TimedProbes, forms: Array, throughput: Array) -> None:
    """Set, in place, the latency from each form's sources, and that from its destination."""
    schedule = model.schedule
    schedule.target_slack[forms] = 0
    alone = [probe.alone for probe in timed.probes]
    chains = [probe.chain or b"" for probe in timed.probes]
    by_itself = _implied_latency(model, alone, forms, timed.alone, throughput)
    by_source = _implied_latency(model, chains, forms, timed.chain, throughput)
    # Where only the chain through the destination was timed, that from the sources may be longer.
    is_through_target = _chain_growth(model, alone, forms, slack=1)[1] == 0
    has_other_source = np.array([probe.has_other_source for probe in timed.probes], np.bool_)
    untimed = is_through_target & has_other_source & np.isnan(by_source)
    latency = np.fmax(by_itself, by_source)
    # The time of a chain through memory varies by a cycle, which is not the operation's doing.
    updates_memory = (forms % 2 == 1) & ~is_through_target
    latency[updates_memory & (abs(latency - schedule.latency[forms]) <= 1)] = np.nan
    known = ~np.isnan(latency)
    schedule.latency[forms[known & ~untimed]] = latency[known & ~untimed]
    # A load and its operation have the latency of the same operation on a register.
    twins = forms & ~1
    is_twinned = np.isin(twins, forms[~np.isnan(by_source)]) & np.isnan(by_source)
    is_twinned &= (schedule.latency[forms] > 0) & (untimed | ~known)
    schedule.latency[forms[is_twinned]] = schedule.latency[twins[is_twinned]]
    schedule.latency[forms[untimed]] = np.fmax(schedule.latency[forms], latency)[untimed]
    has_slack = is_through_target & ~np.isnan(by_itself)
    schedule.target_slack[forms[has_slack]] = (schedule.latency[forms] - by_itself)[has_slack]


def _limit_latencies(model: Model, timed: TimedProbes, forms: Array, burst_cycles: Array) -> None:
    """Shorten, in place, a latency by which a burst would be slower than it is.

    A form has one latency, but the carry of an `adc` to memory is quicker than its sum.
    """
    bound, growth = _chain_growth(model, [probe.burst for probe in timed.probes], forms, slack=0)
    is_too_long = (growth > 0) & (bound > burst_cycles * TOLERANCE**2)
    excess = np.round((bound - burst_cycles)[is_too_long] / growth[is_too_long]).astype(np.int16)
    latency, changed = model.schedule.latency, forms[is_too_long]
    latency[changed] = np.maximum(latency[changed] - excess, 0)


def _implied_latency(
    model: Model, blocks: list[bytes], forms: Array, measured: Array, throughput: Array
) -> Array:
    """The latency with which each block's chain would take its measured time. NaN if it has none.

    If the form's throughput explains the time as well, then that only puts a limit on its latency.
    """
    bound, growth = _chain_growth(model, blocks, forms, slack=0)
    is_chain = (growth > 0) & (measured > _LEAST_CHAIN_CYCLES)
    current = model.schedule.latency[forms]
    implied = np.round(current + (measured - bound) / np.where(is_chain, growth, np.nan))
    is_limit = measured < throughput * TOLERANCE
    return np.asarray(np.maximum(np.where(is_limit, np.minimum(implied, current), implied), 0))


def _chain_growth(
    model: Model, blocks: list[bytes], forms: Array, slack: int
) -> tuple[Array, Array]:
    """Each block's dependency bound, and how it grows with a cycle more of its form's latency."""
    slower = model.schedule.copy()
    changed = np.setdiff1d(forms, HELPER_FORMS)
    slower.latency[changed] += 1
    slower.target_slack[changed] += slack
    analyses = (
        predict_blocks(blocks, m).analysis for m in (model, replace(model, schedule=slower))
    )
    before, after = (analysis.bounds[:, Bound.DEPENDENCIES] for analysis in analyses)
    return before, after - before


def _fit_throughputs(model: Model, timed: TimedProbes, copies: Array, throughput: Array) -> None:
    """Set, in place, each form's use of units, where the bounds of its burst are off."""
    schedule = model.schedule
    analysis = predict_blocks([probe.burst for probe in timed.probes], model, loop=True).analysis
    rows = zip(timed.probes, analysis.bounds / copies[:, None], throughput, strict=True)
    own_cycles = schedule.cycles()
    for probe, bounds, cycles in rows:
        cost = Cost()
        if schedule.moving_cycles[probe.form]:
            cost = Cost(cycles=cycles)
        elif bounds[Bound.PORTS] > cycles * TOLERANCE:
            cost = Cost(cycles=own_cycles[probe.form] * cycles / bounds[Bound.PORTS])
        elif bounds.max() < cycles / TOLERANCE:
            cost = Cost(cycles=cycles)
        if bounds[Bound.ISSUE] > cycles * TOLERANCE:
            most = max(1, round(cycles * model.pipeline.decoders))
            cost = cost._replace(micro_ops=min(schedule.micro_ops[probe.form], most))
        set_cost(schedule, probe.form, cost, Source.MEASURED)
