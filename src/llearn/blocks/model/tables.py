"""Turn LLVM's tables into llearn's: correct their rows, and fill in their placeholders."""

import functools

import numpy as np
from iced_x86 import Code

from llearn.blocks.model.costs import TOLERANCE, Cost, set_cost, with_published
from llearn.blocks.model.cpus import Core, Pipeline
from llearn.blocks.model.llvm_tables import LlvmTables
from llearn.blocks.model.schedule import (
    ADD_FORM,
    LOAD_FORM,
    MICROCODE,
    STORE_FORM,
    UNKNOWN,
    Schedule,
    Source,
)
from llearn.blocks.x86 import forms
from llearn.blocks.x86.code import MachineCode
from llearn.blocks.x86.decoder import Decoder
from llearn.blocks.x86.forms import form_of
from llearn.blocks.x86.template import TEMPLATE, Family, Op
from llearn.core.kernel import Array

_PLACEHOLDER_LATENCY = 100
# A core is seldom this many times as quick at a slow instruction as its successors are.
_IMPLAUSIBLE_LEAD, _LEAST_SLOW = 1.9, 2


def corrected(tables: LlvmTables, core: Core) -> Schedule:
    """A core's schedule, from LLVM's tables and the published figures."""
    return with_published(from_llvm(tables, core), core.name)


def from_llvm(tables: LlvmTables, core: Core) -> Schedule:
    """A schedule that says what LLVM's tables mean, with the core's own numbers of units."""
    count = forms.FORM_COUNT
    schedule = Schedule(
        unit_names=tables.unit_names,
        groups=tables.groups,
        latency=tables.latency.copy(),
        target_slack=np.zeros(count, np.int16),
        waits_for_target=np.zeros(count, np.bool_),
        micro_ops=tables.micro_ops.copy(),
        usage=tables.usage.astype(np.float32),
        moving_cycles=np.zeros(count, np.int16),
        source=np.zeros(count, np.uint8),
        varies=np.zeros(count, np.bool_),
    )
    # Intel's later tables charge this where they know no port.
    invalid = sum(1 << n for n, name in enumerate(tables.unit_names) if name.endswith("Invalid"))
    schedule.usage[:, schedule.groups == invalid] = 0
    if not any(name.endswith("Divider") for name in tables.unit_names):
        schedule = schedule.with_units("Divider")
    schedule = schedule.with_units(MICROCODE)
    _separate_computation(schedule, core.pipeline)
    if core.units:
        schedule = _with_unit_counts(schedule, *core.units)
    _split_wide_forms(schedule, core)
    for form in np.flatnonzero(tables.latency == _PLACEHOLDER_LATENCY).tolist():
        set_cost(schedule, form, Cost(cycles=_PLACEHOLDER_LATENCY), Source.PLACEHOLDER)
    _time_synonyms(schedule)
    return schedule


def borrowing(
    schedule: Schedule, measured: Schedule, its_tables: Schedule | None, *, is_older: bool
) -> Schedule:
    """A schedule that takes what was measured on another CPU, where that is the better evidence.

    It always does for placeholders. `its_tables` is given for a core of the same family, and is
    what LLVM says of it. An error there is then taken to be one here too if LLVM has the same
    figure for both, or if this core is older and is said to be much quicker at a slow one.
    """
    changed = schedule.copy()
    ours, theirs = _figures(schedule), _figures(measured)
    is_placeholder = schedule.source == Source.PLACEHOLDER
    takes = np.repeat(is_placeholder[:, None], len(Cost._fields), axis=1)
    if its_tables:
        said = _figures(its_tables)
        is_shared_error = _are_close(ours, said) & ~_are_close(theirs, said)
        if is_older:
            is_shared_error = (theirs > _IMPLAUSIBLE_LEAD * ours) & (theirs > _LEAST_SLOW)
        takes |= is_shared_error & (schedule.source == Source.LLVM)[:, None]
    usable = (measured.source == Source.MEASURED) & (schedule.latency > UNKNOWN)
    for form in np.flatnonzero(usable & takes.any(axis=1)).tolist():
        cost = Cost(
            *(f if take else None for f, take in zip(theirs[form], takes[form], strict=True))
        )
        set_cost(changed, form, cost, Source.BORROWED if is_placeholder[form] else Source.RELATIVE)
    return changed


def _figures(schedule: Schedule) -> Array:
    """A row for each form, in the order of `Cost`."""
    return np.stack([schedule.latency, schedule.cycles(), schedule.micro_ops], axis=1)


def _are_close(first: Array, second: Array) -> Array:
    return np.asarray((first <= second * TOLERANCE) & (second <= first * TOLERANCE))


@functools.cache
def _form_templates() -> Array:
    """The template of each form's example. That of a form without one is all zeros."""
    numbers, examples = zip(*forms.examples(), strict=True)
    decoded = Decoder(use_common=False).decode(MachineCode.from_hex([e.hex() for e in examples]))
    has_code = np.diff(decoded.starts) > 0
    last = decoded.instructions["template"][decoded.starts[1:][has_code] - 1]
    templates = np.zeros(forms.FORM_COUNT, TEMPLATE)
    templates[np.array(numbers)[has_code]] = decoded.templates[last]
    return templates


def _separate_computation(schedule: Schedule, pipeline: Pipeline) -> None:
    """Change LLVM's rows in place, so that each is a computation plus a plain load or store."""
    templates = _form_templates()
    op, family, loads, stores = (templates[name] for name in ("op", "family", "loads", "stores"))
    is_memory = schedule.memory_groups()
    load, store = schedule.usage[LOAD_FORM] * is_memory, schedule.usage[STORE_FORM] * is_memory
    work = schedule.usage * ~is_memory
    is_placeholder = schedule.latency == _PLACEHOLDER_LATENCY
    work[np.isin(op, (Op.PUSH, Op.POP, Op.NOP)) | is_placeholder] = 0
    work[[LOAD_FORM, STORE_FORM]] = 0
    # A call or return is a jump, and the stack engine does its arithmetic.
    work[np.isin(op, (Op.CALL, Op.RETURN))] = work[form_of(Code.JE_REL8_64)]
    computes = work.any(axis=1)

    # LLVM's figures for the register form are more often right, where there is one.
    on_registers = np.arange(forms.FORM_COUNT) & ~1
    has_twin = computes & (schedule.latency[on_registers] >= 0) & ~is_placeholder[on_registers]
    loaded = loads * (pipeline.load_latency + (templates["access_size"] >= 16))
    latency = np.where(has_twin, schedule.latency[on_registers], schedule.latency - loaded)
    latency = np.where(computes, np.maximum(latency, 1), _PLACEHOLDER_LATENCY * is_placeholder)
    divides = has_twin & np.isin(family, (Family.DIVIDE, Family.WIDE_DIVIDE))
    work[divides] = work[on_registers[divides]]

    if pipeline.counts_macro_ops:
        is_load_counted = (
            loads & has_twin & (schedule.micro_ops == schedule.micro_ops[on_registers] + 1)
        )
        micro_ops = np.where((loads | stores) & ~computes, 1, schedule.micro_ops - is_load_counted)
    else:
        # The other micro-ops of `setcc` and of a shift by %cl only handle flags.
        latency[(op == Op.SET) | (family == Family.VARIABLE_SHIFT)] = 1
        latency[op == Op.SELECT] = latency[form_of(Code.CMOVE_R64_RM64)]
        dividers = sum(1 << n for n, name in enumerate(schedule.unit_names) if "Div" in name)
        on_ports = work @ (schedule.groups & ~dividers != 0)
        # Some forms, such as vzeroupper, are micro-ops that go to no port.
        is_portless = ~(computes | loads | stores)
        micro_ops = np.where(is_portless, schedule.micro_ops, np.maximum(on_ports, loads) + stores)
    exchanges = form_of(Code.FXCH_ST0_STI)
    work[exchanges], latency[exchanges], micro_ops[exchanges] = schedule.usage[ADD_FORM], 0, 1

    accesses = np.array([forms.gathered_elements(form) or 1 for form in range(forms.FORM_COUNT)])
    schedule.usage[:] = work + np.outer(loads * accesses, load) + np.outer(stores * accesses, store)
    schedule.latency[:] = np.where(schedule.latency < 0, schedule.latency, latency)
    schedule.micro_ops[:] = np.where(op == Op.NOP, 1, np.maximum(micro_ops, 1))


def _with_unit_counts(schedule: Schedule, adders: int, loads: int, stores: int) -> Schedule:
    """A schedule in which so many additions, loads and stores start in a cycle."""
    templates = _form_templates()
    for name, count, form, users in (
        ("Adder", adders, ADD_FORM, None),
        ("Load", loads, LOAD_FORM, templates["loads"]),
        ("Store", stores, STORE_FORM, templates["stores"]),
    ):
        excess = schedule.pressure(schedule.usage[form]) * (schedule.usage[form] > 0) * count
        if users is not None and excess.max() < 1 / TOLERANCE:
            schedule = schedule.with_units(name, count)
            schedule.usage[users, -1] = 1
            continue
        is_wrong = (excess > TOLERANCE) | (excess == excess.max())
        rows = slice(None) if users is None else users
        schedule.usage[rows] /= np.where(is_wrong, excess, 1)
    return schedule


def _split_wide_forms(schedule: Schedule, core: Core) -> None:
    """Charge a form twice over, in place, if it is twice as wide as the units that it needs."""
    templates, is_memory = _form_templates(), schedule.memory_groups()
    for kind, form, width in zip(
        ("loads", "stores"), (LOAD_FORM, STORE_FORM), core.access_bytes, strict=True
    ):
        is_split = templates[kind] & (templates["access_size"] == 2 * width)
        schedule.usage[is_split] += schedule.usage[form]
        if core.pipeline.counts_macro_ops:
            schedule.micro_ops[is_split] = np.maximum(schedule.micro_ops[is_split], 2)
    is_wide = np.maximum(templates["target_size"], templates["source_size"]) > core.vector_bytes
    schedule.usage[is_wide] *= np.where(is_memory, 1, 2)


def _time_synonyms(schedule: Schedule) -> None:
    """Give each form that LLVM cannot read the row of another encoding of the same instruction."""
    for form, synonym in forms.synonyms():
        if schedule.latency[form] == UNKNOWN:
            for table in (schedule.latency, schedule.micro_ops, schedule.usage, schedule.source):
                table[form] = table[synonym]
