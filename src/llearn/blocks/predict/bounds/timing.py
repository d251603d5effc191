"""What a template costs on one CPU: LLVM's tables, and the rules that they leave out."""

from dataclasses import dataclass

import iced_x86 as iced
import numpy as np
from iced_x86 import Code

from llearn.blocks.model.cpus import Pipeline
from llearn.blocks.model.schedule import Schedule
from llearn.blocks.x86 import template as t
from llearn.blocks.x86.template import Family, Op
from llearn.core.kernel import Array

TIMING = np.dtype(
    [
        ("decoded", "i2"),  # Fused micro-ops out of the decoders.
        ("issued", "i2"),  # The same at renaming, where some come apart again.
        ("latency", "i2"),  # From register operands, or from loaded data, to the result.
        ("load_latency", "i2"),
        ("is_eliminated", "?"),  # Renaming does its work, so it needs no port.
        ("waits_for_target", "?"),
        ("fuses_with", "i4"),  # The conditions of the branches that join it, as a bit mask.
    ],
    align=True,
)
_CC = iced.ConditionCode
_SIGNED = sum(1 << c for c in (_CC.E, _CC.NE, _CC.L, _CC.GE, _CC.LE, _CC.G))
_ORDERED = _SIGNED + sum(1 << c for c in (_CC.B, _CC.AE, _CC.BE, _CC.A))
_ANY = (1 << 17) - 2
_FUSION = np.zeros(len(Op), np.int32)
_FUSION[[Op.TEST, Op.AND]] = _ANY
_FUSION[[Op.COMPARE, Op.ADD, Op.SUBTRACT]] = _ORDERED
_FUSION[[Op.INCREMENT, Op.DECREMENT]] = _SIGNED
_POPCNT = (Code.POPCNT_R32_RM32, Code.POPCNT_R64_RM64)
_COUNTS = (Code.LZCNT_R32_RM32, Code.LZCNT_R64_RM64, Code.TZCNT_R32_RM32, Code.TZCNT_R64_RM64)
_FENCE_CYCLES = 33
_NARROW_DIVIDE_LATENCY = 26


@dataclass(frozen=True)
class Timings:
    """The costs of many templates."""

    records: Array
    usage: Array
    """For each template, the cycles for which it holds each of the schedule's groups."""
    status: Array
    """0, or the schedule's UNKNOWN or LACKED."""

    def __add__(self, more: Timings) -> Timings:
        return Timings(
            *(
                np.concatenate(pair, dtype=pair[0].dtype)
                for pair in zip(vars(self).values(), vars(more).values(), strict=True)
            )
        )


def time_templates(templates: Array, schedule: Schedule, pipeline: Pipeline) -> Timings:
    """Cost every template."""
    ports = MemoryPorts(schedule)
    op, family = templates["op"], templates["family"]
    loads, stores = templates["loads"], templates["stores"]
    is_nop = op == Op.NOP
    form = np.where(is_nop, 2 * Code.NOPD, 2 * templates["code"] + templates["has_address"])

    work, latency = _computation(templates, form, schedule, ports, pipeline)
    eliminated = is_nop | templates["is_zeroing"] | templates["is_copy"] & pipeline.eliminates_moves
    only_moves_data = np.isin(op, (Op.PUSH, Op.POP))
    work[eliminated | only_moves_data] = 0
    latency[eliminated | only_moves_data] = 0
    # A call or return is a jump, and the stack engine does its arithmetic.
    work[np.isin(op, (Op.CALL, Op.RETURN))] = schedule.usage[2 * Code.JMP_REL8_64]
    # LLVM has only placeholders for string instructions. A repeated one is costed at a count of 0.
    strings = family == Family.STRING
    work[strings] = 3 * schedule.usage[2 * Code.ADD_RM64_R64]
    latency[strings] = np.where(templates["is_repeated"][strings], pipeline.repeat_cycles, 1)
    if pipeline.is_intel_core:
        _correct_for_intel(templates, schedule, work, latency)

    computing = work @ ports.takes_a_micro_op
    # Some forms, such as vzeroupper, are micro-ops that go to no port.
    portless = ~(work.any(axis=1) | loads | stores | eliminated)
    decoded = np.where(portless, schedule.micro_ops[form], np.maximum(computing, loads) + stores)
    both_constants = (templates["base"] == t.RIP) & (templates["immediate_size"] > 0)
    decoded += both_constants & (loads | stores)
    if pipeline.counts_macro_ops:
        decoded = np.where(eliminated | only_moves_data | strings, 1, schedule.micro_ops[form])
    decoded = np.maximum(decoded, 1)

    records = np.zeros(len(templates), TIMING)
    records["decoded"] = decoded
    records["issued"] = decoded + _unlaminated(templates, computing > 0, pipeline)
    atomic_latency = pipeline.atomic_cycles - pipeline.forward_latency
    records["latency"] = np.where(family == Family.ATOMIC, atomic_latency, latency)
    indexed = templates["index"] != t.NONE
    is_complex = indexed & ((templates["scale"] > 1) | (templates["displacement_size"] > 0))
    records["latency"] += pipeline.scaling_latency * ((op == Op.LEA) & is_complex)
    records["load_latency"] = _load_latency(templates, pipeline) + pipeline.index_latency * indexed
    records["is_eliminated"] = eliminated
    false_readers = _POPCNT * pipeline.popcnt_waits_for_target
    false_readers += _COUNTS * pipeline.count_waits_for_target
    records["waits_for_target"] = np.isin(templates["code"], false_readers)
    both_operands = templates["has_address"] & (templates["immediate_size"] > 0)
    can_fuse = (family == Family.INTEGER) & ~(stores | both_operands | (templates["base"] == t.RIP))
    conditions = (_FUSION > 0) * _ANY if pipeline.counts_macro_ops else _FUSION
    records["fuses_with"] = np.where(can_fuse, conditions[op], 0)

    usage = work + ports.usage_of(templates)
    usage[family == Family.ATOMIC] += pipeline.atomic_cycles * ports.store_data - ports.store_data
    usage[templates["code"] == Code.MFENCE] = _FENCE_CYCLES * ports.store_data
    return Timings(records, usage.astype(np.int16), np.minimum(schedule.latency[form], 0))


def store_units(schedule: Schedule) -> int:
    """The narrowest set of units that every store needs."""
    return int([*schedule.groups[MemoryPorts(schedule).store > 0], 0][0])


class MemoryPorts:
    """Tells a schedule's memory ports from those that compute, by what plain moves use."""

    def __init__(self, schedule: Schedule) -> None:
        groups = schedule.groups
        adds = np.bitwise_or.reduce(groups[schedule.usage[2 * Code.ADD_RM64_R64] > 0])
        apart = groups & adds == 0
        self.load = schedule.usage[2 * Code.MOV_R64_RM64 + 1] * apart
        self.store = schedule.usage[2 * Code.MOV_RM64_R64 + 1] * apart
        load_units = np.bitwise_or.reduce(groups[self.load > 0])
        self.store_data = self.store * (groups & load_units == 0)
        self.computes = groups & np.bitwise_or.reduce(groups[self.load + self.store > 0]) == 0
        dividers = sum(1 << i for i, name in enumerate(schedule.unit_names) if "Div" in name)
        self.takes_a_micro_op = (groups & ~dividers != 0).astype(np.int16)

    def usage_of(self, templates: Array) -> Array:
        # Only the load ports can compute an indexed address for a store.
        indexed = (templates["index"] != t.NONE)[:, None]
        store = np.where(indexed & self.store_data.any(), self.store_data + self.load, self.store)
        usage: Array = (
            templates["loads"][:, None] * self.load + templates["stores"][:, None] * store
        )
        return usage


def _computation(
    templates: Array, form: Array, schedule: Schedule, ports: MemoryPorts, pipeline: Pipeline
) -> tuple[Array, Array]:
    """The ports and latency of each template, without those of its loads and stores."""
    work = schedule.usage[form] * ports.computes
    computes = work.any(axis=1)
    on_registers = form & ~1
    # LLVM's figures for the register form are more often right, where there is one.
    has_twin = computes & (schedule.latency[on_registers] >= 0)
    loaded = templates["loads"] * _load_latency(templates, pipeline)
    latency = np.where(has_twin, schedule.latency[on_registers], schedule.latency[form] - loaded)
    divides = has_twin & np.isin(templates["family"], (Family.DIVIDE, Family.WIDE_DIVIDE))
    work[divides] = schedule.usage[on_registers[divides]] * ports.computes
    return work, np.where(computes, np.maximum(latency, 1), 0)


def _correct_for_intel(templates: Array, schedule: Schedule, work: Array, latency: Array) -> None:
    """Put right where LLVM's models differ from the published measurements."""
    op, family, base = templates["op"], templates["family"], templates["base"]
    add, multiply = schedule.usage[2 * Code.ADD_RM64_R64], schedule.usage[2 * Code.IMUL_R64_RM64]
    three_parts = (base >= 0) & (templates["index"] >= 0) & (templates["displacement_size"] > 0)
    work[(op == Op.LEA) & (three_parts | (base == t.RIP))] = multiply
    latency[(op == Op.LEA) & three_parts] = 3
    # Their other micro-ops only handle flags, and are not on the path through the register.
    latency[(op == Op.SET) | (family == Family.VARIABLE_SHIFT)] = 1
    latency[op == Op.SELECT] = schedule.latency[2 * Code.CMOVE_R64_RM64]
    exchanges = templates["code"] == Code.FXCH_ST0_STI
    work[exchanges], latency[exchanges] = add, 0
    # LLVM gives Skylake's narrow divisions the figures of its 64-bit one.
    narrow = (family == Family.DIVIDE) & (latency > _NARROW_DIVIDE_LATENCY)
    work[narrow], latency[narrow] = 4 * add + 6 * multiply, _NARROW_DIVIDE_LATENCY


def _unlaminated(templates: Array, computes: Array, pipeline: Pipeline) -> Array:
    """How many fused pairs an indexed address splits at renaming."""
    loads, stores = templates["loads"], templates["stores"]
    splits = (loads & computes).astype(np.int16)
    if pipeline.counts_macro_ops:
        splits[:] = 0
    elif pipeline.keeps_indexed_fused:
        splits *= templates["is_vex"] | (templates["operand_count"] != 2) | stores
    else:
        splits += stores
    indexed: Array = splits * (templates["index"] != t.NONE)
    return indexed


def _load_latency(templates: Array, pipeline: Pipeline) -> Array:
    size = templates["access_size"]
    latency: Array = pipeline.load_latency + (size >= 16) + (size >= 32).astype(np.int16)
    return latency
