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
from llearn.core.store.files import FolderKind
from llearn.core.store.ledger import Ledger, file_stem
from llearn.core.store.outputs import check_outputs
from llearn.policy.compile.objects import Elf
from llearn.policy.file import LEVELS, Policy, find_policy
from llearn.policy.observe.logs import Log, read_log
from llearn.policy.observe.logs.binary import format_binary
from llearn.policy.plugin import Advisor, Plugin, load_plugin

TRACES_FOLDER = FolderKind("traces", 1)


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
) -> TraceSummary:
    """Write `NAME.log` for each module, with the decisions of a policy or of LLVM's default.

    With `keep_objects`, `NAME.o` goes beside it.
    """
    policy_file = find_policy(policy) if policy else None
    level = LEVELS[Policy.load(policy).goal if policy else "speed"]
    digest = hashlib.sha256(policy_file.read_bytes() if policy_file else b"").hexdigest()[:16]
    folder = Path(output)
    check_outputs([*project.files(), *filter(None, [policy_file])], folder)
    TRACES_FOLDER.check(folder)
    plugin = load_plugin(toolchain)
    with TRACES_FOLDER.claim(folder):
        ledger = Ledger(
            folder, toolchain, f"{keep_objects} {advisor} {digest} {plugin.library.stem}"
        )
        ledger.keep_only(project.llvm_modules())
        tracer = _Tracer(ledger, plugin, advisor, policy_file, level, keep_objects)
        with jobs.map(tracer, project.llvm_modules(), "trace") as results:
            outcomes = list(results)
        failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
        write_failures(failures, folder / "failures.parquet")
    counts = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
    functions, decisions = (sum(c[key] for c in counts) for key in ("functions", "decisions"))
    notes = project.notes + project.level_notes(level)
    notes += dropped_flag_notes(found["repairs"] for found in counts)
    return TraceSummary(folder, len(counts), functions, decisions, failures, notes)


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
                "repairs": compiled.module.repairs,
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
