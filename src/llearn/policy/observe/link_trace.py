"""Record an advisor's decisions in a link that does LTO, with a log for each of its modules."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from llearn.core import Failure, Jobs, Project, Toolchain
from llearn.core.process.run import scratch_folder
from llearn.policy.compile.builder import Builder
from llearn.policy.compile.link import Linker
from llearn.policy.compile.objects import Elf
from llearn.policy.compile.units import prepare_units
from llearn.policy.file import Goal
from llearn.policy.observe.logs import Log, read_log
from llearn.policy.plugin import Advisor, load_plugin, log_options


class TracedLink(NamedTuple):
    """The logs of a link. It has none if a file did not compile."""

    logs: dict[str, Log]
    """By the name of the module's source, or `program` under full LTO."""
    allocated: int
    """The linked program's bytes."""
    failures: list[Failure]


def trace_link(
    project: Project,
    linker: Linker,
    goal: Goal,
    toolchain: Toolchain,
    jobs: Jobs,
    advisor: Advisor,
    policy: Path | None,
) -> TracedLink:
    """Compile a project, and link it with the plugin."""
    builder = Builder(toolchain, load_plugin(toolchain))
    with scratch_folder() as scratch:
        prepared = prepare_units(project, goal, builder, scratch / "inputs", jobs, linker, policy)
        if prepared.failures or not prepared.link:
            return TracedLink({}, 0, prepared.failures)
        (folder := scratch / "logs").mkdir()
        build = prepared.link.link(policy, log_options(folder, advisor), [folder])
        logs, seen = {}, Counter[str]()
        for written in build.report.logs:
            if (log := read_log(Path(written.path))).functions:
                name = "program" if prepared.link.kind == "full" else Path(written.source).name
                seen[name] += 1
                logs[name if seen[name] == 1 else f"{name}#{seen[name]}"] = log
    return TracedLink(logs, Elf(build.program).size().allocated, [])
