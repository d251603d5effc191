"""Compare any policy with LLVM's default, on whole projects."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from llearn.core import Failure, Jobs, Module, Project, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.llvm.repairs import dropped_flag_notes
from llearn.core.process.run import scratch_folder
from llearn.policy.compile.link import Linker, LinkError
from llearn.policy.compile.units import Build, Builder, modules_for
from llearn.policy.evaluate.comparison import Comparison, Mean, ModuleChange, Pair, means_of
from llearn.policy.evaluate.running import Runs, check_command, compare_runs
from llearn.policy.file import LEVELS, Plan, Policy, find_policy, source_digests
from llearn.policy.plugin import load_plugin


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
    if run and check_command(run) and not link:
        raise UserError("--run needs a program.", "Add --link with the command that links it.")
    if link and len(projects) > 1:
        raise UserError("--link makes one program.", "Name one project.")
    loaded, linker = Policy.load(policy), Linker(link) if link else None
    work = functools.partial(
        _both_ways, Builder(toolchain, load_plugin(toolchain)), find_policy(policy)
    )
    summary, trained_on = EvalSummary(), set(loaded.provenance.get("sources", ()))
    unseen = []
    for project in projects:
        modules = modules_for(project, loaded.goal)
        pairs = jobs.run(work, modules, project.name)
        summary.failures += filter(
            None, (a.compiled.failure or b.compiled.failure for a, b in pairs)
        )
        built = {
            m.name: pair
            for m, pair in zip(modules, pairs, strict=True)
            if all(b.output for b in pair)
        }
        summary.problems += _build_problems(project, pairs, is_linked=linker is not None)
        if not built:
            continue
        comparison = Comparison(project.name, loaded.goal)
        for name, (before, after) in built.items():
            comparison.add(name, before, after)
        seconds = [
            sum(build.seconds for build in side) for side in zip(*built.values(), strict=True)
        ]
        summary.compile_seconds = Pair(
            *map(sum, zip(summary.compile_seconds, seconds, strict=True))
        )
        summary.projects.append(comparison)
        if comparison.lost:
            summary.problems.append(f"The policy loses {', '.join(comparison.lost[:10])}.")
        identities = [before.report.identity for before, _ in built.values()]
        if trained_on.isdisjoint(source_digests(modules)) and not _is_tuned_on(
            loaded, project, identities
        ):
            unseen.append(comparison)
        else:
            summary.seen.append(project.name)
        warnings = (after.report.warning for _, after in built.values())
        notes = (*project.notes, *project.level_notes(LEVELS[loaded.goal]), *filter(None, warnings))
        dropped = dropped_flag_notes(after.compiled.module.repairs for _, after in built.values())
        summary.notes = tuple(dict.fromkeys(summary.notes + notes + dropped))
        try:
            if linker:
                comparison.linked, summary.runs = _linked(list(built.values()), linker, run)
        except LinkError as error:
            if not summary.problems:
                raise
            summary.problems.append(error.cause)
    if summary.runs and summary.runs.same_output is False:
        summary.problems.append("The program does something else under the policy.")
    summary.means = means_of(unseen or summary.projects, seed)
    return summary


def _build_problems(
    project: Project, pairs: list[tuple[Build, Build]], *, is_linked: bool
) -> list[str]:
    broken = [
        after.compiled.module.path for before, after in pairs if before.output and not after.output
    ]
    failed = sum(not before.output for before, _ in pairs)
    problems = [f"{path} only compiles without the policy." for path in broken]
    if failed and (is_linked or 2 * failed > len(pairs)):
        problems.append(f"{failed:,} of the {len(pairs):,} files of {project.name} do not compile.")
    return problems


def _is_tuned_on(policy: Policy, project: Project, identities: list[Plan]) -> bool:
    """Whether a policy has a plan for one of these files, as it is or before it was edited."""
    signatures = {(plan["file"], plan.get("signature")) for plan in policy.plans if "file" in plan}
    if any((found.get("file"), found.get("signature")) in signatures for found in identities):
        return True
    names = {name for name, _ in signatures}
    has_namesake = any(found.get("file") in names for found in identities)
    return has_namesake and policy.provenance.get("tuned_on") == project.name


def _both_ways(builder: Builder, policy: Path, module: Module) -> tuple[Build, Build]:
    before = builder.build(module, {})
    repairs = before.compiled.module.repairs[len(module.repairs) :]
    return before, builder.build(module.repaired(repairs), policy) if before.output else before


def _linked(
    pairs: list[tuple[Build, Build]], linker: Linker, run: str | None
) -> tuple[ModuleChange, Runs | None]:
    with scratch_folder() as scratch:
        plain, other = (
            linker.link([pair[n].output for pair in pairs], scratch / str(n)) for n in (0, 1)
        )
        change = ModuleChange.of("linked program", plain.read_bytes(), other.read_bytes())
        return change, compare_runs(run, plain, other) if run else None
