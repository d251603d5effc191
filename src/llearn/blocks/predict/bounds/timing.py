"""What each template costs on one CPU: LLVM's tables, and the rules that they leave out.

Everything here works on arrays with one row for each template.
"""

from dataclasses import dataclass

import iced_x86 as iced
import numpy as np
from iced_x86 import Code

from llearn.blocks.model.cpus import Pipeline
from llearn.blocks.model.schedule import LOAD_FORM, STORE_FORM, Schedule
from llearn.blocks.x86 import template as t
from llearn.blocks.x86.forms import form_of
from llearn.blocks.x86.template import Family, Op
from llearn.core.kernel import Array

TIMING = np.dtype(
    [
        ("decoded", "i2"),  # Fused micro-ops out of the decoders.
        ("issued", "i2"),  # Fused micro-ops at renaming, where some pairs are unlaminated.
        ("latency", "i2"),  # From register operands, or from loaded data, to the result.
        ("load_latency", "i2"),
        ("is_eliminated", "?"),  # Renaming does its work, so it needs no port.
        ("waits_for_target", "?"),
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
_FENCE_CYCLES = 33
_NARROW_DIVIDE_LATENCY = 26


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


def time_templates(templates: Array, schedule: Schedule, pipeline: Pipeline) -> Timings:
    """Work out the micro-ops, latencies and port usage of every template."""
    ports = MemoryPorts(schedule)
    op, family = templates["op"], templates["family"]
    loads, stores = templates["loads"], templates["stores"]
    is_nop = op == Op.NOP
    form = np.where(
        is_nop, form_of(Code.NOPD), form_of(templates["code"]) + templates["has_address"]
    )

    work, latency = _computation(templates, form, schedule, ports, pipeline)
    eliminated = is_nop | templates["is_zeroing"] | templates["is_copy"] & pipeline.eliminates_moves
    only_moves_data = np.isin(op, (Op.PUSH, Op.POP))
    work[eliminated | only_moves_data] = 0
    latency[eliminated | only_moves_data] = 0
    # A call or return is a jump, and the stack engine does its arithmetic.
    work[np.isin(op, (Op.CALL, Op.RETURN))] = schedule.usage[form_of(Code.JMP_REL8_64)]
    # LLVM has only placeholders for string instructions. A repeated one is costed at a count of 0.
    strings = family == Family.STRING
    work[strings] = 3 * schedule.usage[form_of(Code.ADD_RM64_R64)]
    latency[strings] = np.where(templates["is_repeated"][strings], pipeline.repeat_cycles, 1)
    if pipeline.is_intel_core:
        _correct_for_intel(templates, schedule, work, latency)

    computing = work @ ports.takes_a_micro_op
    # Some forms, such as vzeroupper, are micro-ops that go to no port.
    portless = ~(work.any(axis=1) | loads | stores | eliminated)
    decoded = np.where(portless, schedule.micro_ops[form], np.maximum(computing, loads) + stores)
    # An instruction with both a %rip-relative address and an immediate does not micro-fuse.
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
    records["waits_for_target"] = _has_false_dependency(templates, pipeline)
    records["fuses_with"] = _fusible_conditions(templates, pipeline)

    usage = work + ports.usage_of(templates)
    usage[family == Family.ATOMIC] += (pipeline.atomic_cycles - 1) * ports.store_data
    usage[templates["code"] == Code.MFENCE] = _FENCE_CYCLES * ports.store_data
    return Timings(records, usage.astype(np.int16), np.minimum(schedule.latency[form], 0))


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
    has_address_and_immediate = templates["has_address"] & (templates["immediate_size"] > 0)
    prevented = templates["stores"] | has_address_and_immediate | (templates["base"] == t.RIP)
    can_fuse = (templates["family"] == Family.INTEGER) & ~prevented
    conditions = np.where(_FUSION > 0, _ANY, 0) if pipeline.counts_macro_ops else _FUSION
    return np.where(can_fuse, conditions[templates["op"]], 0)


def store_units(schedule: Schedule) -> int:
    """The mask of the smallest group of units that every store needs, or 0 if there is none."""
    groups = schedule.groups[MemoryPorts(schedule).store > 0]
    return int(groups[0]) if len(groups) else 0


class MemoryPorts:
    """Sorts a schedule's groups of units into those for memory and those that compute.

    LLVM does not say which is which, so they are told apart by what a plain load, store and add
    use. Each attribute has one entry for each group.
    """

    def __init__(self, schedule: Schedule) -> None:
        groups = schedule.groups
        add_units = np.bitwise_or.reduce(groups[schedule.usage[form_of(Code.ADD_RM64_R64)] > 0])
        cannot_add = groups & add_units == 0
        self.load = np.where(cannot_add, schedule.usage[LOAD_FORM], 0)
        self.store = np.where(cannot_add, schedule.usage[STORE_FORM], 0)
        load_units = np.bitwise_or.reduce(groups[self.load > 0])
        self.store_data = self.store * (groups & load_units == 0)
        memory_units = np.bitwise_or.reduce(groups[self.load + self.store > 0])
        self.computes = groups & memory_units == 0
        dividers = sum(1 << i for i, name in enumerate(schedule.unit_names) if "Div" in name)
        self.takes_a_micro_op = (groups & ~dividers != 0).astype(np.int16)

    def usage_of(self, templates: Array) -> Array:
        """The cycles for which each template's loads and stores hold each group."""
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
    has_register_form = computes & (schedule.latency[on_registers] >= 0)
    loaded = templates["loads"] * _load_latency(templates, pipeline)
    latency = np.where(
        has_register_form, schedule.latency[on_registers], schedule.latency[form] - loaded
    )
    divides = has_register_form & np.isin(templates["family"], (Family.DIVIDE, Family.WIDE_DIVIDE))
    work[divides] = schedule.usage[on_registers[divides]] * ports.computes
    return work, np.where(computes, np.maximum(latency, 1), 0)


def _correct_for_intel(templates: Array, schedule: Schedule, work: Array, latency: Array) -> None:
    """Correct `work` and `latency` in place, where LLVM differs from published measurements."""
    op, family, base = templates["op"], templates["family"], templates["base"]
    add = schedule.usage[form_of(Code.ADD_RM64_R64)]
    multiply = schedule.usage[form_of(Code.IMUL_R64_RM64)]
    three_parts = (base >= 0) & (templates["index"] >= 0) & (templates["displacement_size"] > 0)
    work[(op == Op.LEA) & (three_parts | (base == t.RIP))] = multiply
    latency[(op == Op.LEA) & three_parts] = 3
    # The other micro-ops of `setcc` and of a shift by %cl only handle flags, off the data's path.
    latency[(op == Op.SET) | (family == Family.VARIABLE_SHIFT)] = 1
    latency[op == Op.SELECT] = schedule.latency[form_of(Code.CMOVE_R64_RM64)]
    exchanges = templates["code"] == Code.FXCH_ST0_STI
    work[exchanges], latency[exchanges] = add, 0
    # LLVM gives Skylake's narrow divisions the figures of its 64-bit one.
    narrow = (family == Family.DIVIDE) & (latency > _NARROW_DIVIDE_LATENCY)
    work[narrow], latency[narrow] = 4 * add + 6 * multiply, _NARROW_DIVIDE_LATENCY


def _unlaminated(templates: Array, computes: Array, pipeline: Pipeline) -> Array:
    """How many of each template's micro-fused pairs an indexed address splits at renaming."""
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
    """Each template's load latency, which is a cycle more for 16 bytes, and two more from 32."""
    size = templates["access_size"]
    latency: Array = pipeline.load_latency + (size >= 16) + (size >= 32).astype(np.int16)
    return latency
