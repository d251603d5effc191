"""Many blocks of machine code in one buffer."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from llearn.core.kernel import Array

MAX_BLOCK_BYTES = 1 << 20
_DECORATION = re.compile(r"0x|\\x|[,\s]", re.I)


@dataclass(frozen=True)
class MachineCode:
    """The bytes of many blocks, one after another, as the kernels read them."""

    data: Array
    starts: Array
    """Block `i` is `data[starts[i] : starts[i + 1]]`."""
    errors: dict[int, str]
    """For each block that could not be read, the reason. Such a block is empty."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[bytes]:
        data = self.data.tobytes()
        return (data[start:end] for start, end in itertools.pairwise(self.starts.tolist()))

    @classmethod
    def from_hex(cls, texts: Sequence[str | None]) -> MachineCode:
        """Read hex such as `4801d8`, `48 01 d8` or `0x48,0x01,0xd8`."""
        if plain := _read_plain(texts):
            return cls(*plain, {})
        blocks: list[bytes] = []
        errors = {}
        for text in texts:
            try:
                block = bytes.fromhex(text or "")
            except ValueError:
                block = _read_decorated(text or "")
                if not block:
                    errors[len(blocks)] = "the hex is not pairs of hex digits"
            if len(block) > MAX_BLOCK_BYTES:
                errors[len(blocks)] = "the block is over 1 MB"
                block = b""
            blocks.append(block)
        starts = np.cumsum([0, *map(len, blocks)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(blocks), np.uint8), starts, errors)


def _read_plain(texts: Sequence[Any]) -> tuple[Array, Array] | None:
    """The bytes and starts of all blocks at once, if every text is just pairs of hex digits."""
    try:
        data = bytes.fromhex("".join(texts))
    except TypeError, ValueError:
        return None
    digits = np.fromiter(map(len, texts), np.int64, len(texts))
    starts = np.concatenate([[0], np.cumsum(digits // 2)])
    if digits.sum() != 2 * len(data) or (digits % 2).any() or (digits > 2 * MAX_BLOCK_BYTES).any():
        return None
    return np.frombuffer(data, np.uint8), starts


def _read_decorated(text: str) -> bytes:
    """Read hex that has prefixes or commas. The result is empty if the text is not hex."""
    try:
        return bytes.fromhex(_DECORATION.sub(" ", text))
    except ValueError:
        return b""
