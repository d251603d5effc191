"""The events that are counted while a block is simulated. They are features for the trees."""

from enum import IntEnum


class Event(IntEnum):
    """What can happen in an iteration. Models store these names."""

    FORWARDED = 0
    """A load takes its data from a recent store."""
    FORWARD_FAILED = 1
    """A load overlaps a recent store only in part."""
    FORWARD_DISTANCE = 2
    """The sum, over loads from recent stores, of one over the instructions since the store."""
    ALIASED = 3
    """A load has the same offset in its page as a recent store to another page."""
    SPLIT_LOAD = 4
    """A load crosses a cache line."""
    SPLIT_STORE = 5
    SPLIT_PAGE = 6
    MOVING_LOAD = 7
    """A load's address differs from that in the iteration before."""
    MOVING_STORE = 8
    NEW_PAGE_LOAD = 9
    NEW_PAGE_STORE = 10
    STORE_CHANGES_LINE = 11
    STORE_CHANGES_PAGE = 12
    STORE_ALIASED = 13
    """A store has the same line in its page as a recent store to another page."""
    LINE_ALIASED = 14
    """A load has the same line in its page as a recent store to another page."""
    SAME_BANK = 15
    """Two loads in a row are in different lines, but the same bank of the cache."""
    NEAR_BANK = 16
    """Two loads with one other between them are in different lines, but the same bank."""
    ON_CHAIN = 17
    """An instruction is on the longest chain, or waits for it."""
    ON_ANY_CHAIN = 18
    COPY_ON_CHAIN = 19
    LOAD_ON_CHAIN = 20
    STORE_ON_CHAIN = 21
    DEPTH = 22
    """Not a count, but the latency of one iteration on its own."""
    WAITS = 23
    """An instruction needs a result of its own iteration."""
    COMMITS = 24
    """A write to the cache: of one store, or of two in a row that commit together."""
    NARROW_STORE_LEFT = 25
    """A store of one or two bytes is followed by one to another line."""
    RENAMED = 26
    """A load reads just the 4 or 8 bytes that a store wrote, so memory renaming could apply."""
    FORWARDED_NARROW = 27
    FORWARDED_VECTOR = 28
    SPLIT_HALF_STORE = 29
    """A store crosses the middle of a line."""
    STORE_MOVES_ON = 30
    """A store is too far from the one before to reach the cache with it."""
    MICROCODE = 31
    """Not a count, but the cycles of `rep` with a known %rcx, and of streaming to memory."""


HARNESS_EVENTS = [
    *range(Event.ALIASED, Event.SPLIT_PAGE + 1),
    *(Event.NEW_PAGE_LOAD, Event.NEW_PAGE_STORE),
    *range(Event.STORE_ALIASED, Event.NEAR_BANK + 1),
]
"""The events that come from the memory layout of BHive's harness, and that a program may avoid."""
