"""Compile a module over and over under different plans, from bitcode that is made once."""

import functools
import json
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from llearn.core import Failure, Jobs, Module, Project, Toolchain, UserError
from llearn.core.llvm.compiler import UNOPTIMISED, Action, Compiled, compile_module
from llearn.core.llvm.repairs import dropped_flag_notes
from llearn.core.process.run import scratch_folder
from llearn.core.store.fingerprint import fingerprint
from llearn.core.store.ledger import file_stem
from llearn.policy.file import LEVELS, Goal, Plan, Recipe
from llearn.policy.observe.logs import Log, read_log
from llearn.policy.plugin import Advisor, Plugin, log_options

NOTHING_MORE = Action("policy")
_OPTIMISED = Action("policy", ("-emit-llvm", "-Xclang", "-emit-llvm-uselists"))


class Site(NamedTuple):
    """A call that the inliner was asked about."""

    callee: str
    default: bool
    inlined: bool


class Score(NamedTuple):
    """What a function's final code costs in one call."""

    score: float
    """LLVM's formula, over all copies and memory traffic."""
    spill_cost: float
    """The part of it that is copies and spill slots."""
    spills: int
    calls: int | None
    """How often a profile saw the function called."""


@dataclass
class Report:
    """What the plugin saw in one compile."""

    identity: Plan = field(default_factory=dict)
    """The keys by which a plan finds the module."""
    warning: str = ""
    sites: dict[str, list[Site]] = field(default_factory=lambda: defaultdict(list))
    """By caller."""
    callee_facts: dict[str, list[float]] = field(default_factory=dict)
    function_facts: dict[str, list[float]] = field(default_factory=dict)
    recipes: dict[str, Recipe] = field(default_factory=dict)
    """Those that a model chose."""
    scores: dict[str, Score] = field(default_factory=dict)
    trials: dict[str, dict[int, Score]] = field(default_factory=lambda: defaultdict(dict))

    @classmethod
    def read(cls, path: Path) -> Report:
        """Read its lines, each a JSON list that starts with its kind."""
        report = cls()
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        for kind, name, *rest in json.loads(b"[" + b",".join(lines) + b"]"):
            match kind, rest:
                case "site", _:
                    report.sites[name].append(Site(*rest))
                case "module", [signature, mode]:
                    report.identity = {"file": name, "signature": signature, "mode": mode}
                case "warning", []:
                    report.warning = name
                case "callee", [facts]:
                    report.callee_facts[name] = facts
                case "function", [facts]:
                    report.function_facts[name] = facts
                case "recipe", [recipe]:
                    report.recipes[name] = recipe
                case "score", [-1, *figures]:
                    report.scores[name] = Score(*figures)
                case "score", [trial, *figures]:
                    report.trials[name][trial] = Score(*figures)
        return report


@dataclass(frozen=True)
class Build:
    """One compile's outcome."""

    compiled: Compiled
    output: bytes
    report: Report
    seconds: float
    log: Log | None


@dataclass(frozen=True)
class Unit:
    """A module, with its bitcode."""

    module: Module
    bitcode: Path
    is_optimised: bool
    identity: Plan
    fingerprint: str
    seconds: float
    """What the bitcode took to make."""


@dataclass(frozen=True)
class Builder:
    """Compiles with the plugin. Workers may each hold a copy."""

    toolchain: Toolchain
    plugin: Plugin

    def prepare(self, module: Module, folder: Path, *, optimised: bool) -> Unit | Failure:
        """Keep a module's bitcode in a folder, from before the optimiser or from after it."""
        action = Action("policy", ("-g0",)) + (_OPTIMISED if optimised else UNOPTIMISED)
        build = self.build(module, {}, action)
        if build.compiled.failure:
            return build.compiled.failure
        module = module.repaired(build.compiled.module.repairs[len(module.repairs) :])
        path = folder / file_stem(module)
        path.write_bytes(build.output)
        compiled, tools = build.compiled, f"{self.toolchain.fingerprint} {self.plugin.library.stem}"
        digest = fingerprint(module, tools, compiled.files, compiled.started_ns)
        return Unit(module, path, optimised, build.report.identity, digest, build.seconds)

    def rebuild(
        self, unit: Unit, plan: Plan, action: Action = NOTHING_MORE, log: Advisor | None = None
    ) -> Build:
        """Compile from the bitcode."""
        skip = ("-Xclang", "-disable-llvm-passes") * unit.is_optimised
        action = Action("policy", ("-g0", *skip), bitcode=unit.bitcode) + action
        return self.build(unit.module, plan, action, log)

    def build(
        self,
        module: Module,
        plan: Plan | Path | None,
        action: Action = NOTHING_MORE,
        log: Advisor | None = None,
    ) -> Build:
        """Compile from the source with a plan, perhaps empty, a policy's file, or no plugin."""
        with scratch_folder() as scratch:
            policy, log_file = (
                plan if isinstance(plan, Path) else scratch / "policy",
                scratch / "log",
            )
            if isinstance(plan, dict):
                policy.write_text(json.dumps({"plans": [plan]}))
            if plan is not None:
                options = [f"-llearn-report={scratch / 'report'}"]
                options += [f"-llearn-policy={policy}"] * bool(plan)
                options += log_options(log_file, log) if log else ()
                action = self.plugin.loading("policy", *options, readable=(policy,)) + action
            start = time.perf_counter()
            compiled = compile_module(
                module, self.toolchain, replace(action, optimises=True), scratch
            )
            seconds = time.perf_counter() - start
            output = b"" if compiled.failure else compiled.output.read_bytes()
            decisions = read_log(log_file) if output and log_file.exists() else None
            return Build(compiled, output, Report.read(scratch / "report"), seconds, decisions)


@dataclass(frozen=True)
class Prepared:
    """A project's units, and the modules that gave none."""

    units: list[Unit]
    failures: list[Failure]
    notes: tuple[str, ...]


def modules_for(project: Project, goal: Goal) -> list[Module]:
    """A project's modules at their own level, or else the goal's."""
    modules = [module.with_default_level(LEVELS[goal]) for module in project.llvm_modules()]
    if all(module.level == "-O0" for module in modules):
        cause = "The project is built at -O0, where LLVM makes none of these decisions."
        raise UserError(cause, f"Add --flags={LEVELS[goal]}, and build with that too.")
    return modules


def prepare_units(
    project: Project, goal: Goal, builder: Builder, folder: Path, jobs: Jobs
) -> Prepared:
    """Compile a project to bitcode: for size from before inlining, and for speed from after it."""
    folder.mkdir(exist_ok=True)
    work = functools.partial(builder.prepare, folder=folder, optimised=goal == "speed")
    found = jobs.run(work, modules_for(project, goal), "bitcode")
    units = [unit for unit in found if isinstance(unit, Unit)]
    failures = [failure for failure in found if isinstance(failure, Failure)]
    dropped = dropped_flag_notes(unit.module.repairs for unit in units)
    return Prepared(units, failures, project.notes + project.level_notes(LEVELS[goal]) + dropped)
