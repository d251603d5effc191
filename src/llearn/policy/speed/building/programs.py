"""Build a whole program: as it is, under a policy, with more flags, or ready to be taken apart."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from llearn.core import Failure, Jobs, Module, Project, Toolchain, UserError
from llearn.core.llvm.compiler import Action
from llearn.core.process.run import scratch_folder
from llearn.policy.choices import DEFER_LOOPS
from llearn.policy.compile.builder import Build, Builder, Unit
from llearn.policy.compile.launch import linker_flags
from llearn.policy.compile.link import Linker, LinkError
from llearn.policy.compile.lto import LinkUnit, lto_kind
from llearn.policy.compile.objects import Elf, stable_name
from llearn.policy.compile.units import PreparedProject, modules_for
from llearn.policy.plan import Experiment, LtoKind, Plan, Recipe, Rework
from llearn.policy.plugin import load_plugin
from llearn.policy.plugin.report import AllocationCost, KeptBitcode

# Lines say where a decision was made. They change no code.
_WITH_LINES = Action("policy", ("-g0", "-gline-tables-only"))
# This overrides any -s, since samples are told apart by the symbols.
KEEP_SYMBOLS = ("-Wl,-S",)


@dataclass
class SplitProgram:
    """A program's objects, in which other objects can take the place of the hot functions."""

    objects: list[Path]
    """One for each module."""
    more_objects: list[Path]
    """What a link with LTO made of those that were bitcode, which are now empty."""
    bitcode: list[tuple[int, KeptBitcode]] = field(default_factory=list)
    """The optimised modules with hot functions. Without LTO, each has its unit's number."""
    costs: dict[str, AllocationCost] = field(default_factory=dict)


@dataclass
class Programs:
    """Builds one program, from modules and a link. Its files are kept in a folder."""

    builder: Builder
    linker: Linker
    jobs: Jobs
    folder: Path
    has_debug_information: bool = False
    kind: LtoKind | None = None
    units: list[Unit] = field(default_factory=list)
    options: tuple[str, ...] = ()
    """What a plan for the link has to say of the compiles."""
    link_seconds: float = 0
    _link_inputs: list[Unit] = field(default_factory=list)
    _modules_have_lto: bool = False

    def prepare(self, project: Project) -> PreparedProject:
        """Compile a project's modules as its build does."""
        modules = modules_for(project, "speed")
        self.kind, lto_notes = lto_kind(modules, self.linker)
        self._modules_have_lto = any(module.lto for module in modules)
        prepared = PreparedProject.of(
            project, "speed", self._compile(modules, "plain", None), lto_notes
        )
        self.units = self._link_inputs = prepared.units
        return prepared

    def link_plain(self) -> bytes:
        """The program that the build makes without a policy."""
        start = time.perf_counter()
        program = self._link(self.units, None)
        self.link_seconds = time.perf_counter() - start
        return program

    def under(self, policy: Path, changed: Sequence[int]) -> bytes:
        """The program under a policy. Without LTO, only the `changed` units are compiled."""
        if self.kind:
            return self._link(self._link_inputs, policy)
        modules = [self.units[number].module for number in changed]
        tuned = dict(zip(changed, self._require(modules, "tuned", policy), strict=True))
        return self._link([tuned.get(n, unit) for n, unit in enumerate(self.units)], None)

    def seconds_to_build(self, changed: Sequence[int]) -> float:
        """About how long `under` takes."""
        times = [0.0] if self.kind else [0.0, *(self.units[number].seconds for number in changed)]
        return self.link_seconds + max(*times, sum(times) / self.jobs.count)

    def units_with(self, names: Sequence[str]) -> dict[int, list[str]]:
        """Without LTO, which of some functions each unit's object defines, if any."""
        found = (sorted(own.intersection(names)) for own in self._functions)
        return {number: own for number, own in enumerate(found) if own}

    @functools.cached_property
    def _functions(self) -> list[set[str]]:
        defined = (Elf(unit.bitcode.read_bytes()).function_sizes() for unit in self.units)
        return [set(map(stable_name, own)) for own in defined]

    def split(self, names: Sequence[str]) -> SplitProgram:
        """Hold back some functions, and keep the bitcode that they are in."""
        if self.kind:
            return self._split_link(self.kind, names)
        split = SplitProgram([unit.bitcode for unit in self.units], [])
        wanted = self.units_with(names)
        tasks = [(self.units[number].module, own) for number, own in wanted.items()]
        work = functools.partial(_compile_split, self.builder, self._subfolder("split"))
        for number, build in zip(wanted, self.jobs.run(work, tasks, "hot modules"), strict=True):
            if build.output:
                split.objects[number] = self._keep(build.output, f"{number}.o")
                split.bitcode += [(number, kept) for kept in build.report.bitcode]
                split.costs |= build.report.scores
        return split

    def _split_link(self, kind: LtoKind, names: Sequence[str]) -> SplitProgram:
        # Under -ffast-math, another order of passes could round otherwise.
        if kind == "full" and not any(map(_leaves_rounding_to_llvm, self.units)):
            self.options = (DEFER_LOOPS,)
            modules = [unit.module for unit in self.units]
            self._link_inputs = self._require(
                modules, "deferred", Plan(link=kind, options=self.options)
            )
        folder = self._subfolder("split")
        link = LinkUnit(
            self.builder, self.linker, kind, tuple(u.bitcode for u in self._link_inputs)
        )
        build = link.link(_splitting(names), [f"-llearn-keep={folder}"], [folder])
        self.builder.toolchain.ask("llc", "-filetype=obj", "-o", empty := folder / "empty.o")
        return SplitProgram(
            [empty if self._lto_of(unit.module) else unit.bitcode for unit in self.units],
            [self._keep(content, f"{n}.o") for n, content in enumerate(build.objects)],
            [(0, kept) for kept in build.report.bitcode],
            build.report.scores,
        )

    def _lto_of(self, module: Module) -> LtoKind | None:
        """A module has its own kind of LTO or, if only the link names one, that."""
        return self.kind and (module.lto if self._modules_have_lto else self.kind)

    def _compile(
        self, modules: Sequence[Module], stage: str, policy: Plan | Path | None
    ) -> list[Unit | Failure]:
        work = functools.partial(_compile, self.builder, self._subfolder(stage), policy)
        return self.jobs.run(work, [(module, self._action(module)) for module in modules], "build")

    def _action(self, module: Module) -> Action:
        kind = self._lto_of(module)
        lto = Action("policy", (f"-flto={kind}",) if kind else ())
        if self.has_debug_information:
            return lto + Action("policy", ("-g",))
        return lto + (_WITH_LINES if kind else Action("policy", ("-g0",)))

    def _require(self, modules: Sequence[Module], stage: str, policy: Plan | Path) -> list[Unit]:
        units = []
        for outcome in self._compile(modules, stage, policy):
            if isinstance(outcome, Failure):
                raise LinkError(f"{outcome.path} does not compile: {outcome.message}", "")
            units.append(outcome)
        return units

    def _link(self, units: Sequence[Unit], policy: Path | None) -> bytes:
        flags = [] if self.has_debug_information else list(KEEP_SYMBOLS)
        if policy:
            flags += linker_flags(self.builder.plugin, f"-llearn-policy={policy}")
        with scratch_folder() as scratch:
            objects = [unit.bitcode.read_bytes() for unit in units]
            return self.linker.link(objects, scratch, flags).read_bytes()

    def _subfolder(self, name: str) -> Path:
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def _keep(self, content: bytes, name: str) -> Path:
        path = self._subfolder("split") / name
        path.write_bytes(content)
        return path


def program_to_sample(project: Project, linker: Linker, toolchain: Toolchain, jobs: Jobs) -> bytes:
    """Build a project's program without a policy, and with debug information."""
    with scratch_folder() as scratch:
        programs = Programs(
            Builder(toolchain, load_plugin(toolchain)),
            linker,
            jobs,
            scratch,
            has_debug_information=True,
        )
        for failure in programs.prepare(project).failures:
            raise UserError(
                f"{failure.path} does not compile: {failure.headline}.", "Leave it out."
            )
        return programs.link_plain()


def _compile(
    builder: Builder, folder: Path, policy: Plan | Path | None, task: tuple[Module, Action]
) -> Unit | Failure:
    return builder.keep_output(task[0], folder, task[1], policy)


def _compile_split(builder: Builder, folder: Path, task: tuple[Module, list[str]]) -> Build:
    module, names = task
    action = _WITH_LINES + Action("policy", writable=(folder,))
    return builder.build(module, _splitting(names), action, options=[f"-llearn-keep={folder}"])


def _leaves_rounding_to_llvm(unit: Unit) -> bool:
    has_vector_library = any(flag.startswith("-fveclib=") for flag in unit.module.flags)
    return unit.contents.has_inexact_math or has_vector_library


def _splitting(names: Sequence[str]) -> Experiment:
    held = dict.fromkeys(names, Recipe(rework=Rework()))
    return Experiment(allocate=held, export_locals=True, strip=True)
