"""Divide a program's bytes between flash and RAM, by what they hold.

Flash is all that has to be stored, as in the `text` and `data` columns of `size`. RAM is all that
is written or copied at run time, with one thread's thread-local data and any stack or heap that the
linker script reserves. So initialised data is in both. Padding between sections is in neither.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from llearn.core.llvm import elf
from llearn.core.llvm.elf import ElfFile, ElfSection

KINDS = frozendict(
    code="code",
    constants="constants",
    unwind="unwind tables",
    data="initialised data",
    other="other, such as dynamic tables",
    zeroed="zeroed and reserved data",
)
"""Each kind of content, with its caption."""

_SHF_WRITE, _SHF_TLS, _PT_LOAD, _EM_AVR = 0x1, 0x400, 1, 83
_UNWIND = re.compile(r"\.(eh_frame|ARM\.ex(idx|tab)|gcc_except_table|sframe)")
_TABLES = re.compile(r"\.(interp|got|ctors|dtors|(pre)?init_array|fini_array|note)\b")
_VARIABLES = re.compile(r"\.s?(data|bss)\b(?!\.rel\.ro)")
# Sections that are farther apart than this are in different memories.
_GAP_BETWEEN_MEMORIES = 4 << 20
# AVR's linker scripts lay its several address spaces end to end.
_AVR_RAM, _AVR_EEPROM_AND_FUSES = range(0x800000, 0x810000), range(0x810000, 0x860000)
_AVR_RAM_SECTIONS = re.compile(r"\.(data|bss|noinit|rodata)")
# Where an ELF header has the program headers' offset and count, and those headers' type, file
# offset, address, load address and size in the file.
_SEGMENT_LAYOUTS = frozendict({32: ("28xI12xH", "IIIII12x"), 64: ("32xQ16xH", "I4xQQQQ16x")})
_SEGMENT_HEADER_BYTES = frozendict({32: 32, 64: 56})


class Memory(NamedTuple):
    """The bytes of each of the `KINDS` in a program."""

    flash: Counter[str]
    ram: Counter[str]

    @classmethod
    def of(cls, program: bytes) -> Memory:
        """Weigh an ELF program or object."""
        file = ElfFile(program)
        sections, in_ram = _loaded_sections(file), sections_in_ram(file)
        memory = cls(Counter(), Counter())
        for section in sections:
            kind = _kind_of(section, is_in_ram=section in in_ram)
            if is_stored(section, file):
                memory.flash[kind] += section.size
            if section in in_ram and not _is_reserved_elsewhere(section, sections):
                memory.ram[kind] += section.size
        return memory


def is_stored(section: ElfSection, file: ElfFile) -> bool:
    """Whether a section takes flash. clang fills `.noinit`, but linker scripts do not load it."""
    is_left_out = file.type == elf.ET_REL and section.name.startswith(".noinit")
    return section.type != elf.SHT_NOBITS and not is_left_out


def sections_in_ram(file: ElfFile) -> set[ElfSection]:
    """The sections of a program or an object that take RAM."""
    sections = _loaded_sections(file)
    if file.machine != _EM_AVR:
        return _changing_or_copied(file, sections)
    if file.type == elf.ET_REL:
        return {section for section in sections if _AVR_RAM_SECTIONS.match(section.name)}
    return {section for section in sections if section.address in _AVR_RAM}


def _loaded_sections(file: ElfFile) -> list[ElfSection]:
    sections = [s for s in file.sections if s.flags & elf.SHF_ALLOC and s.size]
    if file.machine == _EM_AVR:
        return [section for section in sections if section.address not in _AVR_EEPROM_AND_FUSES]
    # lld fills the rest of a page with this, so it would grow by whatever the code saves.
    return [section for section in sections if section.name != ".relro_padding"]


def _kind_of(section: ElfSection, *, is_in_ram: bool) -> str:
    if section.type == elf.SHT_NOBITS:
        return "zeroed"
    if _UNWIND.match(section.name):
        return "unwind"
    if _VARIABLES.match(section.name):
        return "data"  # A script may put functions that run in RAM here, and so make it executable.
    if section.flags & elf.SHF_EXECINSTR:
        return "code"
    if section.type != elf.SHT_PROGBITS or _TABLES.match(section.name):
        return "other"
    is_variable = is_in_ram and section.flags & _SHF_WRITE and section.name != ".data.rel.ro"
    return "data" if is_variable else "constants"


def _changing_or_copied(file: ElfFile, sections: list[ElfSection]) -> set[ElfSection]:
    """The sections that are copied, and those that are writable or empty and not in flash."""
    copied_bytes = list(_copied_segments(file))
    copied = {
        section
        for section in sections
        if section.type != elf.SHT_NOBITS and any(section.offset in part for part in copied_bytes)
    }
    # Scripts leave tables such as .init_array in flash, though those are marked as writable.
    flash = max(_memories(sections), key=lambda part: _code_bytes(set(part) - copied), default=[])
    if file.type == elf.ET_REL or any(_VARIABLES.match(section.name) for section in flash):
        flash = []  # The code is in the same memory as the variables, or has no place yet.
    changing = {s for s in sections if s.flags & _SHF_WRITE or s.type == elf.SHT_NOBITS}
    return copied | changing.difference(flash) | {s for s in sections if s.flags & _SHF_TLS}


def _copied_segments(file: ElfFile) -> Iterator[range]:
    """The parts of the file that are stored at one address and used at another."""
    header_layout, segment_layout = _SEGMENT_LAYOUTS[file.bits]
    table, count = file.unpack(header_layout, 0)
    for number in range(count):
        header = table + number * _SEGMENT_HEADER_BYTES[file.bits]
        kind, offset, address, load_address, size = file.unpack(segment_layout, header)
        if kind == _PT_LOAD and address != load_address:
            yield range(offset, offset + size)


def _memories(sections: list[ElfSection]) -> list[list[ElfSection]]:
    """Group the sections that lie near one another."""
    groups: list[list[ElfSection]] = []
    end = -_GAP_BETWEEN_MEMORIES
    for section in sorted(sections, key=lambda each: each.address):
        if section.address - end >= _GAP_BETWEEN_MEMORIES:
            groups.append([])
        groups[-1].append(section)
        end = max(end, section.address + section.size)
    return groups


def _code_bytes(sections: set[ElfSection]) -> int:
    return sum(section.size for section in sections if section.flags & elf.SHF_EXECINSTR)


def _is_reserved_elsewhere(section: ElfSection, sections: list[ElfSection]) -> bool:
    """Whether this is .tbss, and lies in other zeroed data, as firmware's one thread has it."""
    if section.type != elf.SHT_NOBITS or not section.flags & _SHF_TLS:
        return False
    zeroed = (s for s in sections if s.type == elf.SHT_NOBITS and not s.flags & _SHF_TLS)
    return any(0 <= other.address - section.address < section.size for other in zeroed)
