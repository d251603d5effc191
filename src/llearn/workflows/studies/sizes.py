"""The flash, RAM and stack that a project's files and functions take, on any target.

Sizes are those of objects, before a linker drops what is unused.
"""

import functools
import heapq
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from llearn.core.flags.reduce import path_from
from llearn.core.llvm import elf
from llearn.core.llvm.compiler import ELF_MAGIC, Action
from llearn.core.llvm.elf import ElfFile
from llearn.core.llvm.remarks import read_remarks
from llearn.core.store.files import printable
from llearn.policy.evaluate.memory import Memory, is_stored, sections_in_ram

FRAME_PASS = "prologepilog"
"""The pass whose remarks give the sizes of stack frames."""
_SHOWN = 12
_SIZED_TYPES = (elf.STT_FUNC, elf.STT_OBJECT, elf.STT_TLS)


class SizedFunction(NamedTuple):
    """A function in an object."""

    symbol: str
    size: int | None
    """None if the object is not ELF."""
    frame: int | None
    """The fixed part of its stack frame."""
    frame_grows: bool
    """Whether `alloca` or a variable-length array adds to its frame."""
    is_shared: bool
    """Whether it is weak, as C++'s inline functions are, so that a linker keeps one copy."""
    file: str | None
    line: int | None


class SizedVariable(NamedTuple):
    """A variable or a constant in an object."""

    symbol: str
    flash: int
    ram: int
    is_shared: bool


@dataclass(frozen=True)
class ModuleSize:
    """The bytes of one object."""

    flash: int | None = None
    ram: int | None = None
    """Both are None if the object is not ELF."""
    functions: list[SizedFunction] = field(default_factory=list)
    variables: list[SizedVariable] = field(default_factory=list)


def stack_usage_to(path: Path) -> Action:
    """What makes clang list each frame as `PLACE:SYMBOL`, its size, and `static` or `dynamic`."""
    return Action("size", ("-Xclang", "-stack-usage-file", "-Xclang", str(path)))


def read_size(content: bytes, remarks: Path, stack_usage: Path, root: Path) -> ModuleSize:
    """Weigh an object. Only the remarks come from llc too, but they do not say what can grow."""
    frames = {remark.function: remark for remark in read_remarks(remarks, rb"NumStackBytes:")}
    lines = stack_usage.read_text(errors="replace").splitlines() if stack_usage.exists() else []
    growing = {line.split("\t")[0].rpartition(":")[2] for line in lines if line.endswith("dynamic")}
    from_root = functools.cache(lambda path: path and printable(path_from(root, root / path)))

    def function(symbol: str, size: int | None, is_shared: bool) -> SizedFunction:
        if (remark := frames.get(symbol)) is None:
            return SizedFunction(symbol, size, None, False, is_shared, None, None)
        frame, place = int(remark.values["NumStackBytes"]), (from_root(remark.file), remark.line)
        return SizedFunction(symbol, size, frame, symbol in growing, is_shared, *place)

    if not content.startswith(ELF_MAGIC):
        return ModuleSize(functions=[function(symbol, None, False) for symbol in frames])
    file = ElfFile(content, name_errors="backslashreplace")
    memory, in_ram = Memory.of(content), sections_in_ram(file)
    functions, variables, common_bytes = [], [], 0
    for symbol in _without_aliases(file.symbols(), frames):
        name, size, is_shared = symbol.name, symbol.size, symbol.binding == elf.STB_WEAK
        if symbol.type == elf.STT_FUNC:
            functions.append(function(name, size, is_shared))
        elif symbol.section < 0:  # A common symbol, for which the linker reserves RAM.
            variables.append(SizedVariable(name, 0, size, is_shared=True))
            common_bytes += size
        else:
            section = file.section(symbol.section)
            flash = size if is_stored(section, file) else 0
            variables.append(
                SizedVariable(name, flash, size if section in in_ram else 0, is_shared)
            )
    return ModuleSize(memory.flash.total(), memory.ram.total() + common_bytes, functions, variables)


def _without_aliases(symbols: list[elf.ElfSymbol], frames: Collection[str]) -> list[elf.ElfSymbol]:
    """One symbol for each function and variable. Only a function's own name has a frame."""
    by_place: dict[object, elf.ElfSymbol] = {}
    for symbol in symbols:
        if symbol.size and symbol.section and symbol.type in _SIZED_TYPES:
            place = (symbol.section, symbol.value) if symbol.section > 0 else symbol.name
            if place not in by_place or symbol.name in frames:
                by_place[place] = symbol
    return list(by_place.values())


@dataclass
class ProjectSize:
    """A project's totals and its largest parts. Each list has a module's name with each part."""

    flash: int = 0
    ram: int = 0
    code: int = 0
    has_sizes: bool = False
    files: list[tuple[str, ModuleSize]] = field(default_factory=list)
    functions: list[tuple[str, SizedFunction]] = field(default_factory=list)
    variables: list[tuple[str, SizedVariable]] = field(default_factory=list)
    frames: list[tuple[str, SizedFunction]] = field(default_factory=list)
    _shared: set[str] = field(default_factory=set)

    def add(self, module: str, size: ModuleSize) -> None:
        """Add one module. What several modules share counts once towards the totals."""
        functions = [(module, f) for f in size.functions if not self._is_copy(f)]
        variables = [(module, v) for v in size.variables if not self._is_copy(v)]
        copied_code = sum(f.size or 0 for f in size.functions if self._is_copy(f))
        copied_variables = [variable for variable in size.variables if self._is_copy(variable)]
        self._shared.update(part.symbol for part in size.functions if part.is_shared)
        self._shared.update(part.symbol for part in size.variables if part.is_shared)
        self.frames = heapq.nlargest(
            _SHOWN,
            self.frames + [item for item in functions if item[1].frame],
            lambda item: item[1].frame or 0,
        )
        if size.flash is None or size.ram is None:
            return
        self.has_sizes = True
        self.flash += size.flash - copied_code - sum(v.flash for v in copied_variables)
        self.ram += size.ram - sum(variable.ram for variable in copied_variables)
        self.code += sum(function.size or 0 for _, function in functions)
        self.files = heapq.nlargest(
            _SHOWN,
            [*self.files, (module, ModuleSize(size.flash, size.ram))],
            lambda item: (item[1].flash or 0) + (item[1].ram or 0),
        )
        self.functions = heapq.nlargest(
            _SHOWN, self.functions + functions, lambda item: item[1].size or 0
        )
        self.variables = heapq.nlargest(
            _SHOWN, self.variables + variables, lambda item: max(item[1].flash, item[1].ram)
        )

    def most_flash(self) -> list[tuple[str, str, int]]:
        """The module, symbol and bytes of the function or variable with most flash, if any."""
        parts = [(module, f.symbol, f.size or 0) for module, f in self.functions]
        parts += ((module, v.symbol, v.flash) for module, v in self.variables if v.flash)
        return heapq.nlargest(1, parts, lambda part: part[2])

    @property
    def symbols(self) -> set[str]:
        """The symbols of all the parts that are listed."""
        functions = {function.symbol for _, function in self.functions + self.frames}
        return functions | {variable.symbol for _, variable in self.variables}

    def _is_copy(self, part: SizedFunction | SizedVariable) -> bool:
        return part.is_shared and part.symbol in self._shared
