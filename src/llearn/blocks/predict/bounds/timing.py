"""What each template costs on one CPU: its form's row, and the rules that depend on its operands.

Everything here works on arrays with one row for each template.
"""

from dataclasses import dataclass

import iced_x86 as iced
import numpy as np
from iced_x86 import Code

from llearn.blocks.model.cpus import Pipeline
from llearn.blocks.model.schedule import LOAD_FORM, STORE_FORM, Schedule, Source
from llearn.blocks.x86 import template as t
from llearn.blocks.x86.forms import form_of
from llearn.blocks.x86.template import Family, Op
from llearn.core.kernel import Array

TIMING = np.dtype(
    [
        ("decoded", "i2"),  # Fused micro-ops out of the decoders.
        ("issued", "i2"),  # Fused micro-ops at renaming, where some pairs are unlaminated.
        ("latency", "i2"),  # From register operands, or from loaded data, to the result.
        ("target_slack", "i2"),
        ("load_latency", "i2"),
        ("moving_cycles", "i2"),
        ("waits_for_target", "?"),
        ("varies", "?"),  # Its cost depends on its operands' values.
        ("is_unsure", "?"),  # Labelled blocks say too little of it for an interval.
        ("fuses_with", "i4"),  # The conditions of the branches that macro-fuse with it, as a mask.
    ],
    align=True,
)
_CC = iced.ConditionCode
_SIGNED = sum(1 << c for c in (_CC.E, _CC.NE, _CC.L, _CC.GE, _CC.LE, _CC.G))
_ORDERED = _SIGNED + sum(1 << c for c in (_CC.B, _CC.AE, _CC.BE, _CC.A))
_ANY = (1 << 17) - 2
# For each operation, the branch conditions with which Intel's cores macro-fuse it.
_FUSION = np.zeros(len(Op), np.int32)
_FUSION[[Op.TEST, Op.AND]] = _ANY
_FUSION[[Op.COMPARE, Op.ADD, Op.SUBTRACT]] = _ORDERED
_FUSION[[Op.INCREMENT, Op.DECREMENT]] = _SIGNED
_POPCNT = (Code.POPCNT_R32_RM32, Code.POPCNT_R64_RM64)
_COUNTS = (Code.LZCNT_R32_RM32, Code.LZCNT_R64_RM64, Code.TZCNT_R32_RM32, Code.TZCNT_R64_RM64)
_SLOW_LEA_LATENCY = 3
_SLOW_CYCLES = 3


@dataclass(frozen=True)
class Timings:
    """The costs of many templates. Adding two joins their rows."""

    records: Array
    usage: Array
    """For each template, the cycles for which it holds each of the schedule's groups."""
    status: Array
    """0, or the schedule's UNKNOWN or LACKED."""

    def __add__(self, more: Timings) -> Timings:
        return Timings(
            np.concatenate([self.records, more.records], dtype=TIMING),
            np.concatenate([self.usage, more.usage], dtype=self.usage.dtype),
            np.concatenate([self.status, more.status], dtype=self.status.dtype),
        )


def forms_of(templates: Array) -> Array:
    """Each template's form. Every kind of `nop` counts as the plain one."""
    own = form_of(templates["code"].astype(np.int32)) + templates["has_address"]
    return np.asarray(np.where(templates["op"] == Op.NOP, form_of(Code.NOPD), own))


def time_templates(templates: Array, schedule: Schedule, pipeline: Pipeline) -> Timings:
    """Work out the micro-ops, latencies and port usage of every template."""
    form, indexed = forms_of(templates), templates["index"] != t.NONE
    usage, latency, decoded = schedule.usage[form], schedule.latency[form], schedule.micro_ops[form]
    status = np.minimum(latency, 0)
    np.maximum(latency, 0, out=latency)
    _time_idioms(templates, schedule, pipeline, usage, latency, decoded)
    _time_addresses(templates, schedule, pipeline, usage, latency)
    _time_prefixes(templates, schedule, pipeline, usage, latency)

    records = np.zeros(len(templates), TIMING)
    records["decoded"] = records["issued"] = decoded
    if not pipeline.counts_macro_ops:
        # An instruction with both a %rip-relative address and an immediate does not micro-fuse.
        both_constants = (templates["base"] == t.RIP) & (templates["immediate_size"] > 0)
        records["decoded"] += both_constants & (templates["loads"] | templates["stores"])
        computes = usage[:, ~schedule.memory_groups()].any(axis=1)
        records["issued"] = (
            records["decoded"] + _unlaminated(templates, computes, pipeline) * indexed
        )
    records["latency"] = latency
    records["target_slack"] = np.minimum(schedule.target_slack[form], latency)
    # A load takes a cycle more for 16 bytes, and two more from 32.
    size = templates["access_size"]
    records["load_latency"] = pipeline.load_latency + pipeline.index_latency * indexed
    records["load_latency"] += (size >= 16).astype(np.int16) + (size >= 32)
    records["waits_for_target"] = _has_false_dependency(templates, pipeline)
    records["waits_for_target"] |= schedule.waits_for_target[form] & (templates["target"] >= 0)
    records["moving_cycles"] = schedule.moving_cycles[form]
    records["fuses_with"] = _fusible_conditions(templates, pipeline)
    records["varies"] = schedule.varies[form]
    source, is_slow = schedule.source[form], usage.max(axis=1, initial=0) >= _SLOW_CYCLES
    is_unmeasured = (source >= Source.BORROWED) | ((source == Source.PUBLISHED) & is_slow)
    records["is_unsure"] = is_unmeasured | templates["is_repeated"]
    return Timings(records, usage, status)


def _time_idioms(
    templates: Array,
    schedule: Schedule,
    pipeline: Pipeline,
    usage: Array,
    latency: Array,
    decoded: Array,
) -> None:
    """Correct, in place, the moves and idioms whose work renaming does or does not do."""
    is_vector = templates["target"] >= t.FIRST_VECTOR
    can_eliminate = np.where(is_vector, pipeline.eliminates_vector_moves, pipeline.eliminates_moves)
    if pipeline.counts_macro_ops:
        can_eliminate &= templates["source_size"] >= 4
    is_eliminated = (templates["is_copy"] & can_eliminate) | templates["is_zeroing"]
    usage[is_eliminated], latency[is_eliminated] = 0, 0
    decoded[templates["is_zeroing"]] = 1
    # Some tables say of every move that it needs no unit.
    is_move = np.isin(templates["family"], (Family.MOVE, Family.VECTOR_MOVE, Family.EXTEND))
    between_registers = (templates["target"] >= 0) & (templates["source"] >= 0)
    executed = (
        is_move & between_registers & ~(is_eliminated | templates["is_swap"]) & (latency == 0)
    )
    if pipeline.counts_macro_ops:  # These cores also eliminate a move to the same register.
        executed &= templates["is_copy"]
    like = np.where(is_vector, form_of(Code.POR_XMM_XMMM128), form_of(Code.OR_RM32_R32))
    usage[executed], latency[executed] = schedule.usage[like[executed]], 1


def _time_addresses(
    templates: Array, schedule: Schedule, pipeline: Pipeline, usage: Array, latency: Array
) -> None:
    """Correct, in place, the instructions that an address with an index makes slower."""
    base, indexed = templates["base"], templates["index"] != t.NONE
    is_lea = templates["op"] == Op.LEA
    three_parts = is_lea & (base >= 0) & indexed & (templates["displacement_size"] > 0)
    if pipeline.has_slow_lea:
        on_one_port = three_parts | (is_lea & (base == t.RIP))
        usage[on_one_port] = schedule.usage[form_of(Code.IMUL_R64_RM64)]
        latency[three_parts] = _SLOW_LEA_LATENCY
    is_scaled = is_lea & indexed & (templates["scale"] > 1)
    if pipeline.scaling_latency:
        is_slower = is_scaled | (three_parts & pipeline.counts_macro_ops)
        latency[is_slower] += pipeline.scaling_latency
        usage[is_slower] *= 2
    # If a store's address can be computed on a load port, then only those take an index.
    groups, load = schedule.groups, schedule.usage[LOAD_FORM]
    load_units = np.bitwise_or.reduce(groups[load > 0])
    wider = (schedule.usage[STORE_FORM] > 0) & (groups & load_units == load_units) & (load == 0)
    if wider.any():
        stores = templates["stores"] & indexed
        usage[stores] += load - schedule.usage[STORE_FORM] * wider
        np.maximum(usage, 0, out=usage)


def _time_prefixes(
    templates: Array, schedule: Schedule, pipeline: Pipeline, usage: Array, latency: Array
) -> None:
    """Correct, in place, locked and repeated instructions. The latter only start here."""
    held = usage[:, schedule.microcode_group]
    is_atomic = templates["family"] == Family.ATOMIC
    held[is_atomic] = np.maximum(held[is_atomic], pipeline.atomic_cycles)
    latency[is_atomic] = np.maximum(held[is_atomic] - pipeline.forward_latency, 1)
    held[templates["is_repeated"]] = pipeline.repeat_cycles


def _has_false_dependency(templates: Array, pipeline: Pipeline) -> Array:
    """Whether each template waits for a destination register that it only overwrites."""
    codes: list[int] = []
    if pipeline.popcnt_waits_for_target:
        codes += _POPCNT
    if pipeline.count_waits_for_target:
        codes += _COUNTS
    return np.isin(templates["code"], codes)


def _fusible_conditions(templates: Array, pipeline: Pipeline) -> Array:
    """For each template, the mask of the conditions whose branches macro-fuse with it."""
    constant = templates["has_address"]
    conditions = _FUSION
    if pipeline.counts_macro_ops:
        constant = templates["displacement_size"] > 0
        conditions = np.where(_FUSION > 0, _ANY, 0)
        conditions[[Op.OR, Op.XOR]] = _ANY
    has_both_constants = constant & (templates["immediate_size"] > 0)
    prevented = templates["stores"] | has_both_constants | (templates["base"] == t.RIP)
    if not pipeline.fuses_arithmetic:
        prevented |= ~np.isin(templates["op"], (Op.COMPARE, Op.TEST))
    can_fuse = (templates["family"] == Family.INTEGER) & ~prevented
    return np.where(can_fuse, conditions[templates["op"]], 0)


def _unlaminated(templates: Array, computes: Array, pipeline: Pipeline) -> Array:
    """How many of each template's micro-fused pairs an index would split at renaming."""
    splits: Array = (templates["loads"] & computes).astype(np.int16)
    if pipeline.keeps_indexed_fused:
        splits *= templates["is_vex"] | (templates["operand_count"] != 2) | templates["stores"]
    else:
        splits += templates["stores"]
    return splits
