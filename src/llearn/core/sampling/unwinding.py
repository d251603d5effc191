"""Find the callers of samples, one level of all their stacks at a time."""

import numpy as np

from llearn.core.sampling.eh_frame import NO_REGISTER, RBP, RSP
from llearn.core.sampling.frames import KERNEL_FRAME, NO_FRAME, UNKNOWN_FRAME, FrameTable
from llearn.core.sampling.perf_file import Batch, Integers
from llearn.core.sampling.samples import Samples, Spans, UserStacks

MOST_CALLERS = 16


def unwind(samples: Samples, spaces: Integers, table: FrameTable) -> Integers:
    """Number the frames of samples: a column for each, with its innermost frame first.

    The first row has `KERNEL_FRAME` for samples in the kernel. `NO_FRAME` fills what is unused.
    """
    stacks = np.full((MOST_CALLERS + 2, len(spaces)), NO_FRAME, np.int64)
    stacks[0, samples.in_kernel] = KERNEL_FRAME
    user = stacks[1:]
    user[0] = table.number(spaces, _user_addresses(samples), are_callers=False)
    user[0, samples.in_kernel & (user[0] == UNKNOWN_FRAME)] = NO_FRAME
    if samples.stacks:
        _follow_rules(samples.batch, samples.stacks, spaces, table, user)
    elif samples.chains:
        _follow_chains(samples.batch, samples.chains, spaces, table, user)
    # No call comes from an address that is not code, so the stack was misread there.
    user[1:][user[1:] == UNKNOWN_FRAME] = NO_FRAME
    return stacks


def _user_addresses(samples: Samples) -> Integers:
    """Where each sample was in user code, which for one in the kernel is where it left that."""
    entered_from = np.zeros_like(samples.ip)
    if samples.stacks:
        entered_from = samples.stacks.ip
    elif samples.chains:
        has_chain = samples.chains.sizes > 0
        entered_from[has_chain] = samples.batch.words(samples.chains.starts[has_chain])
    return np.where(samples.in_kernel, entered_from, samples.ip)


def _follow_rules(
    batch: Batch, stacks: UserStacks, spaces: Integers, table: FrameTable, frames: Integers
) -> None:
    """Fill in the callers from copies of the stack, by the rules of `.eh_frame`."""
    live = np.arange(len(spaces))
    # Both registers are held as offsets into the copy.
    sp, bp = np.zeros_like(stacks.sp), stacks.bp - stacks.sp
    # With precise events, the registers are from a little later than the sample's address.
    current = table.number(spaces, stacks.ip, are_callers=False)
    for level in range(1, len(frames)):
        register, cfa_offset, return_offset, rbp_offset = table.rules(current)
        cfa = np.where(register == RBP, bp, sp) + cfa_offset
        return_slot, bp_slot = cfa + return_offset, cfa + rbp_offset
        has_rule = ((register == RSP) | (register == RBP)) & (return_offset != 0)
        is_copied = (sp <= return_slot) & (return_slot <= stacks.copies.sizes[live] - 8)
        kept = np.flatnonzero(has_rule & is_copied)
        # After an epilogue has popped rbp, its rule still names the slot, which is now below sp.
        is_saved = ((sp <= bp_slot) & (bp_slot < return_slot))[kept]
        live, sp, bp, bp_slot = live[kept], cfa[kept], bp[kept], bp_slot[kept]
        starts = stacks.copies.starts[live]
        bp[is_saved] = batch.words((starts + bp_slot)[is_saved]) - stacks.sp[live[is_saved]]
        returns = batch.words(starts + return_slot[kept])
        frames[level, live] = current = table.number(spaces[live], returns, are_callers=True)


def _follow_chains(
    batch: Batch, chains: Spans, spaces: Integers, table: FrameTable, frames: Integers
) -> None:
    """Fill in the callers that the kernel found by frame pointers, as far as they are right."""
    live = np.arange(len(spaces))
    for level in range(1, len(frames)):
        current = frames[level - 1, live]
        # Where a function has no frame pointer, the chain leaves out its caller or goes astray.
        register = table.rules(current)[0]
        is_right = ((register == RBP) | (register == NO_REGISTER)) & (current > UNKNOWN_FRAME)
        live = live[is_right & (chains.sizes[live] > 8 * level)]
        returns = batch.words(chains.starts[live] + 8 * level)
        frames[level, live] = table.number(spaces[live], returns, are_callers=True)
