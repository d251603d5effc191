"""Find the files on this machine that hold a build's code, symbols and debug information."""

import mmap
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from llearn.core.llvm.elf import ElfError, ElfFile

_SYSTEM_DEBUG_FOLDER = Path("/usr/lib/debug")


def open_elf(path: Path) -> ElfFile | None:
    """Map an ELF file into memory, if it can be read. Debug information can take gigabytes."""
    try:
        return ElfFile(_map(path)) if path.is_file() else None
    except OSError, ValueError:
        return None


def has_lines(file: ElfFile) -> bool:
    """Whether a file has DWARF's table of source lines."""
    return bool(file.section_named(".debug_line") or file.section_named(".zdebug_line"))


def in_perf_cache(build_id: bytes) -> Path:
    """Where perf keeps a build that it has recorded: a folder with the files `elf` and `debug`."""
    home = os.environ.get("PERF_BUILDID_DIR") or os.path.expanduser("~/.debug")  # noqa: PTH111
    return _by_build_id(Path(home), build_id)


def find_debug_file(file: ElfFile, mapped_path: Path) -> tuple[Path, ElfFile] | None:
    """The separate file with the symbols of this very build, if there is one."""
    build_id = file.build_id()
    link_name, checksum = _debug_link(file)
    for path in _candidates(build_id, link_name, mapped_path.parent):
        if not (candidate := open_elf(path)) or not candidate.section_named(".symtab"):
            continue
        try:
            if candidate.build_id() == build_id if build_id else zlib.crc32(_map(path)) == checksum:
                return path, candidate
        except ElfError:
            continue
    return None


def _candidates(build_id: bytes, link_name: str, folder: Path) -> Iterator[Path]:
    if build_id:
        yield _by_build_id(_SYSTEM_DEBUG_FOLDER, build_id).with_suffix(".debug")
    if link_name:
        mirror = _SYSTEM_DEBUG_FOLDER.joinpath(*folder.parts[1:])
        yield from (place / link_name for place in (folder / ".debug", mirror, folder))
    if build_id:
        yield in_perf_cache(build_id) / "debug"


def _debug_link(file: ElfFile) -> tuple[str, int]:
    """The name and the CRC-32 of the file that `.gnu_debuglink` refers to."""
    if not (section := file.section_named(".gnu_debuglink")):
        return "", 0
    (checksum,) = file.unpack("I", section.offset + section.size - 4)
    return os.fsdecode(file.contents(section).partition(b"\0")[0]), checksum


def _by_build_id(folder: Path, build_id: bytes) -> Path:
    return folder / ".build-id" / build_id[:1].hex() / build_id[1:].hex()


def _map(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
