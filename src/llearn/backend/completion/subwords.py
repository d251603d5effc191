"""Split identifiers into subwords, and derive features from them."""

import functools
import re
import zlib

SUBWORD_BUCKETS = 4096
VERBS = ("get", "set", "is", "has", "create", "use", "lower", "Lower")
_MOST_SUBWORDS = 4
_SUBWORD = re.compile(r"<\w+_LIT>|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_VERB_AND_NOUN = re.compile(r"([a-z]*)(<ISA_LIT>)?(.*)", re.S)


def subwords_of(word: str) -> list[str]:
    """Split an identifier such as `getFrameReg` or `frame_reg` into lower-case words."""
    return [subword.lower() for subword in _SUBWORD.findall(word)]


@functools.lru_cache(maxsize=1 << 16)
def subword_ids(word: str) -> tuple[int, ...]:
    """Hash a word's first two and last two subwords to rows of an embedding. Row 0 is padding."""
    ids = [1 + zlib.crc32(part.encode()) % (SUBWORD_BUCKETS - 1) for part in subwords_of(word)]
    del ids[_MOST_SUBWORDS // 2 : -_MOST_SUBWORDS // 2]
    padding = [0] * (_MOST_SUBWORDS - len(ids))
    return (*ids, *padding)


def subword_bits(word: str) -> int:
    """Hash each subword to a bit, so that words with a subword in common share a bit."""
    return sum({1 << zlib.crc32(subword.encode()) % 63 for subword in subwords_of(word)})


def suggested_names(function_name: str) -> list[str]:
    """Four identifiers that a function is likely to use, judging by its name.

    For example, `getTM` returns `TM`, `hasFP` returns `HasFP`, and `createX` makes an `XLegacy`.
    """
    _, target, noun = _VERB_AND_NOUN.findall(function_name)[0]
    without_verb = (target + noun) or function_name
    capitalised = function_name[:1].upper() + function_name[1:]
    return [without_verb, noun or function_name, capitalised, without_verb + "Legacy"]


def verb_of(function_name: str) -> int:
    """Which of VERBS a name starts with, counted from 1, or 0 for none."""
    numbers = (number for number, verb in enumerate(VERBS, 1) if function_name.startswith(verb))
    return next(numbers, 0)
