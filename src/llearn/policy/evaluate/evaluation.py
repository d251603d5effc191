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
from llearn.policy.compile.builder import Build, Builder, with_repairs_of
from llearn.policy.compile.link import Linker, LinkError
from llearn.policy.compile.units import modules_for
from llearn.policy.evaluate.comparison import Comparison, Mean, ModuleChange, Pair, means_of
from llearn.policy.evaluate.running import Runs, check_command, compare_runs
from llearn.policy.file import LEVELS, Goal, Policy, find_policy, source_digests
from llearn.policy.plugin import load_plugin
from llearn.policy.plugin.report import ModuleIdentity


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
    run: str | None = None,
    seed: int = 0,
) -> EvalSummary:
    """Build each project both ways. With `link`, weigh the program, and with `run`, time it."""
    if run:
        check_command(run)
    if run and not link:
        raise UserError("--run needs a program.", "Add --link with the command that links it.")
    if link and len(projects) > 1:
        raise UserError("--link makes one program.", "Name one project.")
    loaded, linker = Policy.load(policy), Linker(link) if link else None
    builder = Builder(toolchain, load_plugin(toolchain))
    build_both_ways = functools.partial(_both_ways, builder, find_policy(policy))
    summary, unseen = EvalSummary(), []
    for project in projects:
        modules = modules_for(project, loaded.goal)
        pairs = jobs.run(build_both_ways, modules, project.name)
        summary.failures += filter(None, (pair.tuned.compiled.failure for pair in pairs))
        summary.problems += _build_problems(project, pairs, is_linked=linker is not None)
        if not (built := [pair for pair in pairs if pair.tuned.output]):
            continue
        comparison = _add_project(summary, project, loaded.goal, built)
        if _has_seen(loaded, project, modules, [pair.plain.report.identity for pair in built]):
            summary.seen.append(project.name)
        else:
            unseen.append(comparison)
        if linker:
            _add_program(summary, comparison, built, linker, run)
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


def _build_problems(project: Project, pairs: list[_BothWays], *, is_linked: bool) -> list[str]:
    broken = [pair.name for pair in pairs if pair.plain.output and not pair.tuned.output]
    problems = [f"{name} only compiles without the policy." for name in broken]
    failed = sum(not pair.plain.output for pair in pairs)
    if failed and (is_linked or 2 * failed > len(pairs)):
        problems.append(f"{failed:,} of the {len(pairs):,} files of {project.name} do not compile.")
    return problems


def _add_project(
    summary: EvalSummary, project: Project, goal: Goal, built: list[_BothWays]
) -> Comparison:
    comparison = Comparison(project.name, goal)
    for pair in built:
        comparison.add(*pair)
    summary.projects.append(comparison)
    if comparison.lost:
        summary.problems.append(f"The policy loses {', '.join(comparison.lost[:10])}.")
    summary.compile_seconds = Pair(
        summary.compile_seconds.before + sum(pair.plain.seconds for pair in built),
        summary.compile_seconds.after + sum(pair.tuned.seconds for pair in built),
    )
    warnings = filter(None, (pair.tuned.report.warning for pair in built))
    dropped = dropped_flag_notes(pair.tuned.compiled.module.repairs for pair in built)
    notes = (*project.notes, *project.level_notes(LEVELS[goal]), *warnings, *dropped)
    summary.notes = tuple(dict.fromkeys(summary.notes + notes))
    return comparison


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


def _add_program(
    summary: EvalSummary,
    comparison: Comparison,
    built: list[_BothWays],
    linker: Linker,
    run: str | None,
) -> None:
    """Link both builds, and compare the programs' sizes and, given a command, their runs."""
    with scratch_folder() as scratch:
        try:
            plain = linker.link([pair.plain.output for pair in built], scratch / "plain")
            tuned = linker.link([pair.tuned.output for pair in built], scratch / "tuned")
        except LinkError as error:
            if not summary.problems:
                raise
            summary.problems.append(error.cause)
            return
        comparison.linked = ModuleChange.of(
            "linked program", plain.read_bytes(), tuned.read_bytes()
        )
        summary.runs = compare_runs(run, plain, tuned) if run else None
    if summary.runs and summary.runs.same_output is False:
        summary.problems.append("The program does something else under the policy.")
