"""What a search for size compiles again and again: a project's modules, or its one link."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from llearn.core.llvm.compiler import Action
from llearn.core.process.run import Limits
from llearn.policy.choices import SIMPLIFY_FIRST, Family
from llearn.policy.compile.builder import Builder, Unit
from llearn.policy.compile.link import LinkError
from llearn.policy.compile.lto import LinkUnit
from llearn.policy.compile.objects import Elf
from llearn.policy.plan import Experiment, Plan
from llearn.policy.plugin.report import Report
from llearn.policy.search.objectives.size import ModuleCode

_A_SECTION_EACH = Action(
    "policy", ("-ffunction-sections", "-fdata-sections", "-funique-section-names")
)


class SizedBuild(NamedTuple):
    """One compile or link, split into its functions. It has no `code` if it failed."""

    code: ModuleCode | None
    report: Report
    seconds: float
    folded: Mapping[str, str] = frozendict()
    """In a link, the functions that the linker found to be the same as another, with that one."""


@dataclass(frozen=True)
class Subject:
    """The units that a plan is tried on, and what a search has to know of their build."""

    builder: Builder
    units: Sequence[Unit | LinkUnit]
    family: Family
    limits: Limits
    has_functions_at_os: bool
    is_linked: bool
    """Whether it is a linked program's size that counts, and not its objects'."""
    plain_program: bytes = b""
    """If the modules are linked without LTO, the program that LLVM's own decisions give."""
    start: Plan = Plan()  # noqa: RUF009
    """The plan that the search starts from."""
    plain_bytes: int = 0
    """The size of the plain build, if it is not that under `start`."""

    @classmethod
    def of_modules(cls, builder: Builder, units: Sequence[Unit], plain_program: bytes) -> Self:
        """Modules that are compiled to machine code one by one."""
        family, limits = units[0].contents.family, units[0].module.limits
        if not units[0].identity.file:
            # The plugin identifies a module when the optimiser starts, which it has not yet.
            family = builder.rebuild(
                units[0], Experiment(identify_only=True)
            ).report.contents.family
        at_os = any(unit.module.level == "-Os" for unit in units)
        return cls(builder, units, family, limits, at_os, bool(plain_program), plain_program)

    @classmethod
    def of_link(cls, link: LinkUnit, inputs: Sequence[Unit]) -> Self:
        """A link under LTO, of the bitcode of some units."""
        return replace(cls.of_modules(link.builder, inputs, b""), units=[link], is_linked=True)

    @property
    def is_full_link(self) -> bool:
        """Whether the whole program is optimised as one module."""
        return isinstance(unit := self.units[0], LinkUnit) and unit.kind == "full"

    def may_gain_from(self, option: str) -> bool:
        """Whether an option for whole modules is worth a build to try."""
        if option == SIMPLIFY_FIRST:
            return not self.start.options
        if option == "order by-calls":
            return self.is_linked
        return option != "optimise as-Oz" or self.has_functions_at_os

    def build(self, task: tuple[int, Plan, Path | None]) -> SizedBuild:
        """Build a unit, given by number, under a plan, and keep its bitcode in any folder given."""
        number, plan, keep_in = task
        options = [f"-llearn-keep={keep_in}"] if keep_in else []
        writable = (keep_in,) if keep_in else ()
        if isinstance(unit := self.units[number], LinkUnit):
            return _sized_link(unit, plan, options, writable)
        action = _A_SECTION_EACH + Action("policy", writable=writable)
        build = self.builder.rebuild(unit, plan, action, options=options)
        if not build.output:
            return SizedBuild(None, build.report, build.seconds)
        atoms = Elf(build.output).atoms(is_linked=self.is_linked)
        return SizedBuild(
            ModuleCode(atoms, dict(build.report.calls_in)), build.report, build.seconds
        )


def _sized_link(
    unit: LinkUnit, plan: Plan, options: list[str], writable: Sequence[Path]
) -> SizedBuild:
    try:
        build = unit.link(plan, options, writable)
    except LinkError:
        return SizedBuild(None, Report(), 0)
    code = ModuleCode.of_link(build.objects, build.program, dict(build.report.calls_in))
    return SizedBuild(code, build.report, build.seconds, Elf(build.program).folded_functions())
