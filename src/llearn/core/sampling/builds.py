"""Find the very build of a file that ran, since another's symbols would give wrong answers."""

import fcntl
import os
import sys
from pathlib import Path

from llearn.core.llvm.elf import ElfError
from llearn.core.sampling.address_spaces import MappedFile
from llearn.core.sampling.debug_files import in_perf_cache, open_elf
from llearn.core.sampling.images import Image

_RECORDED_ID_BYTES = 20
_FS_IOC_GETVERSION = 0x80087601


def find_build(mapped: MappedFile, ran_by_ns: int) -> Image | None:
    """The file that was mapped, or perf's copy of it. It had run by the time `ran_by_ns`."""
    mapped_path = Path(mapped.path)
    paths = [mapped_path]
    if mapped.build_id:
        paths.append(in_perf_cache(mapped.build_id) / "elf")
    for path in paths:
        if not (file := open_elf(path)):
            continue
        try:
            if mapped.build_id:
                is_same = _as_recorded(file.build_id()) == _as_recorded(mapped.build_id)
            else:
                is_same = _is_untouched(mapped, ran_by_ns)
            if is_same:
                return Image(path, file, mapped_path)
        except ElfError, OSError:
            continue
    return None


def why_missing(mapped: MappedFile) -> str:
    """Say why `find_build` found nothing, in words that follow the file's path."""
    try:
        Path(mapped.path).stat()
    except FileNotFoundError, NotADirectoryError:
        return "is no longer there"
    except OSError:
        return "cannot be read"
    return "has changed since it ran" if open_elf(Path(mapped.path)) else "cannot be read"


def is_same_inode(first: MappedFile, second: MappedFile) -> bool:
    """Whether two records may be of one file. Those that come from /proc have no generation."""
    generations = {first.generation, second.generation} - {0}
    return first.inode == second.inode and len(generations) < 2


def _as_recorded(build_id: bytes) -> bytes:
    return build_id[:_RECORDED_ID_BYTES].ljust(_RECORDED_ID_BYTES, b"\0")


def _is_untouched(mapped: MappedFile, ran_by_ns: int) -> bool:
    """Without a build id, the evidence is the time of the last write, and the inode."""
    with Path(mapped.path).open("rb") as file:
        status = os.fstat(file.fileno())
        # A time in the future comes from another machine's clock, and says nothing.
        if ran_by_ns < status.st_mtime_ns <= status.st_ctime_ns:
            return False
        # Inodes cannot be compared across file systems, or through an overlay.
        if (os.major(status.st_dev), os.minor(status.st_dev)) != mapped.device:
            return True
        now = mapped._replace(inode=status.st_ino, generation=_generation(file.fileno()))
    return is_same_inode(mapped, now)


def _generation(descriptor: int) -> int:
    try:
        return int.from_bytes(fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)), sys.byteorder)
    except OSError:  # Not every file system has generations.
        return 0
