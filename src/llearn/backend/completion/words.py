"""What the spelling of a token says about it."""

import functools
import re
import zlib

PIECE_BUCKETS, MOST_PIECES = 4096, 4
_PIECE = re.compile(r"<\w+_LIT>|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_VERB_AND_NOUN = re.compile(r"([a-z]*)(<ISA_LIT>)?(.*)", re.S)
VERBS = ("get", "set", "is", "has", "create", "use", "lower", "Lower")


def pieces_of(word: str) -> list[str]:
    """Split `getFrameReg` or `frame_reg` into words."""
    return [piece.lower() for piece in _PIECE.findall(word)]


@functools.lru_cache(maxsize=1 << 16)
def piece_numbers(word: str) -> tuple[int, ...]:
    """A word's first and last pieces, as rows of an embedding. Row 0 pads."""
    numbers = [1 + zlib.crc32(piece.encode()) % (PIECE_BUCKETS - 1) for piece in pieces_of(word)]
    del numbers[MOST_PIECES // 2 : -MOST_PIECES // 2]
    return (*numbers, *[0] * (MOST_PIECES - len(numbers)))


def signature(word: str) -> int:
    """One bit for each of a word's pieces, so that words with a piece in common share one."""
    return sum({1 << zlib.crc32(piece.encode()) % 63 for piece in pieces_of(word)})


def members_for(name: str) -> list[str]:
    """What a function's name suggests: `getTM` returns `TM`, `hasFP` `HasFP`, `createX` an `X`."""
    _, target, noun = _VERB_AND_NOUN.findall(name)[0]
    whole = (target + noun) or name
    return [whole, noun or name, name[:1].upper() + name[1:], whole + "Legacy"]


def verb_of(name: str) -> int:
    """The place in VERBS of a name's first word, from 1, or 0."""
    return next((number for number, verb in enumerate(VERBS, 1) if name.startswith(verb)), 0)
