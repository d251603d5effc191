"""Give forms the costs that were published or measured, in place of LLVM's."""

import functools
import re
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from llearn.blocks.model.schedule import MICROCODE, UNKNOWN, Schedule, Source
from llearn.blocks.x86 import forms
from llearn.core.kernel import Array

type Operands = Literal["fastest", "usual", "slowest"]
PUBLISHED_FILE = Path(__file__).with_name("costs.txt")
TOLERANCE = 1.08
"""Figures that differ by less than this factor count as the same."""
_MOST_FROM_A_DECODER = 4
# A form that is this many times slower than its ports allow is held up by something else.
_MOST_STRETCH = 4


class Cost(NamedTuple):
    """What one form costs. None keeps the figure that a schedule has."""

    latency: float | None = None
    cycles: float | None = None
    """The reciprocal throughput."""
    micro_ops: float | None = None


def set_cost(schedule: Schedule, form: int, cost: Cost, source: Source) -> None:
    """Change a form's row in place. Only a measurement can make its loads and stores quicker."""
    if cost.latency is not None:
        schedule.latency[form] = round(cost.latency)
    if cost.micro_ops is not None:
        schedule.micro_ops[form] = round(cost.micro_ops)
    if cost.cycles is not None:
        usage = schedule.usage[form]
        fixed = schedule.memory_groups() & (source != Source.MEASURED)
        if schedule.pressure(usage).max() > cost.cycles * TOLERANCE:
            _speed_up(schedule, usage, cost.cycles, fixed)
        elif schedule.pressure(usage).max() < cost.cycles / TOLERANCE:
            _slow_down(schedule, form, cost.cycles)
    schedule.source[form] = source


def _speed_up(schedule: Schedule, usage: Array, cycles: float, fixed: Array) -> None:
    """Relieve each group that is too busy: move its work to a wider group, or else shorten it."""
    groups = schedule.groups
    for group in np.argsort(np.bitwise_count(groups), kind="stable"):
        pressure = schedule.pressure(usage)[group]
        if fixed[group] or pressure <= cycles * TOLERANCE:
            continue
        if not _move(schedule, usage, group, groups & groups[group] == groups[group], cycles):
            usage[groups & groups[group] == groups] *= cycles / pressure


def _slow_down(schedule: Schedule, form: int, cycles: float) -> None:
    """Move a form's work to a narrower group, lengthen it, or have a unit of its own hold it up."""
    usage, groups = schedule.usage[form], schedule.groups
    computes = ~schedule.memory_groups()
    pressure = schedule.pressure(usage * computes) * (usage > 0)
    busiest = int(pressure.argmax())
    if re.match(r"v?[fi]{,2}(div|sqrt)", forms.name_of(form)):
        unit = "Divider"
    elif (
        pressure[busiest] * _MOST_STRETCH < cycles
        or schedule.micro_ops[form] > _MOST_FROM_A_DECODER
    ):
        unit = MICROCODE
    else:
        if not _move(schedule, usage, busiest, groups & groups[busiest] == groups, cycles):
            usage[groups & groups[busiest] == groups] *= cycles / pressure[busiest]
        return
    number = max(n for n, name in enumerate(schedule.unit_names) if name.endswith(unit))
    usage[groups == 1 << number] = cycles


def _move(schedule: Schedule, usage: Array, group: int, candidates: Array, cycles: float) -> bool:
    """Move a group's work to a candidate on which it takes `cycles`, if there is one."""
    error = usage[group] / np.bitwise_count(schedule.groups) / cycles
    fits = candidates & (error < TOLERANCE) & (error > 1 / TOLERANCE) & (usage == 0)
    if fits.any():
        usage[fits.argmax()], usage[group] = usage[group], 0
    return bool(fits.any())


def with_published(schedule: Schedule, core: str) -> Schedule:
    """A schedule with the rows of costs.txt for one core."""
    changed = schedule.copy()
    for form in np.flatnonzero(schedule.latency >= UNKNOWN).tolist():
        figures = _published(core, form)
        if all(figures) if schedule.latency[form] == UNKNOWN else any(figures):
            cost = Cost(*(_figure(form, text, "usual") for text in figures))
            set_cost(changed, form, cost, Source.PUBLISHED)
            changed.varies[form] = any(".." in text for text in figures if text)
    return changed


def with_operands(schedule: Schedule, core: str, operands: Operands) -> Schedule:
    """A schedule in which the forms whose cost varies have their fastest or slowest operands."""
    changed = schedule.copy()
    for form in np.flatnonzero(schedule.varies).tolist():
        latency, cycles, _ = (_figure(form, text, operands) for text in _published(core, form))
        set_cost(changed, form, Cost(latency, cycles), Source.PUBLISHED)
    return changed


def _figure(form: int, text: str | None, operands: Operands) -> float | None:
    if text is None:
        return None
    low, _, high = text.partition("..")
    if operands == "usual":
        # Most quotients are short and most masks sparse, but most mantissas are full.
        is_integer = re.match(r"i?div_|pdep|pext", forms.name_of(form))
        operands = "fastest" if is_integer else "slowest"
    return float(high if high and operands == "slowest" else low)


def _published(core: str, form: int) -> list[str | None]:
    """A form's latency, cycles and micro-ops as text, each from the last row that gives it."""
    name = forms.name_of(form)
    found: list[str | None] = [None] * len(Cost._fields)
    for pattern, figures in _rows(core):
        if re.match(pattern, name):
            found = [new or old for new, old in zip(figures, found, strict=True)]
    return found


@functools.cache
def _rows(core: str) -> list[tuple[str, list[str | None]]]:
    rows, applies = [], False
    for line in PUBLISHED_FILE.read_text().splitlines():
        if line.startswith("["):
            applies = bool(re.fullmatch(line[1:-1], core))
        elif applies and line and not line.startswith("#"):
            pattern, *figures = line.split()
            rows.append((f"(?:{pattern})(?=[_/]|$)", [None if f == "-" else f for f in figures]))
    return rows
