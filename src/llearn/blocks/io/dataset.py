"""Write blocks as a Hugging Face data set in the layout of Arcticbun/skl_x86.

    README.md                           the card
    data/train-00000-of-00001.parquet   instructions, cycles, hex

As in that data set, a block has no jump, call or return at its end, and occurs once. `cycles` is
for measurements, so it is empty.
"""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import iced_x86 as iced
import pyarrow as pa

from llearn.blocks.io.tables import write_table
from llearn.blocks.x86.text import disassemble
from llearn.core.store.card import config_of, write_card
from llearn.core.store.files import FolderKind
from llearn.core.store.sqlite import scratch_database

BLOCKS_FOLDER = FolderKind("block data set", 1)
_SCHEMA = pa.schema(
    [("instructions", pa.large_string()), ("cycles", pa.float64()), ("hex", pa.string())]
)
_CARD = """\
# x86-64 basic blocks

Distinct basic blocks without their last jump, cut by llearn. `instructions` is AT&T text, one
instruction a line, and `hex` is the bytes. `cycles` is for measured cycles per 100 iterations,
and is empty.
"""


def write_dataset(parts: Iterable[pa.Table], folder: Path) -> int:
    """Write the distinct blocks of some tables, and count them."""
    with BLOCKS_FOLDER.claim(folder):
        count = write_table(_distinct(parts), folder / "data/train-00000-of-00001.parquet")
        config = config_of(folder, "default", {"train": "data/train-*"})
        write_card(folder, {"configs": [config]}, _CARD)
    return count


def without_jump(code: bytes) -> bytes:
    """A block's bytes up to its first jump, call or return."""
    jumps = (i.ip for i in iced.Decoder(64, code) if i.flow_control != iced.FlowControl.NEXT)
    return code[: next(jumps, len(code))]


def _distinct(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Drop the blocks seen before. Their digests are kept on disk, so any number fits."""
    with scratch_database() as database:
        database.execute("CREATE TABLE seen (digest PRIMARY KEY) WITHOUT ROWID")

        def is_new(code: bytes) -> bool:
            digest = hashlib.sha256(code).digest()[:16]
            return database.execute("INSERT OR IGNORE INTO seen VALUES (?)", [digest]).rowcount == 1

        for part in parts:
            blocks = (without_jump(bytes.fromhex(text)) for text in part["hex"].to_pylist())
            rows = [
                {"instructions": "\n".join(disassemble(code)), "hex": code.hex()}
                for code in blocks
                if code and is_new(code)
            ]
            yield pa.Table.from_pylist(rows, _SCHEMA)
