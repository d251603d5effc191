"""Measure the size of ELF files of any target, and of each function and variable in them."""

import bisect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from llearn.core import UserError
from llearn.core.llvm import elf
from llearn.core.llvm.compiler import ELF_MAGIC
from llearn.core.llvm.elf import ElfError, ElfFile, ElfRelocation, ElfSection, ElfSymbol

_REST = ""
"""The name of the atom that holds whatever belongs to no one function or variable."""
_EH_FRAME = ".eh_frame"
_UNWIND_TABLES = (_EH_FRAME, ".ARM.exidx")
# For each frame description, the linker adds an entry to .eh_frame_hdr.
_EH_FRAME_HDR_ENTRY_BYTES = 8
# AArch64's shared prologues have the same prefix, but are named for their registers.
_OUTLINED = re.compile(r"OUTLINED_FUNCTION_\d")
# A section with one of these before a function's name holds its jump tables or exception tables.
_TABLE_PREFIXES = (".rodata.", ".gcc_except_table.", ".ARM.extab.text.")
_EM_RISCV, _R_RISCV_CALL_PLT, _R_RISCV_RELAX = 243, 19, 51
_ATOM_TYPES = (elf.STT_FUNC, elf.STT_OBJECT, elf.STT_TLS)


class Size(NamedTuple):
    """How many bytes of a file are loaded into memory."""

    allocated: int = 0
    """Code, unwind tables and data. Zero-filled data takes no room in the file, and is left out."""
    text: int = 0
    """Code alone."""


@dataclass
class Atom:
    """A function with its tables, or a variable: the unit that a linker keeps or drops."""

    size: int = 0
    text: int = 0
    """How many of its bytes are code."""
    is_local: bool = True
    is_weak: bool = False
    aliases: list[str] = field(default_factory=list)
    """The other non-local symbols that it defines."""
    references: set[str] = field(default_factory=set)
    """The atoms and undefined symbols that its relocations refer to."""


@contextmanager
def _damage_as_user_error() -> Iterator[None]:
    try:
        yield
    except ElfError as error:
        cause = f"Cannot read what the compiler or linker made: {error}."
        raise UserError(cause, "Check the command that made it, and the free space.") from None


class Elf:
    """An object or a linked file."""

    @_damage_as_user_error()
    def __init__(self, content: bytes) -> None:
        if not content.startswith(ELF_MAGIC):
            raise UserError("The compiler or linker made no ELF file.", "Use an ELF target.")
        self._file = ElfFile(content)
        self._sections = self._file.sections

    def size(self) -> Size:
        """The size of the whole file once it is loaded."""
        return Size(sum(map(_loaded_bytes, self._sections)), sum(map(_code_bytes, self._sections)))

    @_damage_as_user_error()
    def symbols(self, *, dynamic: bool = False) -> list[ElfSymbol]:
        """The entries of the symbol table, or of the dynamic one."""
        return self._file.symbols(dynamic=dynamic)

    def function_sizes(self) -> dict[str, int]:
        """The bytes of code of each function that the file defines."""
        return {s.name: s.size for s in self.symbols() if s.type == elf.STT_FUNC and s.section}

    def folded_functions(self) -> dict[str, str]:
        """In a linked file, each function that shares another's code, with the first of those."""
        first_at: dict[int, str] = {}
        functions = (s for s in self.symbols() if s.type == elf.STT_FUNC and s.section and s.size)
        pairs = ((stable_name(s.name), s.value) for s in functions)
        firsts = {name: first_at.setdefault(address, name) for name, address in pairs}
        return {name: first for name, first in firsts.items() if name != first}

    def interface(self) -> set[str]:
        """What other objects rely on: the strong global symbols, and their unwind sections."""
        exported = {s.name for s in self.symbols() if s.section and s.binding == elf.STB_GLOBAL}
        if not exported:
            return set()
        return exported | {s.name for s in self._sections if s.name in _UNWIND_TABLES and s.size}

    @_damage_as_user_error()
    def atoms(self, *, is_linked: bool = False) -> dict[str, Atom]:
        """Split an object into atoms, by name. The one called `""` holds all that is left over.

        The object must have been compiled with -ffunction-sections and -fdata-sections. With
        `is_linked`, a call counts at the size to which the linker will probably shorten it.
        """
        symbols = self.symbols()
        atoms, owners = self._empty_atoms(symbols)
        # What a relocation against each symbol refers to: an atom, or a name defined elsewhere.
        referents = [owners[s.section] if self._is_in_section(s) else s.name for s in symbols]
        for section, owner in zip(self._sections, owners, strict=True):
            is_relocations = section.type in (elf.SHT_REL, elf.SHT_RELA)
            if is_relocations and _loaded_bytes(relocated := self._file.section(section.info)):
                relocations = self._file.relocations(section, len(symbols))
                targets = [(entry.offset, referents[entry.symbol]) for entry in relocations]
                if relocated.name == _EH_FRAME:
                    self._charge_unwind_entries(relocated, dict(targets), atoms)
                else:
                    atom = atoms[owners[section.info]]
                    atom.references.update(name for _, name in targets)
                    if is_linked and self._file.machine == _EM_RISCV:
                        atom.size -= _bytes_saved_by_relaxing(relocations)
            elif section.name != _EH_FRAME:
                atoms[owner].size += _loaded_bytes(section)
                atoms[owner].text += _code_bytes(section)
        _charge_outlined_to_callers(atoms)
        return {stable_name(name): atom for name, atom in atoms.items()}

    def _is_in_section(self, symbol: ElfSymbol) -> bool:
        return 0 < symbol.section < len(self._sections)

    def _empty_atoms(self, symbols: list[ElfSymbol]) -> tuple[dict[str, Atom], list[str]]:
        """The atoms, still without sizes, and for each section the name of its atom."""
        atoms, owners = {_REST: Atom()}, [_REST] * len(self._sections)
        defined = list(filter(self._is_in_section, symbols))
        for symbol in defined:
            has_own_section = self._sections[symbol.section].name.endswith(f".{symbol.name}")
            if symbol.type in _ATOM_TYPES and has_own_section:
                owners[symbol.section] = symbol.name
                atoms[symbol.name] = Atom(
                    is_local=symbol.binding == elf.STB_LOCAL, is_weak=symbol.binding == elf.STB_WEAK
                )
        for symbol in defined:
            if symbol.binding != elf.STB_LOCAL and symbol.name not in atoms:
                atoms[owners[symbol.section]].aliases.append(symbol.name)
        # A function's tables are in sections that link to its section, or that have its name.
        for index, section in enumerate(self._sections):
            if owners[index] == _REST and section.flags & elf.SHF_LINK_ORDER:
                owners[index] = owners[section.link]
            if owners[index] == _REST:
                names = (section.name.removeprefix(prefix) for prefix in _TABLE_PREFIXES)
                owners[index] = next((name for name in names if name in atoms), _REST)
        return atoms, owners

    def _charge_unwind_entries(
        self, eh_frame: ElfSection, targets: dict[int, str], atoms: dict[str, Atom]
    ) -> None:
        """Add each frame description's bytes to the function that its first relocation names."""
        offsets, start = sorted(targets), 0
        while start < eh_frame.size:
            length, cie_pointer = self._file.unpack("II", eh_frame.offset + start)
            entry_bytes = 4 + length  # The length leaves out its own field.
            if cie_pointer:  # An entry without one is a CIE, which many functions share.
                function = targets[offsets[bisect.bisect_left(offsets, start)]]
                atoms.get(function, atoms[_REST]).size += entry_bytes + _EH_FRAME_HDR_ENTRY_BYTES
            start += entry_bytes


def stable_name(symbol: str) -> str:
    """A symbol's name without its module's hash, which ThinLTO adds when it exports a local."""
    return symbol.partition(".llvm.")[0]


def _bytes_saved_by_relaxing(relocations: list[ElfRelocation]) -> int:
    """On RISC-V a call takes two instructions, of which the linker drops one if it may."""
    calls = {entry.offset for entry in relocations if entry.type == _R_RISCV_CALL_PLT}
    return 4 * sum(entry.type == _R_RISCV_RELAX and entry.offset in calls for entry in relocations)


def _loaded_bytes(section: ElfSection) -> int:
    return section.size if section.flags & elf.SHF_ALLOC and section.type != elf.SHT_NOBITS else 0


def _code_bytes(section: ElfSection) -> int:
    return _loaded_bytes(section) if section.flags & elf.SHF_EXECINSTR else 0


def _charge_outlined_to_callers(atoms: dict[str, Atom]) -> None:
    """Divide the bytes of each function that the machine outliner made among its callers.

    Otherwise a caller would seem to have saved all the code that was only moved out of it.
    """
    for name in list(filter(_OUTLINED.match, atoms)):
        outlined = atoms.pop(name)
        callers = [atom for atom in atoms.values() if name in atom.references] or [atoms[_REST]]
        for number, caller in enumerate(callers):
            # Adding the caller's number makes the rounded shares sum to the whole.
            caller.size += (outlined.size + number) // len(callers)
            caller.references |= outlined.references
