"""What a linked ELF file says about its code even when it is stripped."""

import struct

import iced_x86 as iced

from llearn.core.llvm import elf
from llearn.core.llvm.elf import ElfFile

# The version and the three encodings with which linkers start `.eh_frame_hdr`.
_UNWIND_INDEX = bytes([1, 0x1B, 0x03, 0x3B])
_UNWIND_HEADER_BYTES, _UNWIND_ENTRY_BYTES = 12, 8
_GOT_RELOCATIONS = (6, 7)  # R_X86_64_GLOB_DAT and R_X86_64_JUMP_SLOT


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
    symbols = file.symbols(dynamic=True)
    slots = {
        entry.offset: symbols[entry.symbol].name
        for table in file.sections
        if symbols and table.type == elf.SHT_RELA and table.name in (".rela.plt", ".rela.dyn")
        for entry in file.relocations(table, len(symbols))
        if entry.type in _GOT_RELOCATIONS
    }
    stubs = {}
    for section in file.sections:
        if section.name.startswith(".plt") and section.type == elf.SHT_PROGBITS:
            start = section.address
            for instruction in iced.Decoder(64, file.contents(section), ip=section.address):
                if instruction.is_jmp_near_indirect and instruction.ip_rel_memory_address in slots:
                    stubs[start] = slots[instruction.ip_rel_memory_address]
                if instruction.mnemonic != iced.Mnemonic.ENDBR64:
                    start = instruction.next_ip
    return slots | stubs
