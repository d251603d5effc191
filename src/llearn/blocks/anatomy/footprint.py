"""Estimate how much memory a load ranges over, from the registers in a profile's samples.

Each sample gives one address. If they are drawn from N pages, one pair of samples in N shares a
page, and so the pairs that do give N.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from iced_x86 import Register

from llearn.blocks.anatomy.steps import Step
from llearn.core.kernel import Array

type RegisterSamples = Mapping[int, Array]
"""By an instruction's address, a row for each sample: its thread, then %rax to %r15 as encoded."""
_PAGE_BYTES = 4096
_FEWEST_PAIRS = 1000


def column_of(register: int) -> int:
    """Where a row of `RegisterSamples` has a general register."""
    return int(1 + register - Register.RAX)


def footprint(load: Step, path: Sequence[Step], samples: RegisterSamples) -> int | None:
    """The bytes in the pages that one thread's load touches, if enough samples show that.

    If no two samples share a page, the true figure may be much larger.
    """
    instruction = load.instruction
    scales = [
        (instruction.memory_base, 1),
        (instruction.memory_index, instruction.memory_index_scale),
    ]
    scales = [(register, scale) for register, scale in scales if register != Register.NONE]
    if not scales or not all(Register.RAX <= register <= Register.R15 for register, _ in scales):
        return None
    valid = _steps_that_show(load, path, {register for register, _ in scales})
    rows = [samples[step.address] for step in valid if step.address in samples]
    if not rows:
        return None
    table = np.concatenate(rows)
    addresses = sum(table[:, column_of(register)] * scale for register, scale in scales)
    threads = table[:, 0]
    pairs = _equal_pairs(threads[:, None])
    in_one_page = _equal_pairs(np.column_stack([threads, addresses // _PAGE_BYTES]))
    return _PAGE_BYTES * pairs // max(in_one_page, 1) if pairs >= _FEWEST_PAIRS else None


def _steps_that_show(load: Step, path: Sequence[Step], registers: set[int]) -> Iterator[Step]:
    """The steps before which some registers hold the last or the next address of a load."""
    start = path.index(load)
    round_from_load = [*path[start:], *path[:start]]
    writers = [
        number
        for number, step in enumerate(round_from_load)
        if step.is_call or (step.writes & registers and not _only_advances(step))
    ]
    for number, step in enumerate(round_from_load):
        if not writers or not writers[0] < number <= writers[-1]:
            yield step


def _only_advances(step: Step) -> bool:
    """Whether a step moves a pointer or an index on, so that it stays within its array."""
    is_constant = step.instruction.op_count == 1 or step.register(1) is None
    return step.mnemonic in ("add", "sub", "inc", "dec") and is_constant and not step.loads


def _equal_pairs(rows: Array) -> int:
    counts = np.unique(rows, axis=0, return_counts=True)[1]
    return int((counts * (counts - 1) // 2).sum())
