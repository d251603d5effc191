"""Read a CPU's micro-ops, latencies and ports out of LLVM's scheduling model."""

import functools
import operator
import re
from typing import NamedTuple

import numpy as np

from llearn.blocks.model.schedule import LACKED, UNKNOWN
from llearn.blocks.x86 import forms
from llearn.blocks.x86.forms import FEATURE_NAMES, features_of_code
from llearn.core import Toolchain, UserError
from llearn.core.kernel import Array
from llearn.core.process.run import run

_TRIPLE = "x86_64-unknown-linux-gnu"
# An instruction that holds the form's number goes before each example, so that the answers can
# still be matched to forms when LLVM skips one.
_LABEL = bytes.fromhex("49bf")  # movabsq $FORM, %r15
_LABEL_BASE = 1 << 40
_RESOURCE = re.compile(r"^\[\d+\]\s+- (\w+):(\d+)(.*)$", re.M)
_ROW = re.compile(r"^ (\d+) +(\d+) +[\d.]+ +[*U ]*\d+ +(.*)$", re.M)
_USE = re.compile(r"(\w+)(?:\[(?:(\d+),)?(\d+)\])?")

# Every x86-64 CPU has these, or runs their instructions as no-ops.
_BASELINE = re.compile(
    r"INTEL\d+|X64|FPU\d*|CMOV|CX8|CPUID|CLFSH|MULTIBYTENOP|PAUSE|TSC|RDTSCP|SYSCALL|CET_IBT"
    r"|PREFETCH(W|WT1|ITI)|CLDEMOTE|MONITOR|MSR|SEP|RDPMC|SMM"
)
# For a feature that iced-x86 calls NAME, clang defines __NAME__. These are the exceptions.
_MACROS = {
    "AES": "PCLMUL",  # clang leaves AES out where a few export models lacked it.
    "BMI1": "BMI",
    "PCLMULQDQ": "PCLMUL",
    "RDRAND": "RDRND",
    "CMPXCHG16B": "GCC_HAVE_SYNC_COMPARE_AND_SWAP_16",
    "MONITORX": "MWAITX",
    "CET_SS": "SHSTK",
}


class LlvmTables(NamedTuple):
    """One CPU's tables as LLVM has them. `latency`, `micro_ops` and `usage` are indexed by form."""

    unit_names: list[str]
    groups: Array
    """Sets of execution units, as bit masks."""
    latency: Array
    """Each form's latency in cycles, with that of its load, or UNKNOWN or LACKED."""
    micro_ops: Array
    usage: Array
    """The cycles for which a form holds each group."""


def read_tables(cpu: str, toolchain: Toolchain) -> LlvmTables:
    """Build a CPU's tables by asking llvm-mca about one example of every form."""
    options = [f"-mtriple={_TRIPLE}", f"-mcpu={cpu}", "-skip-unsupported-instructions=any"]
    # The target's own adjustments change no table, and crash on a skipped instruction.
    options.append("-disable-cb")
    lacked = _lacked_forms(cpu, toolchain)
    assembly = _examples_as_text(toolchain, set(lacked))
    report = toolchain.ask("llvm-mca", *options, "-instruction-tables=full", stdin=assembly)
    unit_names, masks = _read_resources(report.partition("Instruction Info")[0])
    groups = sorted(set(masks.values()), key=lambda mask: (mask.bit_count(), mask))
    latency = np.full(forms.FORM_COUNT, UNKNOWN, np.int16)
    micro_ops = np.zeros(forms.FORM_COUNT, np.int16)
    usage = np.zeros((forms.FORM_COUNT, len(groups)), np.int16)
    form = None
    for count, cycles, rest in _ROW.findall(report):
        label = re.search(r"movabsq\s+\$(\d+), %r15", rest)
        if label and int(label[1]) >= _LABEL_BASE:
            form = int(label[1]) - _LABEL_BASE
        elif form is not None:
            latency[form], micro_ops[form] = int(cycles), int(count)
            usage[form] = _exclusive_usage(rest.split()[0], masks, groups)
    latency[lacked] = LACKED
    used = usage.any(axis=0)
    return LlvmTables(
        unit_names, np.array(groups, np.int64)[used], latency, micro_ops, usage[:, used]
    )


def read_dispatch_width(cpu: str, toolchain: Toolchain) -> int:
    """Ask llvm-mca how many micro-ops a CPU dispatches in a cycle. An unknown CPU is an error."""
    answer = run([toolchain.tool("llvm-mca"), f"-mtriple={_TRIPLE}", f"-mcpu={cpu}"], stdin=b"nop")
    width = re.search(rb"Dispatch Width: +(\d+)", answer.stdout)
    if not width or "not a recognized processor" in answer.stderr:
        raise UserError(
            f"There is no model called {cpu}, and LLVM schedules no such x86-64 CPU.",
            "`llearn doctor` lists the models, and `llvm-mca -mcpu=help` the other CPUs.",
        )
    return int(width[1])


def _examples_as_text(toolchain: Toolchain, lacked: set[int]) -> str:
    """Assembly with a label and an example for each form that the CPU has."""
    lines = [
        "[" + " ".join(f"{byte:#x}" for byte in code) + "]"
        for form, example in forms.examples()
        if form not in lacked
        for code in (_LABEL + (_LABEL_BASE + form).to_bytes(8, "little"), example)
    ]
    # llvm-mc reports a failure for the examples that it does not know, and prints the others.
    options = ("--disassemble", f"-triple={_TRIPLE}")
    return run(
        [toolchain.tool("llvm-mc"), *options], stdin="\n".join(lines).encode()
    ).stdout.decode()


def _read_resources(text: str) -> tuple[list[str], dict[str, int]]:
    """The names of the execution units, and each of LLVM's resources as a mask of them."""
    resources = _RESOURCE.findall(text)
    unit_names: list[str] = []
    masks = {}
    for name, count, members in resources:
        if not members.strip():
            masks[name] = ((1 << int(count)) - 1) << len(unit_names)
            unit_names += [name] if count == "1" else [f"{name}.{n}" for n in range(int(count))]
    for name, _, members in resources:
        if members.strip():
            parts = (masks[member] for member in re.findall(r"\w+", members))
            masks[name] = functools.reduce(operator.or_, parts)
    return unit_names, masks


def _exclusive_usage(text: str, masks: dict[str, int], groups: list[int]) -> list[int]:
    """The cycles for which a form holds each group, from llvm-mca's list of its resources.

    LLVM also charges a group for the cycles of its subgroups, so those are subtracted.
    """
    listed = dict.fromkeys(groups, 0)
    for name, acquire, release in _USE.findall(text):
        if name in masks:
            listed[masks[name]] = max(listed[masks[name]], int(release or 1) - int(acquire or 0))
    exclusive: dict[int, int] = {}
    for group in groups:
        inside = sum(
            cycles for subgroup, cycles in exclusive.items() if subgroup & group == subgroup
        )
        exclusive[group] = max(0, listed[group] - inside)
    return list(exclusive.values())


def _lacked_forms(cpu: str, toolchain: Toolchain) -> list[int]:
    """The forms that need a feature for which clang defines no macro on this CPU."""
    options = ["--no-default-config", f"--target={_TRIPLE}", f"-march={cpu}"]
    defined = re.findall(r"#define (\w+)", toolchain.ask("clang", *options, "-dM", "-E", "-"))
    macros = {macro.replace("_", "") for macro in defined}
    present = {
        feature
        for feature, name in FEATURE_NAMES.items()
        if _BASELINE.fullmatch(name) or _MACROS.get(name, name).replace("_", "") in macros
    }
    lacked = [code for code in forms.CODE_NAMES if not present.issuperset(features_of_code(code))]
    return [forms.form_of(code, memory=memory) for code in lacked for memory in (False, True)]
