"""Compile one hot function under a recipe, and link the program with such variants."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from llearn.core.process.run import Limits, scratch_folder
from llearn.policy.compile.builder import Builder
from llearn.policy.compile.link import Linker, LinkError
from llearn.policy.compile.objects import stable_name
from llearn.policy.compile.optimised import generate_code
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
        code = generate_code(
            self.builder, function.bitcode, plan, function.limits, flags, [self.folder]
        )
        if not code.object:
            fault = "hung the compiler" if code.timed_out else "crashed the compiler"
            return Variant(code.seconds, fault=fault)
        path = self.folder / f"{hashlib.sha256(code.object).hexdigest()[:16]}.o"
        path.write_bytes(code.object)
        return Variant(code.seconds, path, code.report)

    def link(self, objects: Sequence[Path]) -> bytes | None:
        """The program with some variants in place of their functions, if it links."""
        more = [*self.more_objects, *objects]
        with scratch_folder() as scratch:
            contents = [path.read_bytes() for path in self.objects]
            try:
                return self.linker.link_with(contents, more, scratch, KEEP_SYMBOLS).read_bytes()
            except LinkError:
                return None
