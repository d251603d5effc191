"""Build the program with the stock flags that its build lacks, to see what those would gain."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llearn.core import Jobs, Module, Toolchain, UserError
from llearn.core.llvm.compiler import Action, compile_module
from llearn.core.process.run import scratch_folder
from llearn.core.sampling.sampler import Watch
from llearn.policy.evaluate.workload import Workload
from llearn.policy.speed.building.programs import Programs

_PROFILE = "-fprofile-use"
# Instrumented, a build takes longer, and with LTO over half of it is a link on one core.
_SERIAL_SHARE = 0.7
_MOST_SLOWDOWN = 20


@dataclass(frozen=True)
class StockBuilds:
    """The builds of a program that need nothing from llearn."""

    programs: Programs
    workloads: Sequence[Workload]
    folder: Path

    @property
    def choices(self) -> list[tuple[str, ...]]:
        """The flags worth trying, each set with more than the one before."""
        modules = [unit.module for unit in self.programs.units]
        level = () if all(module.level in ("-O3", "-Ofast") for module in modules) else ("-O3",)
        flags = (*level, *(() if self.programs.kind else ("-flto",)))
        has_profile = any(module.has_profile for module in modules)
        return [each for each in (flags, () if has_profile else (*flags, _PROFILE)) if each]

    def seconds_for(self, choices: Sequence[tuple[str, ...]]) -> float:
        """About how long it takes to make some of the builds."""
        programs = self.programs
        compiling = sum(unit.seconds for unit in programs.units)
        passes = len(choices) + any(_PROFILE in flags for flags in choices)
        linking = programs.link_seconds if programs.kind else _SERIAL_SHARE * compiling
        return passes * compiling / programs.jobs.count + linking

    def build(self, choices: Sequence[tuple[str, ...]]) -> dict[str, bytes]:
        """The program under each set of flags with which it builds."""
        compiled = {}
        for flags in choices:
            with contextlib.suppress(UserError):
                compiled[flags] = self._objects(flags)
        # The links are of different programs, which are all here and not on a cluster.
        linked = Jobs(self.programs.jobs.count).run(self._link, compiled.items())
        return {" ".join(flags): p for flags, p in zip(compiled, linked, strict=True) if p}

    def _objects(self, flags: tuple[str, ...]) -> list[bytes]:
        action = Action("stock build", (f"-flto={self.programs.kind or 'full'}",))
        if _PROFILE in flags:
            profile = self._record_profile()
            action += Action(action.stage, (f"{_PROFILE}={profile}",), readable=(profile,))
        return self._compile(action)

    def _compile(self, action: Action) -> list[bytes]:
        work = functools.partial(_compile_at_o3, self.programs.builder.toolchain, action)
        return self.programs.jobs.run(work, [u.module for u in self.programs.units], action.stage)

    def _link(self, task: tuple[tuple[str, ...], list[bytes]]) -> bytes | None:
        with scratch_folder() as scratch, contextlib.suppress(UserError):
            linker = self.programs.linker.with_lld()
            return linker.link(task[1], scratch, ("-O3", "-flto")).read_bytes()
        return None

    def _record_profile(self) -> Path:
        toolchain = self.programs.builder.toolchain
        objects = self._compile(Action("stock build", ("-fprofile-generate",)))
        with scratch_folder() as scratch:
            flags = ("-fno-lto", "-fprofile-generate")
            program = self.programs.linker.with_lld().link(objects, scratch, flags).read_bytes()
            launcher = ("env", f"LLVM_PROFILE_FILE={scratch}/%m.profraw")
            for workload in self.workloads:
                counting = replace(workload, launcher=launcher)
                watch = Watch(period_ns=0, seconds=_MOST_SLOWDOWN * workload.seconds + 1)
                counting.run(program, scratch / "run", watch)
            merged = self.folder / "stock.profdata"
            toolchain.ask("llvm-profdata", "merge", *scratch.glob("*.profraw"), "-o", merged)
        return merged


def _compile_at_o3(toolchain: Toolchain, action: Action, module: Module) -> bytes:
    module = module if module.level == "-Ofast" else module.at_level("-O3")
    with scratch_folder() as scratch:
        whole = Action(action.stage, ("-g0",), optimises=True) + action
        compiled = compile_module(module, toolchain, whole, scratch)
        if compiled.failure:
            raise UserError(f"{module.path}: {compiled.failure.message}", "")
        return compiled.output.read_bytes()
