"""Read ELF files of any target, word size and byte order, and the archives that hold them.

A policy search reads thousands of objects, and pyelftools would take longer over each one than
clang takes to compile it. So this module unpacks only the fields that llearn uses.
"""

import mmap
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from llearn.core.llvm.compiler import ARCHIVE_MAGIC, ELF_MAGIC

# These have the names that the ELF specification gives them.
ET_REL = 1
EM_X86_64 = 62
PT_LOAD, PT_NOTE = 1, 4
NT_GNU_BUILD_ID = 3
SHT_PROGBITS, SHT_SYMTAB, SHT_RELA, SHT_NOBITS, SHT_REL = 1, 2, 4, 8, 9
SHT_DYNSYM, SHT_SYMTAB_SHNDX = 11, 18
SHF_ALLOC, SHF_EXECINSTR, SHF_LINK_ORDER = 0x2, 0x4, 0x80
SHN_LORESERVE, SHN_XINDEX = 0xFF00, 0xFFFF
STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_SECTION, STT_FILE = 0, 1, 2, 3, 4
STT_TLS, STT_GNU_IFUNC = 6, 10
STB_LOCAL, STB_GLOBAL, STB_WEAK = 0, 1, 2

_BITS_BY_CLASS = {b"\x01": 32, b"\x02": 64}
_BYTE_ORDERS = {b"\x01": "<", b"\x02": ">"}
_MEMBER_HEADER_BYTES = 60
_ARCHIVE_INDEXES = (b"/", b"/SYM64/", b"__.LIBDEP/")


class _Layouts(NamedTuple):
    """The `struct` formats of one word size. Fields that llearn does not use are padding."""

    word: str
    header: str
    section: str
    symbol: str
    rel: str
    rela: str
    relocation_type_bits: int


_LAYOUTS = {
    32: _Layouts("I", "16xHH12xI12xHH", "IIIIIIIII4x", "IIIBxH", "II", "IIi", 8),
    64: _Layouts("Q", "16xHH20xQ12xHH", "IIQQQQIIQ8x", "IBxHQQ", "QQ", "QQq", 32),
}
# Where the file's header has the offset and the number of the program headers, and one of those.
_SEGMENT_LAYOUTS = {32: ("28xI12xH", "III4xI8xI"), 64: ("32xQ16xH", "I4xQQ8xQ8xQ")}


class ElfError(ValueError):
    """A file is damaged, or is not ELF. The message is a clause to follow `Cannot read FILE:`."""


class ElfSection(NamedTuple):
    """A section's header."""

    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class ElfSegment(NamedTuple):
    """A program header."""

    type: int
    offset: int
    address: int
    size: int
    """How many of its bytes are in the file."""
    alignment: int


class ElfSymbol(NamedTuple):
    """An entry of a symbol table."""

    name: str
    section: int
    """The index of its section. It is 0 if undefined, and negative if absolute or common."""
    type: int
    binding: int
    value: int
    size: int


class ElfRelocation(NamedTuple):
    """A place in a section that the linker will fill with a symbol's address."""

    offset: int
    symbol: int
    """An index into the symbol table."""
    type: int
    addend: int
    """0 in an SHT_REL section, whose addends are in the place itself."""


class ElfFile:
    """An object, a library or a program. Every method raises `ElfError` if it meets damage."""

    def __init__(self, content: bytes | mmap.mmap, name_errors: str = "replace") -> None:
        """`name_errors` says, as for `bytes.decode`, what becomes of a name that is not UTF-8."""
        bits, byte_order = _BITS_BY_CLASS.get(content[4:5]), _BYTE_ORDERS.get(content[5:6])
        if content[:4] != ELF_MAGIC or bits is None or byte_order is None:
            raise _damaged("it does not start with an ELF header")
        self.bits = bits
        self._content = content
        self._byte_order = byte_order
        self._layouts = _LAYOUTS[bits]
        self._name_errors = name_errors
        header = self.unpack(self._layouts.header, 0)
        self.type, self.machine, self._section_table, section_count, names_index = header
        self.sections = self._read_sections(section_count, names_index)

    def section(self, index: int) -> ElfSection:
        """The section that another section or a symbol refers to."""
        if not 0 <= index < len(self.sections):
            raise _damaged(f"it has no section {index}")
        return self.sections[index]

    def section_named(self, name: str) -> ElfSection | None:
        """The first section of this name whose bytes are in the file."""
        return next((s for s in self.sections if s.name == name and s.type != SHT_NOBITS), None)

    def segments(self) -> list[ElfSegment]:
        """The program headers. An object has none."""
        header, layout = _SEGMENT_LAYOUTS[self.bits]
        offset, count = self.unpack(header, 0)
        table = self._bytes(offset, count * self._size_of(layout))
        return [ElfSegment(*row) for row in self._rows(layout, table)]

    def contents(self, part: ElfSection | ElfSegment) -> bytes:
        """The bytes of a section or a segment, as they are in the file."""
        return self._bytes(part.offset, part.size)

    def build_id(self) -> bytes:
        """The digest by which the linker identified this build. It is empty if there is none."""
        section = self.section_named(".note.gnu.build-id")
        # A file of debug information keeps its sections in place, but not always its segments.
        for notes in [section] if section else [s for s in self.segments() if s.type == PT_NOTE]:
            position, alignment = notes.offset, 8 if notes.alignment == 8 else 4
            while position < notes.offset + notes.size:
                name_size, size, kind = self.unpack("III", position)
                start = position + 12 + name_size
                start += -start % alignment
                if kind == NT_GNU_BUILD_ID and self._bytes(position + 12, name_size) == b"GNU\0":
                    return self._bytes(start, size)
                position = start + size + -size % alignment
        return b""

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        """Read a `struct` format at an offset in the file, in the file's byte order."""
        layout = self._byte_order + layout
        return struct.unpack(layout, self._bytes(offset, struct.calcsize(layout)))

    def symbols(self, *, dynamic: bool = False) -> list[ElfSymbol]:
        """The entries of the symbol table, or of the dynamic one. A file may lack either."""
        table_type = SHT_DYNSYM if dynamic else SHT_SYMTAB
        table_index = next((i for i, s in enumerate(self.sections) if s.type == table_type), None)
        if table_index is None:
            return []
        table = self.sections[table_index]
        names = self.contents(self.section(table.link))
        extended_indices = self._extended_indices(table_index)
        rows = self._rows(self._layouts.symbol, self.contents(table))
        if self.bits == 32:  # ELF32 has the same fields in another order.
            rows = [(name, info, section, value, size) for name, value, size, info, section in rows]
        symbols = []
        for number, (name, info, section, value, size) in enumerate(rows):
            if section == SHN_XINDEX:
                if number >= len(extended_indices):
                    raise _damaged(f"symbol {number} has no extended section index")
                section = extended_indices[number]
            elif section >= SHN_LORESERVE:
                section = -section  # In a large file, a real section can have this number.
            symbols.append(
                ElfSymbol(self._name(names, name), section, info & 0xF, info >> 4, value, size)
            )
        return symbols

    def relocations(self, section: ElfSection, symbol_count: int) -> list[ElfRelocation]:
        """The entries of an SHT_REL or SHT_RELA section, checked against the number of symbols."""
        layouts, contents = self._layouts, self.contents(section)
        if section.type == SHT_RELA:
            rows = self._rows(layouts.rela, contents)
        else:
            rows = [(offset, info, 0) for offset, info in self._rows(layouts.rel, contents)]
        type_bits = layouts.relocation_type_bits
        type_mask = (1 << type_bits) - 1
        if any(info >> type_bits >= symbol_count for _, info, _ in rows):
            raise _damaged(f"{section.name} refers to a symbol that does not exist")
        return [
            ElfRelocation(offset, info >> type_bits, info & type_mask, addend)
            for offset, info, addend in rows
        ]

    def with_section_addresses(self, addresses: Mapping[int, int]) -> bytes:
        """A copy of the file in which some sections, given by index, have new addresses."""
        image, word = bytearray(self._content), self._layouts.word
        address_field = self._size_of(f"II{word}")  # It follows the name, the type and the flags.
        for index, address in addresses.items():
            header = self._section_table + index * self._size_of(self._layouts.section)
            struct.pack_into(self._byte_order + word, image, header + address_field, address)
        return bytes(image)

    def _read_sections(self, count: int, names_index: int) -> list[ElfSection]:
        if not self._section_table:
            return []
        layout = self._layouts.section
        # A count or an index too large for the file's header is in the first section's header.
        first = ElfSection("", *self.unpack(layout, self._section_table)[1:])
        count = count or first.size
        if names_index == SHN_XINDEX:
            names_index = first.link
        rows = self._rows(layout, self._bytes(self._section_table, count * self._size_of(layout)))
        if names_index >= len(rows):
            raise _damaged("it has no table of section names")
        names = self.contents(ElfSection("", *rows[names_index][1:]))
        return [ElfSection(self._name(names, name), *fields) for name, *fields in rows]

    def _extended_indices(self, table_index: int) -> list[int]:
        """Each symbol's section, in a file with more sections than 16 bits can number."""
        for section in self.sections:
            if section.type == SHT_SYMTAB_SHNDX and section.link == table_index:
                return [index for (index,) in self._rows("I", self.contents(section))]
        return []

    def _size_of(self, layout: str) -> int:
        return struct.calcsize(self._byte_order + layout)

    def _bytes(self, offset: int, size: int) -> bytes:
        if offset + size > len(self._content):
            raise _damaged(f"it ends before byte {offset + size:,}")
        return self._content[offset : offset + size]

    def _rows(self, layout: str, table: bytes) -> list[tuple[int, ...]]:
        if len(table) % self._size_of(layout):
            raise _damaged("a table ends inside an entry")
        return list(struct.iter_unpack(self._byte_order + layout, table))

    def _name(self, string_table: bytes, offset: int) -> str:
        end = string_table.find(0, offset)
        if end < 0:
            raise _damaged("a name lies outside its string table")
        return string_table[offset:end].decode(errors=self._name_errors)


def archive_members(content: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and bytes of each file in an archive. Any other file is one member with no name."""
    if not content.startswith(ARCHIVE_MAGIC):
        yield "", content
        return
    position, long_names = len(ARCHIVE_MAGIC), b""
    while header := content[position : position + _MEMBER_HEADER_BYTES]:
        name, size_field = header[:16].strip(), header[48:58].strip()
        if not size_field.isdigit():
            raise ElfError(f"the archive is damaged at byte {position}")
        start, size = position + _MEMBER_HEADER_BYTES, int(size_field)
        member = content[start : start + size]
        position = start + size + size % 2  # Headers are at even offsets.
        if name == b"//":
            long_names = member
        elif name not in _ARCHIVE_INDEXES:
            if name[1:].isdigit():  # `/123` is an offset into the table of long names.
                name = long_names[int(name[1:]) :].partition(b"\n")[0]
            yield name.rstrip(b"/").decode(errors="replace"), member


def _damaged(detail: str) -> ElfError:
    return ElfError(f"it is not a whole ELF file ({detail})")
