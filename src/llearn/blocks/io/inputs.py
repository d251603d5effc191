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
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from llearn.blocks.io import tables
from llearn.blocks.io.json_tables import read_json_lines
from llearn.blocks.io.tables import INPUT_ERROR
from llearn.blocks.io.text_tables import find_layout, read_text_table
from llearn.core import Toolchain, UserError, find_toolchain
from llearn.core.llvm.compiler import ARCHIVE_MAGIC, ELF_MAGIC, THIN_ARCHIVE_MAGIC
from llearn.core.llvm.llc import BITCODE_MAGIC
lazy from llearn.blocks.extract.extraction import binary_blocks
lazy from llearn.blocks.extract.routine import Routine
lazy from llearn.blocks.io import markers, snippets
lazy from llearn.blocks.io.assembler import assemble
lazy from llearn.blocks.io.assembly import read_assembly
lazy from llearn.blocks.io.syntax.gnu import cell_lines
lazy from llearn.blocks.loops import finding
lazy from llearn.blocks.loops.options import PathOptions
lazy from llearn.blocks.loops.rows import has_paths
lazy from llearn.blocks.loops.sources import binary_routines, table_routines
lazy from llearn.blocks.predict.predictor import Predictor

__all__ = [
    "INPUT_ERROR",
    "MAX_PATHS",
    "BlockStream",
    "files_behind",
    "read_blocks",
    "read_routines",
]

MAX_PATHS = 16
"""How many paths are kept for one loop, unless another number is asked for."""
_HEAD_BYTES = 1 << 16
_HEAD_LINES = 30
_LINE_OFFSETS = range(64)
_LONGEST_FILE_NAME = 255
_MAX_ASSEMBLY_BYTES = 256 << 20
# These listings quote source code and name events, in which a word may look like a column's name.
_LISTING_HEADING = re.compile(r"Disassembly of |^Samples: .* of event|^TEXT \S+\(SB\)", re.M)
_PATH_NUMBERS = {**dict.fromkeys(["depth", "path", "paths"], pa.int64()), "share": pa.float64()}
_WHAT_TO_GIVE = "Give assembly, hex, a table with a hex or instructions column, or an ELF file."


class _Input:
    """An open input: its rows if it is a table, its code if it is a text, or both of a binary."""

    def __init__(
        self,
        name: str,
        table: Iterator[pa.Table] | None = None,
        routines: Iterable[Routine] | None = None,
    ) -> None:
        self.name, self.table, self.routines = name, table, routines


class BlockStream(Iterator[pa.Table]):
    """The tables of one input, which are read as they are asked for."""

    def __init__(
        self,
        source: str | Path,
        function: str | None,
        llvm: Toolchain | Path | None,
        paths: bool,
        options: Callable[[], PathOptions],
    ) -> None:
        self.path = Path("/dev/stdin" if source == "-" else source)
        self.notes: tables.Notes = set()
        """What the user should be told about how the tables so far were read."""
        self.looks_for_loops = False
        """Set this before the first table is read, to have `has_split_loops` worked out."""
        self.has_split_loops = False
        """Whether a loop of several blocks was not given as its paths."""
        self._options = options
        self._parts = self._stream(source, function, llvm, paths)

    def __next__(self) -> pa.Table:
        return next(self._parts)

    def _stream(
        self, source: str | Path, function: str | None, llvm: Toolchain | Path | None, paths: bool
    ) -> Iterator[pa.Table]:
        with _opened(source, function, llvm, self.notes) as content:
            yield from self._paths(content) if paths else self._blocks(content)

    def _blocks(self, content: _Input) -> Iterator[pa.Table]:
        if content.table is None:
            cutter = snippets.Cutter(self._options(), self.looks_for_loops)
            routines = list(content.routines or ())
            rows = [row for code in routines for row in cutter.rows(code, len(routines) == 1)]
            if not rows:
                raise UserError(f"There are no instructions in {content.name}.", _WHAT_TO_GIVE)
            self.has_split_loops = cutter.has_split_loops
            yield from snippets.as_tables(rows)
            return
        for part in content.table:
            yield part
            if self.looks_for_loops and not self.has_split_loops and content.routines is None:
                self.has_split_loops = finding.table_has_split_loops(part)
        if self.looks_for_loops and content.routines is not None:
            self.has_split_loops = finding.has_split_loops(content.routines)

    def _paths(self, content: _Input) -> Iterator[pa.Table]:
        if content.routines is None and content.table is not None:
            first = next(content.table)
            content.table = itertools.chain([first], content.table)
            if has_paths(first.column_names):
                yield from content.table
                return
        routines = _routines(content, self.notes)
        yield from finding.path_tables(finding.loops_of(routines, self._options(), self.notes))


def files_behind(parts: Iterable[pa.Table]) -> list[Path]:
    """The file that some tables are being read from, in a list, if `read_blocks` gave them."""
    return [parts.path] if isinstance(parts, BlockStream) else []


def read_blocks(
    source: str | Path,
    *,
    function: str | None = None,
    llvm: Toolchain | Path | None = None,
    paths: bool = False,
    max_paths: int = MAX_PATHS,
    predictor: Predictor | None = None,
) -> BlockStream:
    """Read a file, standard input for `-`, or a block that is given as text in place of a name.

    The content decides the format. LLVM is only looked for if there is assembly to assemble.
    With `paths`, the rows are the paths through each loop, up to `max_paths` for one. A `predictor`
    lets their shares be estimated from a profile of time.
    """
    return BlockStream(source, function, llvm, paths, lambda: PathOptions(max_paths, predictor))


def read_routines(
    source: str | Path, function: str | None, llvm: Toolchain | Path | None, notes: tables.Notes
) -> Iterator[Routine]:
    """The code of any input that says where its blocks are."""
    with _opened(source, function, llvm, notes) as content:
        yield from _routines(content, notes)


def _routines(content: _Input, notes: tables.Notes) -> Iterable[Routine]:
    if content.routines is not None:
        return content.routines
    return table_routines(content.table or (), notes)


@contextmanager
def _opened(
    source: str | Path, function: str | None, llvm: Toolchain | Path | None, notes: tables.Notes
) -> Iterator[_Input]:
    toolchain = functools.cache(
        lambda: llvm if isinstance(llvm, Toolchain) else find_toolchain(llvm)
    )
    with ExitStack() as stack:
        file, name = _open(source, stack)
        try:
            yield _read(file, name, function, toolchain, notes)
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
    file: BinaryIO,
    name: str,
    function: str | None,
    toolchain: Callable[[], Toolchain],
    notes: tables.Notes,
) -> _Input:
    """Choose a reader by the file's first bytes."""
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if head.startswith((ELF_MAGIC, ARCHIVE_MAGIC)):
        return _read_binary(file.read(), name, function, notes)
    if function is not None:
        raise UserError(f"{name} is not an ELF file.", "Drop --function, which is for those.")
    if parts := _read_table(file, head, name, notes):
        return _Input(name, (_with_numbers(_with_hex(part, name, toolchain)) for part in parts))
    content = file.read(_MAX_ASSEMBLY_BYTES + 1)
    if len(content) > _MAX_ASSEMBLY_BYTES:
        raise UserError(f"{name} is over 256 MB of assembly.", "Split it, or assemble it first.")
    return _Input(name, routines=read_assembly(content.decode("utf-8-sig"), toolchain, notes))


def _read_binary(content: bytes, name: str, function: str | None, notes: tables.Notes) -> _Input:
    routines = functools.partial(binary_routines, Path(name), function, content, notes)
    if markers.may_have_markers(content) and (marked := markers.marked(routines(), notes)):
        notes.add(f"Only the code between the IACA markers of {name} was read.")
        return _Input(name, routines=marked)
    return _Input(name, binary_blocks(Path(name), function, content, notes), routines())


def _read_table(
    file: BinaryIO, head: bytes, name: str, notes: tables.Notes
) -> Iterator[pa.Table] | None:
    """The parts of a table, or None if the file is assembly."""
    if head.startswith(b"PAR1"):
        return tables.read_parquet(file, notes)
    if head.startswith((BITCODE_MAGIC, THIN_ARCHIVE_MAGIC)):
        raise UserError(f"{name} holds no machine code of its own.", "Give the linked program.")
    if b"\0" in head:
        raise UserError(f"{name} is not UTF-8 text.", f"Save it as UTF-8. {_WHAT_TO_GIVE}")
    text = head.decode("utf-8-sig", "replace")
    suffix, lines = Path(name).suffix.lower(), re.split(r"\r\n?|\n", text)[:_HEAD_LINES]
    may_be_assembly = suffix not in tables.SUFFIXES
    if re.match(r'\s*\{\s*["}]', text):
        return read_json_lines(file, notes)
    if may_be_assembly and _LISTING_HEADING.search("\n".join(lines)):
        return None
    if layout := find_layout(lines, may_be_assembly=may_be_assembly):
        return read_text_table(file, layout, notes)
    if not may_be_assembly and text.strip():
        raise UserError(f"{name} has no hex or instructions column.", "Name one in its header.")
    return None


def _with_numbers(part: pa.Table) -> pa.Table:
    types = {"line_offset": pa.int64()}
    if "through" in part.column_names and has_paths(part.column_names):
        types |= _PATH_NUMBERS
    part = tables.with_typed_columns(part, types)
    if "line_offset" in part.column_names:
        for offset in pc.min_max(part["line_offset"]).as_py().values():
            if offset is not None and offset not in _LINE_OFFSETS:
                cause = f"The line_offset column holds {offset}, which is not from 0 to 63."
                raise UserError(cause, "Correct that cell, or rename the column.")
    return part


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
    if "hex" in names and all(codes):
        return part
    texts = part["instructions"].to_pylist()
    rows = [row for row, code in enumerate(codes) if not code and texts[row]]
    assembled = assemble([cell_lines(texts[row]) for row in rows], toolchain()) if rows else []
    errors: list[str | None] = [None] * len(codes)
    for row, block in zip(rows, assembled, strict=True):
        codes[row], errors[row] = block.hex or None, block.error
    arrays = {"hex": pa.array(codes, pa.string()), INPUT_ERROR: pa.array(errors, pa.string())}
    return tables.with_columns(part.replace_schema_metadata(), arrays)
