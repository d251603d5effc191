"""Find the functions in x86-64 ELF objects, libraries and programs."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from llearn.core.llvm import elf
from llearn.core.llvm.elf import ElfError, ElfFile, ElfSection

LINE_BYTES = 64
"""The size of a cache line."""
_LEAST_KNOWN_ALIGNMENT = 32
_FUNCTION_TYPES = (elf.STT_FUNC, elf.STT_GNU_IFUNC)
# An object's sections all start at 0. These lay them out with no two touching, and none at 0.
_FIRST_ADDRESS, _SECTION_GAP = 4096, 16
_MACHINE_NAMES = {
    2: "SPARC",
    3: "x86",
    8: "MIPS",
    20: "PowerPC",
    21: "64-bit PowerPC",
    22: "IBM S/390",
    40: "ARM",
    elf.EM_X86_64: "x32",  # Only its 32-bit form is ever refused.
    83: "AVR",
    105: "MSP430",
    183: "AArch64",
    243: "RISC-V",
    258: "LoongArch",
}


class _RelocationSyntax(NamedTuple):
    """How assembly writes one type of relocation."""

    suffix: str = ""
    is_pc_relative: bool = False


_RELOCATION_SYNTAX = {
    2: _RelocationSyntax("", True),  # R_X86_64_PC32
    4: _RelocationSyntax("", True),  # R_X86_64_PLT32
    **dict.fromkeys((9, 41, 42), _RelocationSyntax("@GOTPCREL", True)),
    19: _RelocationSyntax("@TLSGD", True),
    20: _RelocationSyntax("@TLSLD", True),
    21: _RelocationSyntax("@DTPOFF", False),
    22: _RelocationSyntax("@GOTTPOFF", True),
    23: _RelocationSyntax("@TPOFF", False),
}


class NotX86Error(ElfError):
    """The file is ELF, but its code is not for x86-64."""


class Relocation(NamedTuple):
    """A field of an instruction that the linker will fill with a symbol's address."""

    symbol: str
    type: int
    addend: int

    def as_operand(self, bytes_to_end: int) -> str:
        """Write it as assembly does, given the distance from the field to its instruction's end."""
        suffix, is_pc_relative = _RELOCATION_SYNTAX.get(self.type, _RelocationSyntax())
        # The CPU counts from the end of the instruction, and the addend from the field.
        offset = self.addend + bytes_to_end if is_pc_relative else self.addend
        return quoted(self.symbol) + suffix + (f"{offset:+d}" if offset else "")


@dataclass(frozen=True)
class BinaryFunction:
    """A function's machine code, or a stretch of code that no symbol covers."""

    name: str
    address: int
    code: bytes
    line_offset: int | None = None
    """The offset of its first byte in a cache line, unless a linker may yet change that."""

    def line_offset_at(self, address: int) -> int | None:
        """The offset of any of its bytes in a cache line."""
        if self.line_offset is None:
            return None
        return (self.line_offset + address - self.address) % LINE_BYTES


@dataclass
class Binary:
    """The code of one ELF file. An object's sections get addresses as if laid end to end."""

    functions: list[BinaryFunction] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    """The first function symbol at each address."""
    addresses: dict[str, int] = field(default_factory=dict)
    """The address of every function symbol."""
    relocations: dict[int, Relocation] = field(default_factory=dict)
    """An object's relocations, by the address of the field that each one fills."""
    image: bytes = b""
    """The file with its sections at those addresses, so that llvm-symbolizer tells them apart."""


def quoted(symbol: str) -> str:
    """Put quotes around a symbol's name if an assembler needs them."""
    return symbol if re.fullmatch(r"[A-Za-z_.][\w.$]*", symbol, re.ASCII) else f'"{symbol}"'


def read_binary(content: bytes) -> Binary:
    """Read the code of one ELF file. Raise `ElfError` if it is damaged or not for x86-64."""
    file = ElfFile(content, name_errors="backslashreplace")
    if file.machine != elf.EM_X86_64 or file.bits != 64:
        machine = _MACHINE_NAMES.get(file.machine, f"ELF machine {file.machine}")
        raise NotX86Error(f"it is code for {machine}, not x86-64")
    is_object = file.type == elf.ET_REL
    starts = _code_section_addresses(file)
    binary = Binary(image=file.with_section_addresses(starts))
    if is_object:
        # LLVM reads this index without relocating it, and then finds no line for any address.
        binary.image = binary.image.replace(b".debug_aranges\0", b".unused_ranges\0")
    symbols = file.symbols() or file.symbols(dynamic=True)
    sizes_by_section: dict[int, dict[int, int]] = defaultdict(dict)
    for symbol in symbols:
        if symbol.section in starts and symbol.type in _FUNCTION_TYPES:
            address = starts[symbol.section] + symbol.value if is_object else symbol.value
            binary.addresses[symbol.name] = address
            binary.names.setdefault(address, symbol.name)
            sizes = sizes_by_section[symbol.section]
            sizes[address] = max(symbol.size, sizes.get(address, 0))
    for index, start in starts.items():
        section = file.sections[index]
        if section.type == elf.SHT_PROGBITS:
            code = file.contents(section)
            is_placed = not is_object or section.alignment >= _LEAST_KNOWN_ALIGNMENT
            origin = start if is_object else 0
            for name, low, high in _split(section, start, sizes_by_section[index], binary.names):
                line_offset = (low - origin) % LINE_BYTES if is_placed else None
                function = BinaryFunction(name, low, code[low - start : high - start], line_offset)
                binary.functions.append(function)
    if is_object:
        binary.relocations = _code_relocations(file, symbols, starts)
    return binary


def _code_section_addresses(file: ElfFile) -> dict[int, int]:
    """The address of each executable section, by its index."""
    addresses, free_address = {}, _FIRST_ADDRESS
    for index, section in enumerate(file.sections):
        if not section.flags & elf.SHF_EXECINSTR:
            continue
        addresses[index] = free_address if file.type == elf.ET_REL else section.address
        free_address += section.size + _SECTION_GAP
        if addresses[index] + section.size >= 1 << 64:
            raise ElfError(f"its section {section.name} does not fit in the address space")
    return addresses


def _split(
    section: ElfSection, start: int, sizes: dict[int, int], names: dict[int, str]
) -> list[tuple[str, int, int]]:
    """The name, start and end of each function in a section. `sizes` has their sizes by address.

    Code that no symbol covers is named by its section and offset.
    """
    end = start + section.size
    entries = sorted(address for address in sizes if start <= address < end)
    cuts = {start, end, *entries}
    for address, next_entry in itertools.pairwise([*entries, end]):
        if sizes[address]:  # A symbol without a size reaches to the next one.
            cuts.add(min(address + sizes[address], next_entry))
    return [
        (names.get(low, f"{section.name}+{low - start:#x}"), low, high)
        for low, high in itertools.pairwise(sorted(cuts))
    ]


def _code_relocations(
    file: ElfFile, symbols: list[elf.ElfSymbol], starts: dict[int, int]
) -> dict[int, Relocation]:
    """The relocations of an object's executable sections, by address."""
    names = [
        file.section(symbol.section).name if symbol.type == elf.STT_SECTION else symbol.name
        for symbol in symbols
    ]
    relocations = {}
    for table in file.sections:
        if table.type == elf.SHT_RELA and table.info in starts:
            for entry in file.relocations(table, len(symbols)):
                address = starts[table.info] + entry.offset
                relocations[address] = Relocation(names[entry.symbol], entry.type, entry.addend)
    return relocations
