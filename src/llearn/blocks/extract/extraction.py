"""Turn source code or a binary into a table of basic blocks."""

import functools
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from llearn.blocks.extract.block_map import ANNOTATE, BlockMap, source_lines
from llearn.blocks.extract.cut import Block, cut_function
from llearn.blocks.extract.functions import NotX86Error, members, read_binary
from llearn.blocks.io.dataset import write_dataset
from llearn.blocks.io.tables import Notes, write_table
from llearn.core import Failure, Jobs, Module, Project, Toolchain, UserError
from llearn.core.flags.reduce import path_from
from llearn.core.jobs import ALL_CORES
from llearn.core.llvm.compiler import ARCHIVE_MAGIC, ELF_MAGIC, compile_module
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
    ]
)
_ROWS_AT_ONCE = 16384
_GCC_LTO_SECTION = b".gnu.lto_"


@dataclass(frozen=True)
class ExtractSummary:
    """What went into a table of blocks."""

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
            for result, own_repairs in results:
                repairs.append(own_repairs)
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
    """Whether a file is ELF, or an archive."""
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
    """Stream the blocks of a binary, or of one function in it."""
    rows = []
    names: list[str] = []
    without_code, has_code = [], False
    try:
        for member, elf in members(content or path.read_bytes()):
            if member and not elf.startswith(ELF_MAGIC):
                without_code.append(member)
                continue
            binary = read_binary(elf)
            if not binary.functions and _GCC_LTO_SECTION in elf:
                without_code.append(member or path.name)
            has_code = has_code or bool(binary.functions)
            module = printable(f"{path.name}({member})" if member else path.name)
            names += binary.addresses
            for found in binary.functions:
                wanted = function is None or binary.addresses.get(function) == found.address
                for block in cut_function(found, binary) if wanted else ():
                    rows.append(_row(module, found.name, found.address, block))
                    if len(rows) == _ROWS_AT_ONCE:
                        yield pa.Table.from_pylist(rows, BLOCK_SCHEMA)
                        rows.clear()
    except NotX86Error as error:
        raise UserError(f"Cannot read {path}: {error}.", "Give an x86-64 ELF file.") from None
    if without_code and not has_code:
        raise UserError(
            f"{path} holds no machine code, as when it was compiled for LTO to bitcode.",
            "Give the linked program, or build without -flto.",
        )
    if without_code and notes is not None:
        notes.add(f"Members left out as LTO bitcode or no ELF files: {', '.join(without_code)}.")
    if function is not None and function not in names:
        alike = ", ".join([name for name in names if function in name][:5])
        remedy = f"Perhaps: {alike}." if alike else "Give a symbol as `nm` prints it."
        raise UserError(f"{path} has no function called {function}.", remedy)
    yield pa.Table.from_pylist(rows, BLOCK_SCHEMA)


def why_not_x86(module: Module) -> Failure | None:
    """Explain why a module's flags rule out blocks. None if they do not."""
    targets = [flag.partition("=")[2] for flag in module.flags if flag.startswith("--target=")]
    target = [platform.machine(), *targets][-1]
    widths = [flag for flag in module.flags if flag in ("-m32", "-m64")]
    target = "i386" if widths[-1:] == ["-m32"] and target == "x86_64" else target
    if target.startswith(("x86_64", "amd64")):
        return None
    return _not_x86(module, f"it is code for {target}, not x86-64")


def object_blocks(file: Path, module: Module, toolchain: Toolchain) -> pa.Table | Failure:
    """Cut an object that was compiled with `ANNOTATE`. The file is changed in place."""
    try:
        binary = read_binary(file.read_bytes())
    except NotX86Error as error:
        return _not_x86(module, str(error))
    block_map = BlockMap(file, binary, toolchain)
    all_blocks, rows = [], []
    for function in binary.functions:
        known = block_map.boundaries(function.address, function.address + len(function.code))
        blocks = list(cut_function(function, binary, known))
        all_blocks += blocks
        for block, frequency in zip(blocks, block_map.frequencies(blocks), strict=True):
            row = _row(module.name, function.name, function.address, block)
            rows.append(row | {"frequency": frequency})
    file.write_bytes(binary.image)
    from_root = functools.cache(lambda path: printable(path_from(module.root, module.root / path)))
    for row, place in zip(rows, source_lines(all_blocks, file, toolchain), strict=True):
        if place:
            row |= {"file": from_root(place[0]), "line": place[1]}
    return pa.Table.from_pylist(rows, BLOCK_SCHEMA)


def _write(parts: Iterator[pa.Table], output: Path) -> int:
    """A name with a suffix is a table, and one without is a data set's folder."""
    return write_table(parts, output) if output.suffix else write_dataset(parts, output)


def _compile_and_cut(
    module: Module, toolchain: Toolchain
) -> tuple[pa.Table | Failure, tuple[str, ...]]:
    """A module's blocks, and the repairs that its compile took."""
    if failure := why_not_x86(module):
        return failure, ()
    with scratch_folder() as scratch:
        compiled = compile_module(module.with_default_level(), toolchain, ANNOTATE, scratch)
        blocks = compiled.failure or object_blocks(compiled.output, module, toolchain)
        return blocks, compiled.module.repairs


def _not_x86(module: Module, why: str) -> Failure:
    return Failure(module.path, "blocks", "not x86-64", f"There are no blocks, because {why}.")


def _row(module: str, function: str, start: int, block: Block) -> dict[str, object]:
    return {
        "module": module,
        "function": function,
        "offset": block.address - start,
        "hex": block.code.hex(),
        "instructions": "\n".join(block.instructions),
    }
