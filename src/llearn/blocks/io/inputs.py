"""Read blocks from anything that holds them, as a stream of tables with a `hex` column."""

import csv
import functools
import io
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

INPUT_ERROR = "\0error"
"""A column, for our own use, of why a row has no bytes."""
_HEAD_BYTES = 1 << 16
_HEAD_LINES = 30
_MAX_ASSEMBLY_BYTES = 256 << 20
_WHAT_TO_GIVE = "Give assembly, hex, a table with a hex or instructions column, or an ELF file."


@dataclass
class BlockStream(Iterator[pa.Table]):
    """The tables of one input, which are read as they are asked for."""

    parts: Iterator[pa.Table]
    path: Path
    notes: tables.Notes
    """What there is to say of how those so far were read."""

    def __next__(self) -> pa.Table:
        return next(self.parts)


def files_behind(parts: Iterable[pa.Table]) -> list[Path]:
    """The file that some tables are being read from, if `read_blocks` gave them."""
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
    text = str(source)
    is_block = re.fullmatch(r"(0x)?[0-9a-fA-F]{2,}|[^/]*\s[^/]*", text) and not re.search(
        r"\.\w+$", text
    )
    if isinstance(source, str) and is_block and (len(text) > 255 or not Path(text).exists()):
        return io.BytesIO(text.encode()), "the argument"
    if text != "-" and (Path(text).is_dir() or not Path(text).exists()):
        raise UserError(f"{text} is not a file.", _WHAT_TO_GIVE)
    file = sys.stdin.buffer if text == "-" else stack.enter_context(Path(text).open("rb"))  # noqa: SIM115
    if not file.seekable():
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        file = copy
    return file, "standard input" if text == "-" else text


def _read(
    file: BinaryIO, name: str, function: str | None, notes: tables.Notes
) -> Iterator[pa.Table]:
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if head.startswith((ELF_MAGIC, ARCHIVE_MAGIC)):
        from llearn.blocks.extract.extraction import binary_blocks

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
    from llearn.blocks.io.assembly import find_blocks

    content = file.read(_MAX_ASSEMBLY_BYTES + 1)
    if len(content) > _MAX_ASSEMBLY_BYTES:
        raise UserError(f"{name} is over 256 MB of assembly.", "Split it, or assemble it first.")
    snippets = find_blocks(content.decode("utf-8-sig"))
    if not snippets:
        raise UserError(f"There are no instructions in {name}.", _WHAT_TO_GIVE)
    for first in range(0, len(snippets), tables.ROWS_AT_ONCE):
        batch = snippets[first : first + tables.ROWS_AT_ONCE]
        texts = ["\n".join(snippet.lines) + "\n;" for snippet in batch]
        columns = {"name": [s.name for s in batch], "hex": [s.listed_bytes for s in batch]}
        yield pa.table(columns | {"instructions": texts}, metadata={"text": "ours"})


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
    ours = (part.schema.metadata or {}).get(b"text") == b"ours"
    if "hex" in names and all(codes) and not ours:
        return part
    from llearn.blocks.io.assembler import assemble
    from llearn.blocks.io.assembly import cell_lines
    from llearn.blocks.x86.text import disassemble

    texts = part["instructions"].to_pylist()
    rows = [row for row, code in enumerate(codes) if not code and texts[row]]
    assembled = assemble([cell_lines(texts[row]) for row in rows], toolchain()) if rows else []
    errors: list[str | None] = [None] * len(codes)
    shown = ["\n".join(disassemble(bytes.fromhex(code or ""))) if ours else "" for code in codes]
    for row, block in zip(rows, assembled, strict=True):
        codes[row], errors[row] = block.hex or None, block.error
        shown[row] = block.instructions or texts[row].removesuffix("\n;")
    columns = {"hex": codes, INPUT_ERROR: errors} | ({"instructions": shown} if ours else {})
    arrays = {column: pa.array(values, pa.string()) for column, values in columns.items()}
    return tables.with_columns(part.replace_schema_metadata(), arrays)
