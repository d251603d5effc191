"""Compile one hot function under a recipe, and link the program with such variants."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from llearn.core.process.confine import Access
from llearn.core.process.run import Limits, run, scratch_folder
from llearn.policy.compile.builder import Builder, policy_file
from llearn.policy.compile.link import Linker, LinkError
from llearn.policy.compile.objects import stable_name
from llearn.policy.plan import Experiment, Recipe
from llearn.policy.plugin.report import KeptBitcode, Report
from llearn.policy.speed.building.programs import KEEP_SYMBOLS, SplitProgram

_SLOWDOWN_OF_A_HANG, _SECONDS_OF_GRACE = 10, 5


@dataclass(frozen=True)
class HotFunction:
    """A function that can be compiled alone."""

    symbol: str
    """Its name in the split program, which no other function has."""
    unit: int
    is_held: bool
    """Whether it can be reworked. If not, only the code generator's choices are left."""
    bitcode: KeptBitcode
    limits: Limits

    @property
    def name(self) -> str:
        """Its name in a policy."""
        return stable_name(self.symbol)


@dataclass(frozen=True)
class Variant:
    """One function's code under one recipe."""

    seconds: float
    object: Path | None = None
    """Its name is a digest, so that variants with the same code have the same object."""
    report: Report = field(default_factory=Report)
    fault: str | None = None


@dataclass(frozen=True)
class Variants:
    """Makes variants of one program, in a folder. A cluster's workers may each hold a copy."""

    builder: Builder
    linker: Linker
    objects: Sequence[Path]
    more_objects: Sequence[Path]
    folder: Path

    @classmethod
    def of(cls, split: SplitProgram, builder: Builder, linker: Linker, folder: Path) -> Variants:
        folder.mkdir(exist_ok=True)
        return cls(builder, linker, split.objects, split.more_objects, folder)

    def isolate(self, task: tuple[HotFunction, Recipe]) -> tuple[HotFunction, Variant]:
        """Give a function a module of its own, and a time limit by how long it takes to compile."""
        function, recipe = task
        plan = Experiment(isolate=function.symbol, allocate={function.name: recipe}, strip=True)
        variant = self.run_llc(function, plan, [f"-llearn-keep={self.folder}"])
        if variant.fault:
            return function, variant
        [kept] = variant.report.bitcode
        seconds = _SLOWDOWN_OF_A_HANG * variant.seconds + _SECONDS_OF_GRACE
        limits = Limits(seconds, function.limits.memory_bytes, function.limits.confined)
        bitcode = replace(function.bitcode, path=kept.path)
        return HotFunction(
            function.symbol, function.unit, function.is_held, bitcode, limits
        ), variant

    def compile(self, task: tuple[HotFunction, Recipe]) -> Variant:
        """Compile a function that has been isolated."""
        function, recipe = task
        return self.run_llc(function, Experiment(allocate={function.name: recipe}, strip=True))

    def experiment(self, task: tuple[HotFunction, Experiment]) -> Variant:
        """`run_llc`, for a worker."""
        return self.run_llc(*task)

    def run_llc(
        self, function: HotFunction, plan: Experiment, flags: Sequence[str] = ()
    ) -> Variant:
        """Compile a function's module under any plan."""
        toolchain, bitcode = self.builder.toolchain, function.bitcode
        with scratch_folder() as scratch:
            loading = self.builder.plugin.loading(
                "policy", f"-llearn-report={scratch / 'report'}", policy=policy_file(plan, scratch)
            )
            options = [*loading.llc_flags, *bitcode.llc_flags, *flags, "-filetype=obj"]
            command = [str(toolchain.tool("llc")), *options, bitcode.path, "-o=object"]
            readable, writable = (*loading.readable, bitcode.file), (scratch, self.folder)
            access = Access(readable, toolchain.folders, writable)
            start = time.perf_counter()
            finished = run(command, cwd=scratch, limits=function.limits, access=access)
            seconds = time.perf_counter() - start
            if not finished.ok:
                fault = "hung the compiler" if finished.timed_out else "crashed the compiler"
                return Variant(seconds, fault=fault)
            content = (scratch / "object").read_bytes()
            path = self.folder / f"{hashlib.sha256(content).hexdigest()[:16]}.o"
            path.write_bytes(content)
            return Variant(seconds, path, Report.read(scratch / "report"))

    def link(self, objects: Sequence[Path]) -> bytes | None:
        """The program with some variants in place of their functions, if it links."""
        more = [*self.more_objects, *objects]
        with scratch_folder() as scratch:
            contents = [path.read_bytes() for path in self.objects]
            try:
                return self.linker.link_with(contents, more, scratch, KEEP_SYMBOLS).read_bytes()
            except LinkError:
                return None
