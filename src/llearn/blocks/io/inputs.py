"""Read blocks from any supported input, as a stream of tables with a `hex` column."""

import csv
import functools
import io
import itertools
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from llearn.blocks.io import tables
from llearn.blocks.io.json_tables import read_json_lines
from llearn.blocks.io.text_tables import find_layout, read_text_table
from llearn.core import Toolchain, UserError, find_toolchain
from llearn.core.llvm.compiler import ARCHIVE_MAGIC, ELF_MAGIC, THIN_ARCHIVE_MAGIC
from llearn.core.llvm.llc import BITCODE_MAGIC
lazy from llearn.blocks.extract.extraction import binary_blocks
lazy from llearn.blocks.io.assembler import assemble
lazy from llearn.blocks.io.assembly import cell_lines, find_blocks
lazy from llearn.blocks.x86.text import disassemble

INPUT_ERROR = "\0error"
"""The name of an internal column that says why a row has no bytes. It is never written."""
_HEAD_BYTES = 1 << 16
_HEAD_LINES = 30
_LONGEST_FILE_NAME = 255
_MAX_ASSEMBLY_BYTES = 256 << 20
# A table with this metadata was cut from assembly text, and is not one that the user made.
_FROM_ASSEMBLY = {b"llearn": b"cut from assembly"}
# This ends such a table's cells. As a second line, it keeps `cell_lines` from guessing at breaks.
_END_OF_CELL = "\n;"
_WHAT_TO_GIVE = "Give assembly, hex, a table with a hex or instructions column, or an ELF file."


@dataclass
class BlockStream(Iterator[pa.Table]):
    """The tables of one input, which are read as they are asked for."""

    parts: Iterator[pa.Table]
    path: Path
    notes: tables.Notes
    """What the user should be told about how the tables so far were read."""

    def __next__(self) -> pa.Table:
        return next(self.parts)


def files_behind(parts: Iterable[pa.Table]) -> list[Path]:
    """The file that some tables are being read from, in a list, if `read_blocks` gave them."""
    return [parts.path] if isinstance(parts, BlockStream) else []


def read_blocks(
    source: str | Path, *, function: str | None = None, llvm: Toolchain | Path | None = None
) -> BlockStream:
    """Read a file, standard input for `-`, or a block that is given as text in place of a name.

    The content decides the format. LLVM is only looked for if there is assembly to assemble.
    """
    notes: tables.Notes = set()
    path = Path("/dev/stdin" if source == "-" else source)
    return BlockStream(_stream(source, function, llvm, notes), path, notes)


def _stream(
    source: str | Path, function: str | None, llvm: Toolchain | Path | None, notes: tables.Notes
) -> Iterator[pa.Table]:
    toolchain = functools.cache(
        lambda: llvm if isinstance(llvm, Toolchain) else find_toolchain(llvm)
    )
    with ExitStack() as stack:
        file, name = _open(source, stack)
        try:
            for part in _read(file, name, function, notes):
                yield _with_hex(part, name, toolchain)
        except UnicodeDecodeError:
            raise UserError(f"{name} is not UTF-8 text.", "Save it as UTF-8.") from None
        except (pa.ArrowException, csv.Error) as error:
            raise UserError(f"Cannot read {name}: {error}.", _WHAT_TO_GIVE) from None


def _open(source: str | Path, stack: ExitStack) -> tuple[BinaryIO, str]:
    """A seekable file with the input's bytes, and what to call it in messages."""
    text = str(source)
    if isinstance(source, str) and _is_literal_block(text):
        return io.BytesIO(text.encode()), "the argument"
    file: BinaryIO
    if text == "-":
        file, name = sys.stdin.buffer, "standard input"
    elif Path(text).is_dir() or not Path(text).exists():
        raise UserError(f"{text} is not a file.", _WHAT_TO_GIVE)
    else:
        file, name = stack.enter_context(Path(text).open("rb")), text  # noqa: SIM115
    if file.seekable():
        return file, name
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy, name


def _is_literal_block(argument: str) -> bool:
    """Whether an argument is itself hex or assembly, and not the name of a file."""
    looks_like_code = re.fullmatch(r"(0x)?[0-9a-fA-F]{2,}|[^/]*\s[^/]*", argument)
    has_suffix = re.search(r"\.\w+$", argument)
    if not looks_like_code or has_suffix:
        return False
    return len(argument) > _LONGEST_FILE_NAME or not Path(argument).exists()


def _read(
    file: BinaryIO, name: str, function: str | None, notes: tables.Notes
) -> Iterator[pa.Table]:
    """Choose a reader by the file's first bytes."""
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if head.startswith((ELF_MAGIC, ARCHIVE_MAGIC)):
        return binary_blocks(Path(name), function, file.read(), notes)
    if function is not None:
        raise UserError(f"{name} is not an ELF file.", "Drop --function, which is for those.")
    if head.startswith(b"PAR1"):
        return tables.read_parquet(file, notes)
    if head.startswith((BITCODE_MAGIC, THIN_ARCHIVE_MAGIC)):
        raise UserError(f"{name} holds no machine code of its own.", "Give the linked program.")
    if b"\0" in head:
        raise UserError(f"{name} is not UTF-8 text.", f"Save it as UTF-8. {_WHAT_TO_GIVE}")
    text = head.decode("utf-8-sig", "replace")
    suffix, lines = Path(name).suffix.lower(), re.split(r"\r\n?|\n", text)[:_HEAD_LINES]
    if re.match(r'\s*\{\s*["}]', text):
        return read_json_lines(file, notes)
    if layout := find_layout(lines, may_be_assembly=suffix not in tables.SUFFIXES):
        return read_text_table(file, layout, notes)
    if suffix in tables.SUFFIXES and text.strip():
        raise UserError(f"{name} has no hex or instructions column.", "Name one in its header.")
    return _read_assembly(file, name)


def _read_assembly(file: BinaryIO, name: str) -> Iterator[pa.Table]:
    content = file.read(_MAX_ASSEMBLY_BYTES + 1)
    if len(content) > _MAX_ASSEMBLY_BYTES:
        raise UserError(f"{name} is over 256 MB of assembly.", "Split it, or assemble it first.")
    snippets = find_blocks(content.decode("utf-8-sig"))
    if not snippets:
        raise UserError(f"There are no instructions in {name}.", _WHAT_TO_GIVE)
    for batch in itertools.batched(snippets, tables.ROWS_AT_ONCE, strict=False):
        columns = {
            "name": [snippet.name for snippet in batch],
            "hex": [snippet.listed_bytes for snippet in batch],
            "instructions": ["\n".join(snippet.lines) + _END_OF_CELL for snippet in batch],
        }
        yield pa.table(columns, metadata=_FROM_ASSEMBLY)


def _with_hex(part: pa.Table, name: str, toolchain: Callable[[], Toolchain]) -> pa.Table:
    """Assemble the rows that have text and no bytes."""
    names = part.column_names
    for column in ("hex", "instructions"):
        if column in names and not re.search("string|null", str(part[column].type)):
            raise UserError(f"The {column} column of {name} is not text.", "Store it as strings.")
    if "instructions" not in names:
        if "hex" not in names:
            raise UserError(f"{name} has no hex or instructions column.", _WHAT_TO_GIVE)
        return part
    codes = part["hex"].to_pylist() if "hex" in names else [None] * part.num_rows
    is_from_assembly = part.schema.metadata == _FROM_ASSEMBLY
    if "hex" in names and all(codes) and not is_from_assembly:
        return part
    texts = part["instructions"].to_pylist()
    rows = [row for row, code in enumerate(codes) if not code and texts[row]]
    assembled = assemble([cell_lines(texts[row]) for row in rows], toolchain()) if rows else []
    errors: list[str | None] = [None] * len(codes)
    columns = {"hex": codes, INPUT_ERROR: errors}
    if is_from_assembly:
        # Its text becomes uniform AT&T, whereas the text in a user's table stays as it is.
        listings = ["\n".join(disassemble(bytes.fromhex(code or ""))) for code in codes]
        for row, block in zip(rows, assembled, strict=True):
            listings[row] = block.instructions or texts[row].removesuffix(_END_OF_CELL)
        columns["instructions"] = listings
    for row, block in zip(rows, assembled, strict=True):
        codes[row], errors[row] = block.hex or None, block.error
    arrays = {column: pa.array(values, pa.string()) for column, values in columns.items()}
    return tables.with_columns(part.replace_schema_metadata(), arrays)
