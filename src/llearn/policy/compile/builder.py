"""Compile a module with the plugin: from its source, or again and again from its bitcode."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from llearn.core import Failure, Module, Toolchain
from llearn.core.llvm.compiler import UNOPTIMISED, Action, Compiled, compile_module
from llearn.core.process.run import scratch_folder
from llearn.core.store.fingerprint import fingerprint
from llearn.core.store.ledger import file_stem
from llearn.policy.observe.logs import Log, read_log
from llearn.policy.plan import Plan
from llearn.policy.plugin import Advisor, Plugin, log_options
from llearn.policy.plugin.report import ModuleContents, ModuleIdentity, Report

NOTHING_MORE = Action("policy")
_WITHOUT_DEBUG_INFORMATION = Action("policy", ("-g0",))
_OPTIMISED_BITCODE = Action("policy", ("-emit-llvm", "-Xclang", "-emit-llvm-uselists"))
_WITHOUT_OPTIMISER = Action("policy", ("-Xclang", "-disable-llvm-passes"))


@dataclass(frozen=True)
class Build:
    """The outcome of one compile."""

    compiled: Compiled
    output: bytes
    """The object, or nothing if the compile failed."""
    report: Report
    seconds: float
    log: Log | None


@dataclass(frozen=True)
class Unit:
    """A module with its bitcode, which spares a search the front end's work."""

    module: Module
    bitcode: Path
    is_optimised: bool
    identity: ModuleIdentity
    contents: ModuleContents
    fingerprint: str
    seconds: float
    """How long the bitcode took to make."""


@dataclass(frozen=True)
class Builder:
    """Compiles with the plugin. The workers of a cluster may each hold a copy."""

    toolchain: Toolchain
    plugin: Plugin

    def prepare(self, module: Module, folder: Path, *, optimised: bool) -> Unit | Failure:
        """Keep a module's bitcode in a folder, from before the optimiser or from after it."""
        stage = _OPTIMISED_BITCODE if optimised else UNOPTIMISED
        unit = self.keep_output(module, folder, _WITHOUT_DEBUG_INFORMATION + stage)
        return unit if isinstance(unit, Failure) else replace(unit, is_optimised=optimised)

    def keep_output(
        self, module: Module, folder: Path, stage: Action, plan: Plan | Path | None = None
    ) -> Unit | Failure:
        """Compile a module, under a plan or as LLVM would, and keep what that makes in a folder."""
        build = self.build(module, plan, stage)
        if build.compiled.failure:
            return build.compiled.failure
        module = with_repairs_of(build, module)
        bitcode = folder / file_stem(module)
        bitcode.write_bytes(build.output)
        tools = f"{self.toolchain.fingerprint} {self.plugin.library.stem}"
        digest = fingerprint(module, tools, build.compiled.files, build.compiled.started_ns)
        report = build.report
        return Unit(module, bitcode, False, report.identity, report.contents, digest, build.seconds)

    def rebuild(
        self,
        unit: Unit,
        plan: Plan | None,
        action: Action = NOTHING_MORE,
        log: Advisor | None = None,
        options: Sequence[str] = (),
    ) -> Build:
        """Compile a unit's bitcode, under a plan or as LLVM would."""
        start = replace(_WITHOUT_DEBUG_INFORMATION, bitcode=unit.bitcode)
        if unit.is_optimised:
            start += _WITHOUT_OPTIMISER
        return self.build(unit.module, plan, start + action, log, options)

    def build(
        self,
        module: Module,
        policy: Plan | Path | None,
        action: Action = NOTHING_MORE,
        log: Advisor | None = None,
        options: Sequence[str] = (),
    ) -> Build:
        """Compile a module's source under a plan, under a policy's file, or as LLVM would."""
        with scratch_folder() as scratch:
            report_file, log_file = scratch / "report", scratch / "log"
            if isinstance(policy, Plan):
                policy = policy_file(policy, scratch)
            options = [
                *options,
                f"-llearn-report={report_file}",
                *(log_options(log_file, log) if log else ()),
            ]
            action = self.plugin.loading("policy", *options, policy=policy) + action
            action += self.plugin.naming(module)
            start = time.perf_counter()
            compiled = compile_module(
                module, self.toolchain, replace(action, optimises=True), scratch
            )
            seconds = time.perf_counter() - start
            output = b"" if compiled.failure else compiled.output.read_bytes()
            decisions = read_log(log_file) if output and log_file.exists() else None
            return Build(compiled, output, Report.read(report_file), seconds, decisions)


def policy_file(plan: Plan, folder: Path) -> Path:
    """Write a policy with one plan and no goal, which the plugin applies at any level."""
    path = folder / "policy"
    path.write_bytes(msgspec.json.encode({"plans": [plan]}))
    return path


def with_repairs_of(build: Build, module: Module) -> Module:
    """A module with the changes to its flags that a compile of it turned out to need."""
    return module.repaired(build.compiled.module.repairs[len(module.repairs) :])
