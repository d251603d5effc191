"""Compare any policy with LLVM's default, on whole projects."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from llearn.core import Failure, Jobs, Module, Project, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.llvm.repairs import dropped_flag_notes
from llearn.core.process.run import scratch_folder
from llearn.policy.compile.builder import Build, Builder, Unit, with_repairs_of
from llearn.policy.compile.link import Linker, LinkError
from llearn.policy.compile.lto import LinkBuild, LinkUnit, compile_for_link, lto_kind
from llearn.policy.compile.recorded_links import choose_link
from llearn.policy.compile.units import modules_for
from llearn.policy.evaluate.baselines import stock_baselines
from llearn.policy.evaluate.comparison import Comparison, Mean, Pair, means_of
from llearn.policy.evaluate.running import Runs, compare_runs
from llearn.policy.evaluate.workload import check_command
from llearn.policy.file import LEVELS, Policy, find_policy, source_digests
from llearn.policy.plan import LtoKind
from llearn.policy.plugin import load_plugin
from llearn.policy.plugin.report import ModuleIdentity

_RISCV_OBJECTS = (
    "On RISC-V the linker halves most calls, so objects overstate code that makes more of them."
    " For true sizes, give --link."
)


@dataclass
class EvalSummary:
    """How a policy did."""

    projects: list[Comparison] = field(default_factory=list)
    seen: list[str] = field(default_factory=list)
    """The projects that the policy was trained or tuned on."""
    means: dict[str, Mean] = field(default_factory=dict)
    """Over the other projects or, if there are none, over these."""
    compile_seconds: Pair = Pair(0, 0)  # noqa: RUF009
    runs: Runs | None = None
    failures: list[Failure] = field(default_factory=list)
    notes: tuple[str, ...] = ()
    problems: list[str] = field(default_factory=list)
    """Why the policy cannot be said to have passed."""


def evaluate_policy(
    projects: Sequence[Project],
    policy: str | Path,
    toolchain: Toolchain,
    jobs: Jobs = ALL_CORES,
    *,
    link: str | None = None,
    program: str | None = None,
    run: str | None = None,
    seed: int = 0,
) -> EvalSummary:
    """Build each project both ways, weigh its program if it has a link, and with `run`, time it.

    The link is `link`, or else one that `llearn-cc` recorded, of which `program` says which.
    """
    if run:
        check_command(run)
    if (link or program or run) and len(projects) > 1:
        raise UserError("--link, --program and --run are for one program.", "Name one project.")
    loaded = Policy.load(policy)
    builder = Builder(toolchain, load_plugin(toolchain))
    evaluation = _Evaluation(builder, find_policy(policy), loaded, jobs, run, EvalSummary())
    summary, unseen = evaluation.summary, []
    for whole in projects:
        project, linker = whole, None
        if loaded.goal == "size" or link or program or run or any(m.lto for m in whole):
            project, linker = choose_link(whole, link, program, toolchain)
        if run and not linker:
            raise UserError("--run needs a program.", "Add --link with the command that links it.")
        modules = modules_for(project, loaded.goal)
        kind, notes = lto_kind(modules, linker)
        evaluation.note(*project.notes, *project.level_notes(LEVELS[loaded.goal]), *notes)
        comparison = Comparison(project.name, loaded.goal)
        if kind and linker:
            identities = evaluation.with_lto(comparison, modules, linker, kind)
        else:
            identities = evaluation.without_lto(comparison, modules, linker)
        if not comparison.has_results:
            continue
        summary.projects.append(comparison)
        if loaded.goal == "size" and len(identities) == len(modules):
            comparison.baselines = stock_baselines(modules, linker, toolchain, jobs)
        if _has_seen(loaded, project, modules, identities):
            summary.seen.append(project.name)
        else:
            unseen.append(comparison)
    summary.means = means_of(unseen or summary.projects, seed)
    return summary


class _BothWays(NamedTuple):
    """One module's builds. If the plain one failed, it stands for the other too."""

    name: str
    plain: Build
    tuned: Build


def _both_ways(builder: Builder, policy: Path, module: Module) -> _BothWays:
    plain = builder.build(module, None)
    tuned = builder.build(with_repairs_of(plain, module), policy) if plain.output else plain
    return _BothWays(module.name, plain, tuned)


@dataclass(frozen=True)
class _Evaluation:
    """Builds projects both ways. Each way of building gives the modules that compiled."""

    builder: Builder
    file: Path
    policy: Policy
    jobs: Jobs
    run: str | None
    summary: EvalSummary

    def note(self, *notes: str) -> None:
        self.summary.notes = tuple(dict.fromkeys(filter(None, self.summary.notes + notes)))

    def without_lto(
        self, comparison: Comparison, modules: list[Module], linker: Linker | None
    ) -> list[ModuleIdentity]:
        summary, build = self.summary, functools.partial(_both_ways, self.builder, self.file)
        pairs = self.jobs.run(build, modules, comparison.project)
        summary.failures += filter(None, (pair.tuned.compiled.failure for pair in pairs))
        broken = [pair.name for pair in pairs if pair.plain.output and not pair.tuned.output]
        summary.problems += [f"{name} only compiles without the policy." for name in broken]
        failed = sum(not pair.plain.output for pair in pairs)
        if failed and (linker or 2 * failed > len(pairs)):
            self._report_failures(failed, len(pairs), comparison)
        for pair in (built := [pair for pair in pairs if pair.tuned.output]):
            comparison.add(*pair)
            self._add_reports(comparison, pair.plain, pair.tuned)
        if comparison.lost:
            summary.problems.append(f"The policy loses {', '.join(comparison.lost[:10])}.")
        self.note(*dropped_flag_notes(p.tuned.compiled.module.repairs_beside_lto for p in built))
        if linker and built:
            self._link_objects(comparison, built, linker)
        elif self.policy.goal == "size" and any(
            p.plain.report.contents.family == "riscv" for p in built
        ):
            self.note(_RISCV_OBJECTS)
        return [pair.plain.report.identity for pair in built]

    def with_lto(
        self, comparison: Comparison, modules: list[Module], linker: Linker, kind: LtoKind
    ) -> list[ModuleIdentity]:
        with scratch_folder() as scratch:
            if not (first := self._link(comparison, modules, linker, kind, scratch, None)):
                return []
            try:
                second = self._link(comparison, modules, linker, kind, scratch, self.file)
            except LinkError as error:
                self.summary.problems.append(f"It only links without the policy. {error.cause}")
                return []
        if not second:
            return []
        (units, plain), (tuned_units, tuned) = first, second
        self._add_seconds(*(sum(unit.seconds for unit in each) for each in (units, tuned_units)))
        self._add_reports(comparison, plain, tuned)
        self.note(*dropped_flag_notes(unit.module.repairs_beside_lto for unit in units))
        if any(plan.file for plan in self.policy.plans):
            self.note("The policy was tuned without LTO, and does nothing with it.")
        comparison.add_link(plain, tuned)
        self._compare_runs(plain.program, tuned.program)
        return [unit.identity for unit in units]

    def _link(
        self,
        comparison: Comparison,
        modules: list[Module],
        linker: Linker,
        kind: LtoKind,
        folder: Path,
        policy: Path | None,
    ) -> tuple[list[Unit], LinkBuild] | None:
        outcomes = compile_for_link(modules, kind, self.builder, folder, self.jobs, policy)
        if failures := [outcome for outcome in outcomes if isinstance(outcome, Failure)]:
            self.summary.failures += failures
            self._report_failures(len(failures), len(modules), comparison)
            return None
        units = [outcome for outcome in outcomes if isinstance(outcome, Unit)]
        link = LinkUnit(self.builder, linker, kind, tuple(unit.bitcode for unit in units))
        return units, link.link(policy)

    def _report_failures(self, failed: int, total: int, comparison: Comparison) -> None:
        problem = f"{failed:,} of the {total:,} files of {comparison.project} do not compile."
        self.summary.problems.append(problem)

    def _add_seconds(self, plain: float, tuned: float) -> None:
        before, after = self.summary.compile_seconds
        self.summary.compile_seconds = Pair(before + plain, after + tuned)

    def _add_reports(
        self, comparison: Comparison, plain: Build | LinkBuild, tuned: Build | LinkBuild
    ) -> None:
        comparison.add_frames(plain.report, tuned.report)
        self._add_seconds(plain.seconds, tuned.seconds)
        self.note(tuned.report.warning)

    def _link_objects(self, comparison: Comparison, built: list[_BothWays], linker: Linker) -> None:
        with scratch_folder() as scratch:
            try:
                plain = linker.link([pair.plain.output for pair in built], scratch / "plain")
                tuned = linker.link([pair.tuned.output for pair in built], scratch / "tuned")
            except LinkError as error:
                if not self.summary.problems:
                    raise
                self.summary.problems.append(error.cause)
                return
            programs = plain.read_bytes(), tuned.read_bytes()
        comparison.add_program(*programs)
        self._compare_runs(*programs)

    def _compare_runs(self, plain: bytes, tuned: bytes) -> None:
        if not self.run:
            return
        self.summary.runs = compare_runs(self.run, plain, tuned, self.builder.toolchain)
        if self.summary.runs.same_output is False:
            self.summary.problems.append("The program does something else under the policy.")


def _has_seen(
    policy: Policy, project: Project, modules: list[Module], identities: list[ModuleIdentity]
) -> bool:
    """Whether a policy was made from any of these files, as they are or before they were edited."""
    if not set(policy.provenance.get("sources", ())).isdisjoint(source_digests(modules)):
        return True
    tuned = {(plan.file, plan.signature) for plan in policy.plans if plan.file}
    if any((identity.file, identity.signature) in tuned for identity in identities):
        return True
    shares_a_name = not {file for file, _ in tuned}.isdisjoint(each.file for each in identities)
    return shares_a_name and policy.provenance.get("tuned_on") == project.name
