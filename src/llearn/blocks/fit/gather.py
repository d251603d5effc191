"""Gather varied blocks from this machine's libraries, to measure and fit on."""

import itertools
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import iced_x86 as iced

from llearn.blocks.extract.cut import cut_function
from llearn.blocks.extract.functions import read_binary
from llearn.blocks.loops.finding import find_loops
from llearn.core import UserError
from llearn.core.jobs import Progress
from llearn.core.llvm.compiler import ELF_MAGIC
from llearn.core.llvm.elf import ElfError, archive_members
from llearn.core.process.confine import SYSTEM_LIBRARIES

_LIBRARY_BYTES = range(1 << 15, 1 << 22)
_BLOCKS_OF_A_LIBRARY, _BLOCKS_OF_A_FUNCTION = 800, 60
# A block's shape is its sequence of opcodes. Past this many blocks of one shape, further ones are
# kept with falling probability.
_SAME_SHAPE_QUOTA = 4
_LONGEST_BYTES = 1024
_LOOPS_OF_A_LIBRARY, _PATHS_OF_A_LOOP = 150, 4


def gather_blocks(
    count: int, binaries: Sequence[Path], seed: int, progress: Progress
) -> list[bytes]:
    """Up to `count` distinct blocks in random order, of which `binaries` give up to half."""
    generator = random.Random(seed)
    blocks: dict[bytes, None] = {}
    shapes: Counter[tuple[int, ...]] = Counter()

    def is_new(block: bytes) -> bool:
        if block in blocks or len(block) > _LONGEST_BYTES:
            return False
        shape = tuple(instruction.code for instruction in iced.Decoder(64, block))
        shapes[shape] += 1
        return (
            shapes[shape] <= _SAME_SHAPE_QUOTA
            or generator.random() < _SAME_SHAPE_QUOTA / shapes[shape]
        )

    def take(path: Path, most: int) -> None:
        for block in itertools.islice(filter(is_new, _blocks_in(path, generator)), most):
            blocks[block] = None
        progress("gather", len(blocks), count)

    for path in binaries:
        try:
            take(path, count // (2 * len(binaries)))
        except ElfError as error:
            raise UserError(f"Cannot read {path}: {error}.", "Give an x86-64 ELF file.") from None
    for path in _libraries(generator):
        if len(blocks) == count:
            break
        with suppress(ElfError, OSError):  # Such as a linker script, or a 32-bit library.
            take(path, min(_BLOCKS_OF_A_LIBRARY, count - len(blocks)))
    return generator.sample(list(blocks), len(blocks))


def gather_paths(count: int, binaries: Sequence[Path], seed: int) -> list[bytes]:
    """Up to `count` distinct paths without calls, in random order, of loops that have several."""
    generator = random.Random(seed)
    paths: dict[str, None] = {}
    for file in [*binaries, *_libraries(generator)]:
        if len(paths) >= count:
            break
        with suppress(UserError, OSError):
            loops = itertools.islice(
                find_loops(file, max_paths=_PATHS_OF_A_LOOP), _LOOPS_OF_A_LIBRARY
            )
            branching = (loop for loop in loops if loop.path_count > 1)
            found = (path for loop in branching for path in loop.paths)
            paths |= dict.fromkeys(p.hex for p in found if p.hex and "call" not in p.instructions)
    short = [bytes.fromhex(path) for path in paths if len(path) <= 2 * _LONGEST_BYTES]
    return generator.sample(short, min(count, len(short)))


def _libraries(generator: random.Random) -> list[Path]:
    """The system's shared libraries of moderate size, in random order."""
    patterns = ("lib*.so*", "x86_64-linux-gnu/lib*.so*")
    matches = (
        file for top in SYSTEM_LIBRARIES for pattern in patterns for file in top.glob(pattern)
    )
    files = {file.resolve() for file in matches if file.is_file()}
    fitting = sorted(file for file in files if file.stat().st_size in _LIBRARY_BYTES)
    return generator.sample(fitting, len(fitting))


def _blocks_in(path: Path, generator: random.Random) -> Iterator[bytes]:
    for _, elf in archive_members(path.read_bytes()):
        if not elf.startswith(ELF_MAGIC):
            continue
        binary = read_binary(elf)
        for function in generator.sample(binary.functions, len(binary.functions)):
            # A stripped file has long stretches without a name, which count as many functions.
            most = max(_BLOCKS_OF_A_FUNCTION, len(function.code) // 20)
            yield from (b.code for b in itertools.islice(cut_function(function, binary), most))
