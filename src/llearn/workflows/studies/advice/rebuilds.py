"""Compile a hot module again, as its program was built or with a change, to see what it becomes."""

import contextlib
import functools
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from llearn.blocks.extract.extraction import why_not_x86
from llearn.blocks.extract.functions import Binary, BinaryFunction, read_binary
from llearn.blocks.extract.routine import Routine
from llearn.core import Module, Toolchain
from llearn.core.cross.installed import InstalledCompiler
from llearn.core.cross.own import compile_with_own_compiler, own_compiler
from llearn.core.flags.gcc import gcc_flags
from llearn.core.flags.options import parse
from llearn.core.llvm.compiler import Action, compile_module
from llearn.core.llvm.elf import ElfError
from llearn.core.llvm.remarks import remarking_to
from llearn.core.project.languages import CXX
from llearn.core.project.own_command import CompilerSearch, OwnCommand
from llearn.workflows.studies.heat.functions import HotFunction

_STAGE = "advice"
_WITH_LINES = Action(_STAGE, ("-g0", "-gline-tables-only"))
_AS_TEXT = Action(_STAGE, ("-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"))
_PASSES = ("loop-vectorize", "inline", "licm", "gvn", "regalloc", "asm-printer")
_DEFINITION = re.compile(r"^define .*$", re.M)
_POINTER_PARAMETER = re.compile(r"(?<=[( ])ptr(?= [^@]*$)(?! (?:\w+ )*noalias)")


@dataclass(frozen=True)
class Rebuilt:
    """An object with line tables."""

    file: Path
    binary: Binary = field(repr=False)
    remarks: Path | None = None

    @functools.cached_property
    def functions(self) -> list[HotFunction]:
        """Its functions, with no heat."""
        return [
            HotFunction(
                function.name,
                self.file.name,
                function.address,
                len(function.code),
                read_routine=functools.partial(self._routine_of, function),
                lines_file=self.file,
            )
            for function in self.binary.functions
            if function.address in self.binary.names
        ]

    def _routine_of(self, function: BinaryFunction) -> Routine:
        names = {function.address: function.name}
        return Routine(function.address, function.code, self.binary, functions=names)


@dataclass(frozen=True)
class Rebuilder:
    """Compiles into a scratch folder. Where a compile fails, there is just no result."""

    toolchain: Toolchain
    scratch: Path
    _unchanged: dict[tuple[Module, bool], Rebuilt | None] = field(default_factory=dict)
    """The builds that several steps need, by their module and by whether they are GCC's."""

    def at_level(self, module: Module, level: str) -> Rebuilt | None:
        """Compile with no other change. clang's remarks will be wanted too, and come cheaply."""
        module = module.at_level(level)
        if module.own is None:
            return self.with_remarks(module)
        if (module, True) not in self._unchanged:
            self._unchanged[module, True] = self.with_flags(module, (level,))
        return self._unchanged[module, True]

    def with_flags(self, module: Module, flags: tuple[str, ...]) -> Rebuilt | None:
        """Compile with the GCC that `built_like` gave the module, or else with clang."""
        if module.own is None:
            return self.by_clang(module, Action(_STAGE, flags))
        content = compile_with_own_compiler(module, ("-g1", "-fno-lto", *flags))
        return _read(content, self._new_folder()) if isinstance(content, bytes) else None

    def by_clang(self, module: Module, action: Action) -> Rebuilt | None:
        folder = self._new_folder()
        if why_not_x86(module):
            return None
        compiled = compile_module(module, self.toolchain, _WITH_LINES + action, folder, guess=False)
        return None if compiled.failure else _read(compiled.output.read_bytes(), folder)

    def with_remarks(self, module: Module) -> Rebuilt | None:
        """Compile with clang. Its blocks keep their names, which say what the vectoriser added."""
        if (module, False) not in self._unchanged:
            remarks = self._new_folder() / "remarks"
            names = Action(_STAGE, ("-fno-discard-value-names",), writable=(remarks.parent,))
            rebuilt = self.by_clang(module, remarking_to(remarks, *_PASSES) + names)
            self._unchanged[module, False] = replace(rebuilt, remarks=remarks) if rebuilt else None
        return self._unchanged[module, False]

    def without_aliasing(self, module: Module) -> Rebuilt | None:
        """Compile with clang, as if every pointer parameter were `restrict`."""
        action = _WITH_LINES + _AS_TEXT
        compiled = compile_module(module, self.toolchain, action, self._new_folder(), guess=False)
        if compiled.failure:
            return None
        text = compiled.output.read_text(errors="surrogateescape")
        text = _DEFINITION.sub(lambda line: _with_noalias(line[0]), text)
        compiled.output.write_text(text, errors="surrogateescape")
        return self.by_clang(module, Action(_STAGE, bitcode=compiled.output))

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


def _with_noalias(definition: str) -> str:
    return _POINTER_PARAMETER.sub("ptr noalias", definition)


def _read(content: bytes, folder: Path) -> Rebuilt | None:
    with contextlib.suppress(ElfError):
        binary = read_binary(content)
        (folder / "object").write_bytes(binary.image)
        return Rebuilt(folder / "object", binary)
    return None


def built_like(module: Module, gcc_version: str | None) -> Module:
    """The module with the GCC that built a program as its `own`, if that is installed, or none."""
    for own in _gccs(module, gcc_version) if gcc_version else ():
        compiler = own_compiler(replace(module, own=own))
        if not isinstance(compiler, InstalledCompiler):
            continue
        if compiler.is_gcc and compiler.version == gcc_version:
            return replace(module, own=own)
    return replace(module, own=None)


def _gccs(module: Module, version: str) -> Iterator[OwnCommand]:
    if module.own:
        yield module.own
    flags = gcc_flags(parse(module.arguments), module.root, module.root)
    search = CompilerSearch((module.root,), is_trusted=False)
    driver = "g++" if module.language == CXX else "gcc"
    for name in (driver, f"{driver}-{version.partition('.')[0]}"):
        yield OwnCommand(search.find(name, module.root), flags, ())
