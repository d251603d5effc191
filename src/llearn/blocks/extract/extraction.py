"""Turn source code or a binary into a table of basic blocks."""

import functools
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from llearn.blocks.extract.block_map import ANNOTATE, BlockMap, source_lines
from llearn.blocks.extract.cut import Block, cut_function
from llearn.blocks.extract.functions import Binary, BinaryFunction, read_binary
from llearn.blocks.io.dataset import write_dataset
from llearn.blocks.io.tables import Notes, write_table
from llearn.core import Failure, Jobs, Module, Project, Toolchain, UserError
from llearn.core.flags.reduce import path_from
from llearn.core.jobs import ALL_CORES
from llearn.core.llvm.compiler import ARCHIVE_MAGIC, ELF_MAGIC, compile_module
from llearn.core.llvm.elf import ElfError, archive_members
from llearn.core.llvm.repairs import dropped_flag_notes
from llearn.core.process.run import scratch_folder
from llearn.core.store.files import printable
from llearn.core.store.outputs import check_outputs

BLOCK_SCHEMA = pa.schema(
    [
        ("module", pa.string()),
        ("function", pa.string()),
        ("offset", pa.int64()),
        ("file", pa.string()),
        ("line", pa.int64()),
        ("frequency", pa.float64()),
        ("hex", pa.string()),
        ("instructions", pa.string()),
        ("line_offset", pa.int64()),
        ("calls", pa.int64()),
    ]
)
NOT_X86 = "not x86-64"
"""The `Failure.reason` of a module that has no blocks because of its target."""
_ROWS_AT_ONCE = 16384
_GCC_LTO_SECTION = b".gnu.lto_"


@dataclass(frozen=True)
class ExtractSummary:
    """What `extract_blocks` or `extract_binary` wrote."""

    table: Path
    blocks: int
    failures: list[Failure]
    notes: tuple[str, ...]


def extract_blocks(
    project: Project, output: str | Path, toolchain: Toolchain, jobs: Jobs = ALL_CORES
) -> ExtractSummary:
    """Compile a project, and write its blocks with their frequencies and lines."""
    check_outputs(project.files(), Path(output))
    failures: list[Failure] = []
    repairs: list[tuple[str, ...]] = []
    work = functools.partial(_compile_and_cut, toolchain=toolchain)
    with jobs.map(work, project.llvm_modules(), "blocks") as results:

        def tables() -> Iterator[pa.Table]:
            yield BLOCK_SCHEMA.empty_table()
            for result, module_repairs in results:
                repairs.append(module_repairs)
                if isinstance(result, Failure):
                    failures.append(result)
                else:
                    yield result

        count = _write(tables(), Path(output))
    notes = project.notes + project.level_notes() + dropped_flag_notes(repairs)
    return ExtractSummary(Path(output), count, failures, notes)


def extract_binary(path: str | Path, output: str | Path) -> ExtractSummary:
    """Write the blocks of an ELF object, archive, library or program. It needs no LLVM."""
    check_outputs([Path(path)], Path(output))
    notes = {"A binary does not say how often blocks run."}
    count = _write(binary_blocks(Path(path), notes=notes), Path(output))
    return ExtractSummary(Path(output), count, [], tuple(sorted(notes)))


def is_binary(path: Path) -> bool:
    """Whether a path is an ELF file or an archive."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(ARCHIVE_MAGIC)).startswith((ELF_MAGIC, ARCHIVE_MAGIC))


def binary_blocks(
    path: Path,
    function: str | None = None,
    content: bytes | None = None,
    notes: Notes | None = None,
) -> Iterator[pa.Table]:
    """Stream the blocks of a binary, or of one function in it, as at least one table."""
    rows = []
    for module, candidate, binary in binary_functions(path, function, content, notes):
        for block in cut_function(candidate, binary):
            rows.append(block_row(module, candidate, block))
            if len(rows) == _ROWS_AT_ONCE:
                yield pa.Table.from_pylist(rows, BLOCK_SCHEMA)
                rows.clear()
    yield pa.Table.from_pylist(rows, BLOCK_SCHEMA)


def binary_functions(
    path: Path, function: str | None, content: bytes | None, notes: Notes | None
) -> Iterator[tuple[str, BinaryFunction, Binary]]:
    """Each function of a binary, or the one named, with its module's name and symbols."""
    names: list[str] = []
    try:
        for module, binary in _objects(path, content or path.read_bytes(), notes):
            names += binary.addresses
            for candidate in binary.functions:
                if function is None or binary.addresses.get(function) == candidate.address:
                    yield module, candidate, binary
    except ElfError as error:
        raise unreadable(path, error) from None
    if function is not None and function not in names:
        similar = ", ".join([name for name in names if function in name][:5])
        remedy = f"Perhaps: {similar}." if similar else "Give a symbol as `nm` prints it."
        raise UserError(f"{path} has no function called {function}.", remedy)


def unreadable(path: Path, error: ElfError) -> UserError:
    """The error for a binary that is damaged, or is not for x86-64."""
    return UserError(f"Cannot read {path}: {error}.", "Give an x86-64 ELF file.")


def _objects(path: Path, content: bytes, notes: Notes | None) -> Iterator[tuple[str, Binary]]:
    """The module name and code of an ELF file, or of each one in an archive."""
    without_code, has_code = [], False
    for member, member_content in archive_members(content):
        if member and not member_content.startswith(ELF_MAGIC):
            without_code.append(member)
            continue
        binary = read_binary(member_content)
        if binary.functions:
            has_code = True
        elif _GCC_LTO_SECTION in member_content:
            without_code.append(member or path.name)
        yield printable(f"{path.name}({member})" if member else path.name), binary
    if without_code and not has_code:
        raise UserError(
            f"{path} holds no machine code, as when it was compiled for LTO to bitcode.",
            "Give the linked program, or build without -flto.",
        )
    if without_code and notes is not None:
        notes.add(f"Members left out as LTO bitcode or no ELF files: {', '.join(without_code)}.")


def why_not_x86(module: Module) -> Failure | None:
    """The failure for a module whose flags select another target than x86-64, or else None."""
    targets = [flag.partition("=")[2] for flag in module.flags if flag.startswith("--target=")]
    target = targets[-1] if targets else platform.machine()
    widths = [flag for flag in module.flags if flag in ("-m32", "-m64")]
    if target == "x86_64" and widths and widths[-1] == "-m32":
        target = "i386"
    if target.startswith(("x86_64", "amd64")):
        return None
    return _not_x86(module, f"it is code for {target}, not x86-64")


def object_blocks(file: Path, module: Module, toolchain: Toolchain) -> pa.Table | Failure:
    """The blocks of an object that was compiled with `ANNOTATE`, with frequencies and lines.

    The object is rewritten, to give its sections the addresses that llvm-symbolizer is asked about.
    """
    try:
        binary = read_binary(file.read_bytes())
    except ElfError as error:
        return _not_x86(module, str(error))
    block_map = BlockMap(file, binary, toolchain)
    all_blocks, rows = [], []
    for function in binary.functions:
        boundaries = block_map.boundaries(function.address, function.address + len(function.code))
        blocks = list(cut_function(function, binary, boundaries))
        all_blocks += blocks
        calls = block_map.calls.get(function.address) if module.has_profile else None
        for block, frequency in zip(blocks, block_map.frequencies(blocks), strict=True):
            row = block_row(module.name, function, block)
            rows.append(row | {"frequency": frequency, "calls": calls})
    file.write_bytes(binary.image)
    from_root = functools.cache(lambda path: printable(path_from(module.root, module.root / path)))
    for row, place in zip(rows, source_lines(all_blocks, file, toolchain), strict=True):
        if place:
            row |= {"file": from_root(place[0]), "line": place[1]}
    return pa.Table.from_pylist(rows, BLOCK_SCHEMA)


def _write(parts: Iterator[pa.Table], output: Path) -> int:
    """Write a table if the name has a suffix, and otherwise a data set's folder."""
    return write_table(parts, output) if output.suffix else write_dataset(parts, output)


def _compile_and_cut(
    module: Module, toolchain: Toolchain
) -> tuple[pa.Table | Failure, tuple[str, ...]]:
    """A module's blocks, and the repairs that were needed to compile it."""
    if failure := why_not_x86(module):
        return failure, ()
    with scratch_folder() as scratch:
        compiled = compile_module(module.with_default_level(), toolchain, ANNOTATE, scratch)
        blocks = compiled.failure or object_blocks(compiled.output, module, toolchain)
        return blocks, compiled.module.repairs


def _not_x86(module: Module, why: str) -> Failure:
    return Failure(module.path, "blocks", NOT_X86, f"There are no blocks, because {why}.")


def block_row(module: str, function: BinaryFunction, block: Block) -> dict[str, Any]:
    """The columns of `BLOCK_SCHEMA` that the code itself gives."""
    return {
        "module": module,
        "function": function.name,
        "offset": block.address - function.address,
        "hex": block.code.hex(),
        "instructions": "\n".join(block.instructions),
        "line_offset": function.line_offset_at(block.address),
    }
