"""What a linked ELF file says about its code even when it is stripped."""

import struct

from llearn.core.llvm.elf import ElfFile
from llearn.core.sampling.plt import got_slots, plt_stubs

# The version and the three encodings with which linkers start `.eh_frame_hdr`.
_UNWIND_INDEX = bytes([1, 0x1B, 0x03, 0x3B])
_UNWIND_HEADER_BYTES, _UNWIND_ENTRY_BYTES = 12, 8


def function_starts(file: ElfFile) -> list[int]:
    """The address of each function that has unwind information, in order."""
    section = next((s for s in file.sections if s.name == ".eh_frame_hdr"), None)
    if section is None or not (content := file.contents(section)).startswith(_UNWIND_INDEX):
        return []
    table = content[_UNWIND_HEADER_BYTES:]
    table = table[: len(table) - len(table) % _UNWIND_ENTRY_BYTES]
    return sorted({section.address + offset for (offset,) in struct.iter_unpack("<i4x", table)})


def imported_names(file: ElfFile) -> dict[int, str]:
    """The imported function that each PLT stub and each GOT slot stands for, by address."""
    slots = got_slots(file)
    return slots | plt_stubs(file, slots)
