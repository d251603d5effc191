"""What the run of a block on an ideal core tallies for the residual."""

from enum import IntEnum


class Event(IntEnum):
    """What happens in an iteration."""

    FORWARDED = 0
    """A load takes its data from a recent store."""
    FORWARD_FAILED = 1
    FORWARD_DISTANCE = 2
    """Grows the closer such loads follow their stores."""
    ALIASED = 3
    """A load has the same offset in its page as a recent store to another page."""
    SPLIT_LOAD = 4
    SPLIT_STORE = 5
    SPLIT_PAGE = 6
    MOVING_LOAD = 7
    """The address differs from the iteration before."""
    MOVING_STORE = 8
    NEW_PAGE_LOAD = 9
    NEW_PAGE_STORE = 10
    STORE_CHANGES_LINE = 11
    STORE_CHANGES_PAGE = 12
    STORE_ALIASED = 13
    """A store has the same line in its page as a recent store to another page."""
    LINE_ALIASED = 14
    """The same for a load."""
    SAME_BANK = 15
    """Two loads in a row are in different lines, but the same bank of the cache."""
    NEAR_BANK = 16
    """The same for loads with one other between them."""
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
    """A store, or two in a row that reach the cache together."""
    NARROW_STORE_LEFT = 25
    """A store of one or two bytes is followed by one to another line."""
    RENAMED = 26
    """A load takes a whole register from a store of one."""
    FORWARDED_NARROW = 27
    FORWARDED_VECTOR = 28
    SPLIT_HALF_STORE = 29
    """A store crosses the middle of a line."""
    STORE_MOVES_ON = 30
    """A store is too far from the one before to reach the cache with it."""


HARNESS_EVENTS = [
    *range(Event.ALIASED, Event.SPLIT_PAGE + 1),
    *(Event.NEW_PAGE_LOAD, Event.NEW_PAGE_STORE),
    *range(Event.STORE_ALIASED, Event.NEAR_BANK + 1),
]
"""Those that slow a block in BHive's harness, and need not in a program."""
