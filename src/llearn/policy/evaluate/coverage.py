"""`llearn policy check`: how much of a tuned policy still applies, without making any code."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

from llearn.core import Failure, Jobs, Module, Project, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.policy.compile.builder import Build, Builder
from llearn.policy.compile.units import modules_for
from llearn.policy.file import Policy, function_digests
from llearn.policy.plan import EVERY, Experiment, Plan
from llearn.policy.plugin import load_plugin


@dataclass
class CheckSummary:
    """The functions that a policy has decisions for, by what has become of them."""

    unchanged: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    """Their decisions are still made, but were tuned for other code."""
    gone: list[str] = field(default_factory=list)
    """They are no longer there, or are built for another target or level than the policy's."""
    new: list[str] = field(default_factory=list)
    """Functions that were not there when the policy was tuned."""
    share: float = 1
    """How many of the policy's functions are unchanged, from 0 to 1."""
    failures: list[Failure] = field(default_factory=list)
    notes: tuple[str, ...] = ()


def check_policy(
    project: Project, policy: str | Path, toolchain: Toolchain, jobs: Jobs = ALL_CORES
) -> CheckSummary:
    """Run only clang's front end on each file, and compare its functions with the policy's."""
    loaded = Policy.load(policy)
    if not any(plan.file or plan.link for plan in loaded.plans):
        raise UserError(
            f"{policy} is a trained policy, which applies to any code.",
            "Judge it with `llearn policy eval`.",
        )
    identify = functools.partial(_identify, Builder(toolchain, load_plugin(toolchain)))
    builds = jobs.run(identify, modules_for(project, loaded.goal), "check")
    summary = CheckSummary(failures=[b.compiled.failure for b in builds if b.compiled.failure])
    modes = {plan.mode for plan in loaded.plans}
    reports = [b.report for b in builds if b.output and {b.report.identity.mode, ""} & modes]
    now = function_digests(report.contents for report in reports)
    then = loaded.provenance.get("functions")
    summary.notes = project.notes
    if then is None:
        summary.notes += ("The policy does not record its functions' code, so edits are not seen.",)
        then = now
    if len(reports) + len(summary.failures) < len(builds):
        summary.notes += (f"Some files are not built for {' or '.join(sorted(modes))}.",)
    for name in sorted({name for plan in loaded.plans for name in _functions_in(plan)}):
        # A link numbers the static functions that share a name, and the optimiser its copies.
        original = name if name in then else name.partition(".")[0]
        if original not in now:
            summary.gone.append(name)
        elif set(then.get(original, "").split()) <= set(now[original].split()):
            summary.unchanged.append(name)
        else:
            summary.edited.append(name)
    summary.new = sorted(now.keys() - then.keys())
    if total := len(summary.unchanged) + len(summary.edited) + len(summary.gone):
        summary.share = len(summary.unchanged) / total
    return summary


def _identify(builder: Builder, module: Module) -> Build:
    return builder.build(module, Experiment(identify_only=True))


def _functions_in(plan: Plan) -> set[str]:
    return {*plan.allocate, *plan.inline, *plan.omit} - {EVERY}
