"""Estimate how many iterations a loop runs at a time, from the registers in a profile's samples.

A loop ends when a counter reaches a limit. A sample falls halfway there on average, so twice the
iterations that are typically left is the length of the runs in which the time is spent.
"""

import numpy as np
from iced_x86 import OpKind, Register, RegisterExt

from llearn.blocks.anatomy.dataflow import Dataflow
from llearn.blocks.anatomy.footprint import RegisterSamples, column_of
from llearn.blocks.anatomy.steps import Step
from llearn.core.kernel import Array

_FEWEST_SAMPLES = 20
_COUNTING = ("add", "sub", "inc", "dec")


def trip_count(dataflow: Dataflow, exits: set[int], samples: RegisterSamples) -> float | None:
    """The usual iterations of one run of a loop that has a counter. `exits` are its ways out.

    It is None for a loop with several ways out, which may end before its count.
    """
    path = dataflow.path
    rows = [samples[step.address] for step in path if step.address in samples]
    branches = [number for number, step in enumerate(path) if step.address in exits]
    if len(exits) != 1 or not branches or sum(map(len, rows)) < _FEWEST_SAMPLES:
        return None
    earlier = [*path[branches[0] :], *path[: branches[0]]]
    test = next((step for step in reversed(earlier) if step.instruction.rflags_modified), None)
    left = _iterations_left(test, dataflow, np.concatenate(rows)) if test else None
    return None if left is None else max(1.0, 2 * float(np.median(left)))


def _iterations_left(test: Step, dataflow: Dataflow, table: Array) -> Array | None:
    """For each sample, how far the counter that a step tests still has to go."""
    if test.mnemonic != "cmp" and test.mnemonic not in _COUNTING:
        return None
    instruction = test.instruction
    distance, stride, bits = np.zeros(len(table), np.int64), 0, 64
    # A counter that is only stepped runs to 0.
    for number, sign in [(0, 1), (1, -1)] if test.mnemonic == "cmp" else [(0, 1)]:
        register = test.register(number)
        if register is None and instruction.op_kind(number) != OpKind.MEMORY:
            distance += sign * np.uint64(instruction.immediate(number)).astype(np.int64)
            continue
        step = dataflow.stride_of_register(register) if register else None
        if not (register and isinstance(step, int) and Register.RAX <= register <= Register.R15):
            return None
        distance += sign * table[:, column_of(register)]
        stride += sign * step
        bits = 8 * RegisterExt.size(instruction.op_register(number))
    return np.abs(distance.astype(f"int{bits}") / stride) if stride else None
