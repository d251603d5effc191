"""A program or a library that ran: its functions, its code and its unwind rules, by address."""

import bisect
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from llearn.core.llvm import elf
from llearn.core.llvm.elf import ElfError, ElfFile, ElfSection, ElfSegment, ElfSymbol
from llearn.core.sampling.debug_files import find_debug_file, has_lines
from llearn.core.sampling.eh_frame import AT_ENTRY, NO_RULE, UnwindRule, UnwindTable
from llearn.core.sampling.plt import got_slots, plt_sections, plt_stubs

_CODE_SYMBOLS = (elf.STT_FUNC, elf.STT_GNU_IFUNC, elf.STT_NOTYPE)
_LONGEST_STUB_BYTES = 16


class ImageFunction(NamedTuple):
    """A function, or a stretch of code that no symbol covers."""

    symbol: str
    """As in the symbol table, or like `memcpy@plt`, or like `libc.so.6+0x16d5c0` if unnamed."""
    start: int
    size: int
    is_named: bool
    source: str
    """For a local symbol, the name of the source file that the symbol table gives."""


class Image:
    """A linked ELF file. Addresses are the file's own, as `nm` prints them."""

    def __init__(self, path: Path, file: ElfFile, mapped_path: Path) -> None:
        """`file` was read from `path`, which may be a copy of the file at `mapped_path`."""
        self.path = path
        self.name = mapped_path.name
        self.is_x86_64 = file.machine == elf.EM_X86_64 and file.bits == 64
        self.file = file
        self._segments = [segment for segment in file.segments() if segment.type == elf.PT_LOAD]
        self._stub_ranges = [range(s.address, s.address + s.size) for s in plt_sections(file)]
        is_complete = has_lines(file) and file.section_named(".symtab")
        separate = None if is_complete else find_debug_file(file, mapped_path)
        self.debug_path, self._debug_file = separate or (path, file)
        self.has_symbols = bool(self._debug_file.section_named(".symtab"))
        self.has_lines = has_lines(self._debug_file)

    def function_at(self, address: int) -> ImageFunction:
        """The function that has this address. For a return address, ask about the byte before."""
        functions = self._functions
        index = bisect.bisect_right(functions, address, key=lambda function: function.start)
        before = functions[index - 1] if index else ImageFunction("", 0, 0, False, "")
        if address < before.start + before.size:
            return before
        extent, section = self._unwind_table.extent_at(address), self._section_at(address)
        start = max(extent.start, section.start, before.start + before.size)
        end = min(extent.stop, section.stop, *(f.start for f in functions[index : index + 1]))
        return ImageFunction(f"{self.name}+{start:#x}", start, end - start, False, "")

    def code(self, start: int, size: int) -> bytes:
        """The bytes at an address. There are fewer than `size` if the file has no more there."""
        for segment in self._segments:
            if 0 <= (skipped := start - segment.address) < segment.size:
                size = min(size, segment.size - skipped)
                part = segment._replace(offset=segment.offset + skipped, size=size)
                return self.file.contents(part)
        return b""

    def address_of(self, offset: int) -> int | None:
        """The address of the byte at an offset in the file, if that is loaded."""
        for segment in self._segments:
            if 0 <= offset - segment.offset < segment.size:
                return segment.address + offset - segment.offset
        return None

    def unwind_rule(self, address: int) -> UnwindRule:
        """How to find the caller of the instruction at an address."""
        if not self.is_x86_64:
            return NO_RULE
        # Linkers describe stubs with an expression, or not at all.
        if any(address in stubs for stubs in self._stub_ranges):
            return AT_ENTRY
        return self._unwind_table.rule_at(address)

    @functools.cached_property
    def _unwind_table(self) -> UnwindTable:
        return UnwindTable(self.file)

    @functools.cached_property
    def _functions(self) -> list[ImageFunction]:
        """The named functions in order of address. None overlaps another."""
        try:
            named = {function.start: function for function in (*self._stubs(), *self._symbols())}
        except ElfError:  # A damaged symbol table does not stop a program from running.
            return []
        functions: list[ImageFunction] = []
        starts = sorted(named)
        for start, following in zip(starts, [*starts[1:], 1 << 64], strict=False):
            function = named[start]
            if functions and start < functions[-1].start + functions[-1].size:
                continue
            if not function.size:  # Assembly often gives no size.
                end = min(self._unwind_table.extent_at(start).stop, self._section_at(start).stop)
                function = function._replace(size=min(end, following) - start)
            functions.append(function)
        return functions

    def _symbols(self) -> list[ImageFunction]:
        """The symbols of code. Of those with one address, the preferred one is the last."""
        file, source = self._debug_file, ""
        code = {i for i, section in enumerate(file.sections) if section.flags & elf.SHF_EXECINSTR}
        found = []
        for symbol in file.symbols(dynamic=not self.has_symbols):
            if symbol.type == elf.STT_FILE:
                source = symbol.name
            # Arm and RISC-V mark the start of code and of data with names such as `$x`.
            elif symbol.type in _CODE_SYMBOLS and symbol.section in code and symbol.name[:1] != "$":
                found.append((symbol, source if symbol.binding == elf.STB_LOCAL else ""))
        # Of equals, perf takes the first in the table.
        found.reverse()
        found.sort(key=lambda pair: _preference(pair[0]))
        return [ImageFunction(s.name, s.value, s.size, True, name) for s, name in found]

    def _stubs(self) -> Iterator[ImageFunction]:
        stubs = plt_stubs(self.file, got_slots(self.file)) if self.is_x86_64 else {}
        for start, name in stubs.items():
            end = min(start + _LONGEST_STUB_BYTES, self._section_at(start).stop)
            size = 8 if start + 8 in stubs else end - start
            yield ImageFunction(f"{name}@plt", start, size, True, "")

    def _section_at(self, address: int) -> range:
        """The addresses of the section of code that has this address, or else of its segment."""
        parts: list[ElfSection | ElfSegment]
        parts = [*(s for s in self.file.sections if s.flags & elf.SHF_EXECINSTR), *self._segments]
        extents = (range(s.address, s.address + s.size) for s in parts)
        return next((e for e in extents if address in e), range(address, address + 1))


def _preference(symbol: ElfSymbol) -> tuple[bool, bool, bool, int, int]:
    """Rank the aliases of a function as perf does, so that the two show the same names."""
    underscores = len(symbol.name) - len(symbol.name.lstrip("_"))
    is_strong, is_global = symbol.binding != elf.STB_WEAK, symbol.binding == elf.STB_GLOBAL
    return symbol.size > 0, is_strong, is_global, -underscores, len(symbol.name)
