"""Weigh ELF files of any target, and the functions in them.

A search reads thousands of objects, and pyelftools would take longer over each than clang.
"""

import bisect
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from llearn.core import UserError
from llearn.core.llvm.compiler import ELF_MAGIC

_SYMBOLS, _RELA, _NO_BITS, _REL, _DYNAMIC_SYMBOLS = 2, 4, 8, 9, 11
_ALLOCATED, _EXECUTABLE, _LINK_ORDER = 2, 4, 0x80
_FUNCTION, _OBJECT, _THREAD_OBJECT = 2, 1, 6
_LOCAL, _GLOBAL, _WEAK = 0, 1, 2
_INDEX_ENTRY_BYTES = 8  # In .eh_frame_hdr, which the linker adds.
_OUTLINED = "OUTLINED_FUNCTION_"
_FOR_A_FUNCTION = (".rodata.", ".gcc_except_table.", ".ARM.extab.text.")


class Size(NamedTuple):
    """Bytes that are loaded: code, unwind tables and data. `text` is the code."""

    allocated: int = 0
    text: int = 0


@dataclass
class Atom:
    """A function with its tables, or a variable: what a linker keeps or drops as one."""

    size: int = 0
    text: int = 0
    is_local: bool = True
    is_weak: bool = False
    aliases: list[str] = field(default_factory=list)
    references: set[str] = field(default_factory=set)


class _Section(NamedTuple):
    name: str
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int

    @property
    def weight(self) -> int:
        return self.size if self.flags & _ALLOCATED and self.type != _NO_BITS else 0


class Symbol(NamedTuple):
    name: str
    section: int
    type: int
    binding: int
    size: int


class Elf:
    """An object or a linked file."""

    def __init__(self, content: bytes) -> None:
        if not content.startswith(ELF_MAGIC):
            raise UserError("The compiler or linker made no ELF file.", "Use an ELF target.")
        self._content, self._is_wide = content, content[4] == 2
        self._order = "<" if content[5] == 1 else ">"
        layout = self._order + ("IIQ8xQQII16x" if self._is_wide else "III4xIIII8x")
        header = self._order + ("40xQ12xHH" if self._is_wide else "32xI12xHH")
        start, count, names = struct.unpack_from(header, content)
        # Numbers that do not fit the header are in the first section's.
        *_, more, far_names, _ = struct.unpack_from(layout, content, start)
        end = start + (count or more) * struct.calcsize(layout)
        rows = list(struct.iter_unpack(layout, content[start:end]))
        strings = rows[far_names or names][3]
        self._sections = [_Section(self._string(strings + row[0]), *row[1:]) for row in rows]

    def size(self) -> Size:
        """The whole file's."""
        code = (section.weight for section in self._sections if section.flags & _EXECUTABLE)
        return Size(sum(section.weight for section in self._sections), sum(code))

    def symbols(self, *, dynamic: bool = False) -> list[Symbol]:
        """All the entries of a symbol table. Section 0 is that of undefined ones."""
        kind = _DYNAMIC_SYMBOLS if dynamic else _SYMBOLS
        layout = "IBxH8xQ" if self._is_wide else "I4xIBxH"
        symbols = []
        for table in (section for section in self._sections if section.type == kind):
            strings = self._sections[table.link].offset
            for name, *fields in self._rows(table, layout):
                info, section, size = fields if self._is_wide else (*fields[1:], fields[0])
                symbols.append(
                    Symbol(self._string(strings + name), section, info & 15, info >> 4, size)
                )
        return symbols

    def function_sizes(self) -> dict[str, int]:
        """The bytes of each function's code."""
        return {s.name: s.size for s in self.symbols() if s.type == _FUNCTION and s.section}

    def promises(self) -> set[str]:
        """What others rely on: symbols that are exported and not weak, and their unwind tables."""
        exported = {s.name for s in self.symbols() if s.section and s.binding == _GLOBAL}
        tables = {
            s.name for s in self._sections if s.name in (".eh_frame", ".ARM.exidx") and s.size
        }
        return exported | tables if exported else set()

    def atoms(self) -> dict[str, Atom]:
        """Split an object with a section for each function and variable. `""` has the rest."""
        symbols = self.symbols()
        atoms, owners = self._owners(symbols)
        for section, owner in zip(self._sections, owners, strict=True):
            if section.type in (_REL, _RELA) and self._sections[section.info].weight:
                targets = [
                    (offset, owners[s.section] if 0 < s.section < len(owners) else s.name)
                    for offset, s in ((o, symbols[n]) for o, n in self._relocations(section))
                ]
                if self._sections[section.info].name == ".eh_frame":
                    self._share_frames(self._sections[section.info], dict(targets), atoms)
                else:
                    atoms[owners[section.info]].references.update(name for _, name in targets)
            elif section.name != ".eh_frame":
                atoms[owner].size += section.weight
                atoms[owner].text += section.weight if section.flags & _EXECUTABLE else 0
        for name in [name for name in atoms if name.startswith(_OUTLINED)]:
            # Or else a function would seem to gain all that the outliner moved out of it.
            outlined = atoms.pop(name)
            users = [atom for atom in atoms.values() if name in atom.references] or [atoms[""]]
            for number, user in enumerate(users):
                user.size += (outlined.size + number) // len(users)
                user.references |= outlined.references
        return atoms

    def _owners(self, symbols: list[Symbol]) -> tuple[dict[str, Atom], list[str]]:
        atoms, owners = {"": Atom()}, [""] * len(self._sections)
        named = (s for s in symbols if s.type in (_FUNCTION, _OBJECT, _THREAD_OBJECT))
        for symbol in (s for s in named if 0 < s.section < len(owners)):
            if self._sections[symbol.section].name.endswith(f".{symbol.name}"):
                owners[symbol.section] = symbol.name
                atoms[symbol.name] = Atom(0, 0, symbol.binding == _LOCAL, symbol.binding == _WEAK)
        for symbol in (s for s in symbols if s.binding != _LOCAL and 0 < s.section < len(owners)):
            if symbol.name not in atoms:
                atoms[owners[symbol.section]].aliases.append(symbol.name)
        for number, section in enumerate(self._sections):
            names = (section.name.removeprefix(prefix) for prefix in _FOR_A_FUNCTION)
            linked = owners[section.link] if section.flags & _LINK_ORDER else ""
            owners[number] = owners[number] or linked or next((n for n in names if n in atoms), "")
        return atoms, owners

    def _share_frames(
        self, frames: _Section, targets: dict[int, str], atoms: dict[str, Atom]
    ) -> None:
        """A frame description belongs to the function that its first relocation names."""
        offsets, start = sorted(targets), 0
        while start < frames.size:
            length, is_description = struct.unpack_from(
                f"{self._order}II", self._content, frames.offset + start
            )
            if is_description:
                owner = targets[offsets[bisect.bisect_left(offsets, start)]]
                atoms.get(owner, atoms[""]).size += 4 + length + _INDEX_ENTRY_BYTES
            start += 4 + length

    def _relocations(self, section: _Section) -> list[tuple[int, int]]:
        """The offset and the symbol of each."""
        layout, addend, shift = ("QQ", "8x", 32) if self._is_wide else ("II", "4x", 8)
        rows = self._rows(section, layout + addend * (section.type == _RELA))
        return [(offset, info >> shift) for offset, info in rows]

    def _rows(self, section: _Section, layout: str) -> list[tuple[int, ...]]:
        content = self._content[section.offset : section.offset + section.size]
        return list(struct.iter_unpack(self._order + layout, content))

    def _string(self, offset: int) -> str:
        return self._content[offset : self._content.index(0, offset)].decode(errors="replace")
