"""Find the functions in x86-64 ELF objects, archives, libraries and programs."""

import io
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from llearn.core.llvm.compiler import ARCHIVE_MAGIC

# pyelftools takes 30 microseconds an entry, so these two long tables are read as arrays.
_SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("_", "u1"), ("in", "<u2"), ("at", "<u8"), ("size", "<u8")]
)
_RELOCATION = np.dtype([("offset", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_FUNCTION_TYPES, _SECTION_TYPE = (2, 10), 3
_IN_EXTENDED_TABLE = 0xFFFF
_ADDRESS_FIELD = slice(16, 24)
_MEMBER_HEADER = 60
_SYMBOL_INDEXES = (b"/", b"/SYM64/", b"__.LIBDEP/")
# By relocation type: how an assembler spells it, and whether it is from the instruction's end.
_SPELLINGS = {
    **dict.fromkeys((2, 4), ("", True)),
    **dict.fromkeys((9, 41, 42), ("@GOTPCREL", True)),
    19: ("@TLSGD", True),
    20: ("@TLSLD", True),
    21: ("@DTPOFF", False),
    22: ("@GOTTPOFF", True),
    23: ("@TPOFF", False),
}


class NotX86Error(ValueError):
    """The file is not ELF code for x86-64."""


class Relocation(NamedTuple):
    """A place that the linker will fill."""

    symbol: str
    type: int
    addend: int

    def spelled(self, bytes_to_end: int) -> str:
        """The operand as it was in the assembly, given where its instruction ends."""
        suffix, from_end = _SPELLINGS.get(self.type, ("", False))
        offset = self.addend + bytes_to_end * from_end
        return quoted(self.symbol) + suffix + (f"{offset:+d}" if offset else "")


@dataclass(frozen=True)
class Function:
    """A run of machine code with a name."""

    name: str
    address: int
    code: bytes


@dataclass
class Binary:
    """The code of one ELF file. In an object, sections get addresses as if laid end to end."""

    functions: list[Function] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    addresses: dict[str, int] = field(default_factory=dict)
    relocations: dict[int, Relocation] = field(default_factory=dict)
    image: bytes = b""
    """The file with those addresses written in, by which llvm-symbolizer can tell them apart."""


def quoted(symbol: str) -> str:
    """Spell a symbol for an assembler."""
    return symbol if re.fullmatch(r"[A-Za-z_.][\w.$]*", symbol, re.ASCII) else f'"{symbol}"'


def members(content: bytes) -> Iterator[tuple[str, bytes]]:
    """The files in an archive, with their names. Any other file is its own one member."""
    if not content.startswith(ARCHIVE_MAGIC):
        yield "", content
        return
    position, long_names = len(ARCHIVE_MAGIC), b""
    while header := content[position : position + _MEMBER_HEADER]:
        name, size = header[:16].strip(), header[48:58].strip()
        if not size.isdigit():
            raise NotX86Error(f"the archive is damaged at byte {position}")
        member = content[position + _MEMBER_HEADER : position + _MEMBER_HEADER + int(size)]
        position += _MEMBER_HEADER + int(size) + int(size) % 2
        if name == b"//":
            long_names = member
        elif name not in _SYMBOL_INDEXES:
            name = long_names[int(name[1:]) :].split(b"\n")[0] if name[1:].isdigit() else name
            yield name.rstrip(b"/").decode(errors="replace"), member


def read_binary(content: bytes) -> Binary:
    """Read one ELF file. Code that no symbol covers is named by its section and offset."""
    try:
        elf = ELFFile(io.BytesIO(content))
        if elf["e_machine"] != "EM_X86_64" or elf.elfclass != 64:
            raise NotX86Error(f"it is code for {elf.get_machine_arch()}, not x86-64")
        return _Reader(elf, content).read()
    except NotX86Error:
        raise
    except (ELFError, ValueError, IndexError, OverflowError) as error:
        raise NotX86Error(f"it is not a whole ELF file ({error})") from None


class _Reader:
    def __init__(self, elf: ELFFile, content: bytes) -> None:
        self.elf, self.content = elf, content
        self.sections: list[Any] = list(elf.iter_sections())
        self.is_object = elf["e_type"] == "ET_REL"
        code = [i for i, s in enumerate(self.sections) if s["sh_flags"] & SH_FLAGS.SHF_EXECINSTR]
        ends = itertools.accumulate((self.sections[i]["sh_size"] + 16 for i in code), initial=4096)
        laid = ends if self.is_object else (self.sections[i]["sh_addr"] for i in code)
        self.starts = dict(zip(code, laid, strict=False))

    def read(self) -> Binary:
        binary = Binary(image=self._image())
        symbols, names = self._symbols()
        spans: dict[int, dict[int, int]] = defaultdict(dict)
        for (_, info, _, section, value, size), name in zip(symbols, names, strict=True):
            if section in self.starts and info & 15 in _FUNCTION_TYPES:
                address = value + self.starts[section] * self.is_object
                binary.addresses[name] = address
                binary.names.setdefault(address, name)
                spans[section][address] = max(size, spans[section].get(address, 0))
        for section in self.starts:
            binary.functions += self._functions(section, spans[section], binary.names)
        for table in self.sections if self.is_object else []:
            if table["sh_type"] == "SHT_RELA" and (start := self.starts.get(table["sh_info"])):
                for offset, kind, symbol, addend in np.frombuffer(
                    table.data(), _RELOCATION
                ).tolist():
                    binary.relocations[start + offset] = Relocation(names[symbol], kind, addend)
        return binary

    def _symbols(self) -> tuple[list[list[int]], list[str]]:
        tables = {section["sh_type"]: section for section in self.sections}
        table = tables.get("SHT_SYMTAB", tables.get("SHT_DYNSYM"))
        if table is None:
            return [], []
        strings = self.sections[table["sh_link"]].data()
        symbols = [list(symbol) for symbol in np.frombuffer(table.data(), _SYMBOL).tolist()]
        if extended := tables.get("SHT_SYMTAB_SHNDX"):
            for symbol, index in zip(symbols, np.frombuffer(extended.data(), "<u4"), strict=True):
                symbol[3] = int(index) if symbol[3] == _IN_EXTENDED_TABLE else symbol[3]
        names = [
            self.sections[section].name
            if info & 15 == _SECTION_TYPE
            else strings[name : strings.index(0, name)].decode(errors="backslashreplace")
            for name, info, _, section, *_ in symbols
        ]
        return symbols, names

    def _functions(
        self, index: int, sizes: dict[int, int], names: dict[int, str]
    ) -> list[Function]:
        section, start = self.sections[index], self.starts[index]
        data = section.data() if section["sh_type"] == "SHT_PROGBITS" else b""
        entries = sorted(address for address in sizes if start <= address < start + len(data))
        cuts = {start, *entries}
        for address, following in itertools.pairwise([*entries, start + len(data)]):
            cuts.add(min(address + sizes[address], following) if sizes[address] else following)
        return [
            Function(
                names.get(low, f"{section.name}+{low - start:#x}"),
                low,
                data[low - start : high - start],
            )
            for low, high in itertools.pairwise(sorted(cuts | {start + len(data)}))
        ]

    def _image(self) -> bytes:
        image = bytearray(self.content)
        for index, start in self.starts.items():
            header = memoryview(image)[self.elf["e_shoff"] + index * self.elf["e_shentsize"] :]
            header[_ADDRESS_FIELD] = start.to_bytes(8, "little")
        return bytes(image)
