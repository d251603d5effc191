"""Weigh the same program as stock compilers build it, to see whether a policy beats them."""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from llearn.core import Jobs, Module, Toolchain, UserError
from llearn.core.cross.installed import InstalledCompiler
from llearn.core.cross.own import compile_with_own_compiler, own_compiler
from llearn.core.llvm import elf
from llearn.core.llvm.compiler import ELF_MAGIC, Action, compile_module
from llearn.core.llvm.elf import ElfFile
from llearn.core.process.run import scratch_folder
from llearn.policy.compile.gcc_link import gcc_linker
from llearn.policy.compile.link import Linker
from llearn.policy.compile.link_job import USE_LLD
from llearn.policy.compile.objects import Elf
from llearn.policy.evaluate.comparison import Baseline
from llearn.policy.evaluate.memory import Memory

type _Flags = tuple[str, ...]

_STAGE = "stock build"
_OWN_FLAGS = "the database's flags"
_SECTIONS = ("-ffunction-sections", "-fdata-sections")
_COLLECT, _FOLD = "-Wl,--gc-sections", "-Wl,--gc-sections,--icf=all"
_FRAME_POINTERS = ("-fno-omit-frame-pointer", "-momit-leaf-frame-pointer")
_OUTLINER = "-enable-machine-outliner"
_SHARED_PROLOGUES = "-homogeneous-prolog-epilog"
_EM_ARM, _EM_AARCH64, _EM_RISCV = 40, 183, 243


def stock_baselines(
    modules: Sequence[Module], linker: Linker | None, toolchain: Toolchain, jobs: Jobs
) -> list[Baseline]:
    """Build with the database's own compiler, and with clang's best flags for size.

    That takes up to two builds and up to three. A way that gives no program is left out.
    Without a linker there is no LTO, and a build weighs as much as its objects.
    """
    if not modules:
        return []
    builds = _StockBuilds(modules, linker, toolchain, jobs)
    return [baseline for baseline in (*builds.by_own_compiler(), *builds.by_clang()) if baseline]


@dataclass(frozen=True)
class _StockBuilds:
    """Builds one program in several ways."""

    modules: Sequence[Module]
    linker: Linker | None
    toolchain: Toolchain
    jobs: Jobs

    def by_own_compiler(self) -> list[Baseline | None]:
        compiler = own_compiler(self.modules[0])
        if not isinstance(compiler, InstalledCompiler):
            return []
        rows = [self._own_build(compiler, ())]
        if not compiler.is_gcc:
            return rows
        if self.linker:
            rows.append(
                self._own_build(compiler, ("-Os", "-flto", *_SECTIONS))
                or self._own_build(compiler, ("-Os", "-fno-lto", *_SECTIONS))
            )
        elif any(module.own and "-Os" not in module.own.gcc_flags for module in self.modules):
            rows.append(self._own_build(compiler, ("-Os",)))
        return rows

    def by_clang(self) -> list[Baseline | None]:
        flags: _Flags = _SECTIONS if self.linker else ()
        if not (objects := self._clang_objects(flags)):
            return []
        rows = [plain := self._weigh_clangs(objects, flags)]
        if extras := _flags_for_the_target(objects):
            rows.append(
                extra := self._weigh_clangs(self._clang_objects(flags + extras), flags + extras)
            )
            if extra and (plain is None or extra.flash < plain.flash):
                flags += extras
        if self.linker:
            flags = ("-flto", *flags)
            rows.append(self._weigh_clangs(self._clang_objects(flags), flags))
        return rows

    def _own_build(self, compiler: InstalledCompiler, flags: _Flags) -> Baseline | None:
        compile_flags = flags if self.linker else (*flags, "-fno-lto")
        if compiler.is_gcc and self.linker and self.linker.makes_archives:
            compile_flags += ("-ffat-lto-objects",)  # llvm-ar finds no symbols in GCC's slim ones.
        work = functools.partial(compile_with_own_compiler, extra=compile_flags)
        outcomes = self.jobs.run(work, self.modules, f"{_STAGE}: {compiler.name}")
        objects = [outcome for outcome in outcomes if isinstance(outcome, bytes)]
        if len(objects) < len(outcomes):
            return None
        row = Baseline(f"{compiler.name} {compiler.version}", " ".join(flags) or _OWN_FLAGS)
        if self.linker is None:
            return _as_objects(row, objects)
        linkers: list[Linker] = []
        if compiler.is_gcc and self.linker.runs_a_compiler:
            with contextlib.suppress(UserError, ValueError):
                linkers.append(gcc_linker(self.linker, compiler, self.modules))
        # Another linker would take GCC's LTO objects for empty ones, and might even succeed.
        if not any(map(_is_for_gccs_lto, objects)):
            linkers.append(self.linker)
        link_flags: _Flags = ()
        if flags:
            row, link_flags = replace(row, flags=f"{row.flags} {_COLLECT}"), (*flags, _COLLECT)
        rows = (_linked(row, linker, objects, link_flags) for linker in linkers)
        return next(filter(None, rows), None)

    def _clang_objects(self, flags: _Flags) -> list[bytes]:
        """Each module's object at -Oz, or none at all if one does not compile."""
        work = functools.partial(_compile_for_size, self.toolchain, flags)
        objects = self.jobs.run(work, self.modules, f"{_STAGE}: clang")
        return objects if all(objects) else []

    def _weigh_clangs(self, objects: list[bytes], flags: _Flags) -> Baseline | None:
        row = Baseline(f"clang {self.toolchain.version}", " ".join(("-Oz", *flags)))
        if not objects:
            return None
        if self.linker is None:
            return _as_objects(row, objects)
        lto: _Flags = ("-fno-lto",)
        if "-flto" in flags:
            # lld does the code generation, so it is the one that has to hear of LLVM's options.
            options = (after for flag, after in itertools.pairwise(flags) if flag == "-mllvm")
            lto = ("-flto", *(f"-Wl,-mllvm,{option}" for option in options))
        for linker, shown, link_flag in (
            (self.linker.with_lld(), f"{USE_LLD} {_FOLD}", _FOLD),
            (self.linker, _COLLECT, _COLLECT),
        ):
            attempt = replace(row, flags=f"{row.flags} {shown}")
            if linked := _linked(attempt, linker, objects, (*lto, link_flag)):
                return linked
        return None


def _compile_for_size(toolchain: Toolchain, flags: _Flags, module: Module) -> bytes:
    action = Action(_STAGE, ("-g0", *flags), optimises=True)
    with scratch_folder() as scratch:
        compiled = compile_module(module.at_level("-Oz"), toolchain, action, scratch)
        return b"" if compiled.failure else compiled.output.read_bytes()


def _flags_for_the_target(objects: list[bytes]) -> _Flags:
    """The flags that often save bytes on the objects' target, and that -Oz does not imply."""
    if not all(content.startswith(ELF_MAGIC) for content in objects):
        return ()
    files = [ElfFile(content) for content in objects]
    if files[0].machine == _EM_RISCV:
        return ("-msave-restore",)
    has_unwind_tables = any(s.name == ".eh_frame" for file in files for s in file.sections)
    if files[0].machine == _EM_AARCH64 and not has_unwind_tables:
        return ("-mllvm", _SHARED_PROLOGUES)
    if files[0].machine == elf.EM_X86_64:
        # An outlined function's unwind entry costs more than the outlining saves.
        return _FRAME_POINTERS if has_unwind_tables else ("-mllvm", _OUTLINER)
    # On 32-bit Arm, outlining is the default only for Cortex-M.
    symbols = (symbol.name for file in files for symbol in file.symbols())
    if files[0].machine == _EM_ARM and not any(s.startswith("OUTLINED_FUNCTION") for s in symbols):
        return ("-mllvm", _OUTLINER)
    return ()


def _is_for_gccs_lto(content: bytes) -> bool:
    is_elf = content.startswith(ELF_MAGIC)
    return is_elf and any(s.name.startswith(".gnu.lto_") for s in ElfFile(content).sections)


def _as_objects(row: Baseline, objects: list[bytes]) -> Baseline | None:
    with contextlib.suppress(UserError):
        return replace(row, flash=sum(Elf(content).size().allocated for content in objects))
    return None


def _linked(row: Baseline, linker: Linker, objects: list[bytes], flags: _Flags) -> Baseline | None:
    with scratch_folder() as scratch, contextlib.suppress(UserError, elf.ElfError):
        program = linker.link(objects, scratch, flags).read_bytes()
        # LTO drops a vector table that is not marked as used, and the rest of the image with it.
        if Elf(program).size().text:
            memory = Memory.of(program)
            return replace(row, flash=memory.flash.total(), ram=memory.ram.total())
    return None
