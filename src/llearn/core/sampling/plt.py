"""Name the GOT slots and the PLT stubs through which x86-64 code calls other files."""

from collections.abc import Mapping

import iced_x86 as iced

from llearn.core.llvm import elf
from llearn.core.llvm.elf import ElfFile, ElfSection

_GOT_RELOCATIONS = (6, 7)  # R_X86_64_GLOB_DAT and R_X86_64_JUMP_SLOT


def plt_sections(file: ElfFile) -> list[ElfSection]:
    """The sections that hold stubs."""
    return [
        section
        for section in file.sections
        if section.name.startswith((".plt", ".iplt")) and section.type == elf.SHT_PROGBITS
    ]


def got_slots(file: ElfFile) -> dict[int, str]:
    """The imported symbol that each GOT slot stands for, by address."""
    symbols = file.symbols(dynamic=True)
    return {
        entry.offset: symbols[entry.symbol].name
        for table in file.sections
        if symbols and table.type == elf.SHT_RELA and table.name in (".rela.plt", ".rela.dyn")
        for entry in file.relocations(table, len(symbols))
        if entry.type in _GOT_RELOCATIONS
    }


def plt_stubs(file: ElfFile, slots: Mapping[int, str]) -> dict[int, str]:
    """The name of the slot through which each stub jumps, by the stub's address."""
    stubs = {}
    for section in plt_sections(file):
        start = section.address
        for instruction in iced.Decoder(64, file.contents(section), ip=section.address):
            if instruction.is_jmp_near_indirect and instruction.ip_rel_memory_address in slots:
                stubs[start] = slots[instruction.ip_rel_memory_address]
            if instruction.mnemonic != iced.Mnemonic.ENDBR64:
                start = instruction.next_ip
    return stubs
