"""Record an advisor's decisions, as one training log for each module."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from llearn.core import Failure, Jobs, Module, Project, Toolchain
from llearn.core.jobs import ALL_CORES
from llearn.core.llvm.compiler import Compiled, compile_module
from llearn.core.llvm.repairs import dropped_flag_notes
from llearn.core.process.run import scratch_folder
from llearn.core.store.failures import write_failures
from llearn.core.store.files import FolderKind, write_atomically
from llearn.core.store.ledger import Ledger, file_stem
from llearn.core.store.outputs import check_outputs
from llearn.policy.compile.lto import lto_kind
from llearn.policy.compile.objects import Elf
from llearn.policy.compile.recorded_links import choose_link
from llearn.policy.file import LEVELS, Policy, find_policy
from llearn.policy.observe.link_trace import TracedLink, trace_link
from llearn.policy.observe.logs import Log, read_log
from llearn.policy.observe.logs.binary import format_binary
from llearn.policy.plugin import Advisor, Plugin, load_plugin

TRACES_FOLDER = FolderKind("traces", 1)
_LINK_LOGS = "link"


@dataclass(frozen=True)
class TraceSummary:
    """What a trace left in its folder."""

    folder: Path
    logs: int
    functions: int
    decisions: int
    failures: list[Failure]
    notes: tuple[str, ...]


def trace_project(
    project: Project,
    output: str | Path,
    toolchain: Toolchain,
    jobs: Jobs = ALL_CORES,
    *,
    advisor: Advisor = "priority",
    policy: str | Path | None = None,
    keep_objects: bool = False,
    link: str | None = None,
    program: str | None = None,
) -> TraceSummary:
    """Write `NAME.log` for each module, with the decisions of a policy or of LLVM's default.

    With `keep_objects`, `NAME.o` goes beside it. If the project is built with LTO, and has a link
    that is given or recorded, the logs are those of the link.
    """
    policy_file = find_policy(policy) if policy else None
    goal = Policy.load(policy).goal if policy else "speed"
    level = LEVELS[goal]
    digest = hashlib.sha256(policy_file.read_bytes() if policy_file else b"").hexdigest()[:16]
    folder = Path(output)
    check_outputs([*project.files(), *filter(None, [policy_file])], folder)
    TRACES_FOLDER.check(folder)
    plugin = load_plugin(toolchain)
    modules, lto_notes = project.llvm_modules(), list[str]()
    if link or program or any(module.lto for module in modules):
        linked, linker = choose_link(project, link, program, toolchain)
        kind, lto_notes = lto_kind(list(linked.llvm_modules()), linker)
        if kind and linker:
            traced = trace_link(linked, linker, goal, toolchain, jobs, advisor, policy_file)
            return _write_link_logs(traced, folder, toolchain, advisor, linked.notes)
    with TRACES_FOLDER.claim(folder):
        ledger = Ledger(
            folder, toolchain, f"{keep_objects} {advisor} {digest} {plugin.library.stem}"
        )
        ledger.keep_only(project.llvm_modules())
        _remove_link_logs(folder)
        tracer = _Tracer(ledger, plugin, advisor, policy_file, level, keep_objects)
        with jobs.map(tracer, project.llvm_modules(), "trace") as results:
            outcomes = list(results)
        failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
        write_failures(failures, folder / "failures.parquet")
    counts = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
    functions, decisions = (sum(c[key] for c in counts) for key in ("functions", "decisions"))
    notes = project.notes + project.level_notes(level)
    notes += (*lto_notes, *dropped_flag_notes(found["repairs"] for found in counts))
    return TraceSummary(folder, len(counts), functions, decisions, failures, notes)


def _write_link_logs(
    traced: TracedLink, folder: Path, toolchain: Toolchain, advisor: Advisor, notes: tuple[str, ...]
) -> TraceSummary:
    """Put a link's logs in a folder, in place of all that an earlier trace left there."""
    with TRACES_FOLDER.claim(folder):
        if not traced.failures:
            Ledger(folder, toolchain, "").keep_only([])
            _remove_link_logs(folder)
        for name, log in traced.logs.items():
            rewarded = _rewarded(log, traced.allocated) if advisor == "inlining" else log
            write_atomically(folder / _LINK_LOGS / f"{name}.log", format_binary(rewarded))
        write_failures(traced.failures, folder / "failures.parquet")
    logs = traced.logs.values()
    functions = sum(len(log.functions) for log in logs)
    decisions = sum(log.decision_count for log in logs)
    return TraceSummary(folder, len(logs), functions, decisions, traced.failures, notes)


def _remove_link_logs(folder: Path) -> None:
    for log in folder.glob(f"{_LINK_LOGS}/*.log"):
        log.unlink()


def why_no_log(compiled: Compiled, log: Path) -> Failure | None:
    """Explain why a compile with the plugin left no log. None if it left one."""
    if compiled.failure or log.exists():
        return compiled.failure
    if compiled.module.level == "-O0":
        message = "At -O0, LLVM makes none of these decisions. Add --flags=-O2."
        return Failure(compiled.module.path, "trace", "not optimised", message)
    message = "LLVM did not run its greedy register allocator for this target and these flags."
    return Failure(compiled.module.path, "trace", "no register allocation", message)


@dataclass(frozen=True)
class _Tracer:
    ledger: Ledger
    plugin: Plugin
    advisor: Advisor
    policy: Path | None
    level: str
    keep_objects: bool

    def __call__(self, module: Module) -> dict[str, Any] | Failure:
        if counts := self.ledger.recall(module):
            return counts
        with scratch_folder() as scratch:
            path = scratch / "log"
            action = self.plugin.logging_to(path, self.advisor, self.policy)
            action += self.plugin.naming(module)
            toolchain = self.ledger.toolchain
            compiled = compile_module(
                module.with_default_level(self.level), toolchain, action, scratch
            )
            if failure := why_no_log(compiled, path):
                self.ledger.forget(module)
                return failure
            log = read_log(path)
            if self.advisor == "inlining" and log.functions:
                log = _rewarded(log, Elf(compiled.output.read_bytes()).size().allocated)
                path.write_bytes(format_binary(log))
            counts = {
                "functions": len(log.functions),
                "decisions": log.decision_count,
                "repairs": compiled.module.repairs_beside_lto,
            }
            outputs = {".log": path} | ({".o": compiled.output} if self.keep_objects else {})
            files = {file_stem(module) + end: file.read_bytes() for end, file in outputs.items()}
        self.ledger.record(module, compiled, files, counts)
        return counts


def _rewarded(log: Log, size: int) -> Log:
    """An inlining log with the size of the object as the reward of its last decision."""
    (whole,) = log.functions
    rewards = np.zeros(len(whole), np.float32)
    rewards[-1] = size
    return Log([replace(whole, rewards=rewards)], log.header)
