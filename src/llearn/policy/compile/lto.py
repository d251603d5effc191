"""Build a program under link-time optimisation, where lld makes the decisions and the code."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from llearn.core import Failure, Jobs, Module
from llearn.core.llvm.compiler import Action
from llearn.core.process.run import scratch_folder
from llearn.policy.compile.builder import Builder, Unit, policy_file
from llearn.policy.compile.launch import linker_flags
from llearn.policy.compile.link import Linker
from llearn.policy.plan import LtoKind, Plan
from llearn.policy.plugin.report import Report


@dataclass(frozen=True)
class LinkBuild:
    """The outcome of one link."""

    program: bytes
    objects: list[bytes]
    """The machine code that the link made of the bitcode: one object, or one for each module."""
    report: Report
    seconds: float


@dataclass(frozen=True)
class LinkUnit:
    """A program's compiled files with their link, which is all that a search has to repeat."""

    builder: Builder
    linker: Linker
    kind: LtoKind
    inputs: tuple[Path, ...]

    def link(
        self, policy: Plan | Path | None, options: Sequence[str] = (), writable: Sequence[Path] = ()
    ) -> LinkBuild:
        """Link under a plan, under a policy's file, or as LLVM would. It may raise `LinkError`."""
        with scratch_folder() as scratch:
            if isinstance(policy, Plan):
                policy = policy_file(replace(policy, link=self.kind), scratch)
            options = [*options, f"-llearn-report={scratch / 'report'}"]
            if policy:
                options.append(f"-llearn-policy={policy}")
            flags = linker_flags(self.builder.plugin, *options)
            # With one thread, the link's time is its processor time.
            for option in (f"--lto-obj-path={scratch / 'lto'}", "--threads=1", "--thinlto-jobs=1"):
                flags += ["-Xlinker", option]
            flags += ["-Xlinker", "--thinlto-cache-dir="]
            inputs = [path.read_bytes() for path in self.inputs]
            start = time.perf_counter()
            program = self.linker.link(inputs, scratch, flags, writable=writable).read_bytes()
            seconds = time.perf_counter() - start
            objects = [path.read_bytes() for path in sorted(scratch.glob("lto*"))]
            report = Report.read(scratch / "report")
            return LinkBuild(program, list(filter(None, objects)), report, seconds)


def lto_kind(modules: Sequence[Module], linker: Linker | None) -> tuple[LtoKind | None, list[str]]:
    """The kind of LTO that a build asks for, if llearn can follow it, or else a note on why not."""
    kinds = [module.lto for module in modules if module.lto]
    kind = kinds[0] if kinds else linker and linker.lto
    if not kind or (linker and linker.uses_lld):
        return kind or None, []
    need = "a link by llearn-cc or clang with lld" if linker else "--link, or a recorded link"
    return None, [
        f"The build uses -flto, but this is without it. To follow it, llearn needs {need}."
    ]


def compile_for_link(
    modules: Sequence[Module],
    kind: LtoKind,
    builder: Builder,
    folder: Path,
    jobs: Jobs,
    policy: Plan | Path | None = None,
) -> list[Unit | Failure]:
    """Compile each module as its build does: with -flto if it has that, or if none has."""
    folder.mkdir(exist_ok=True)
    kind_for_all = None if any(module.lto for module in modules) else kind
    work = functools.partial(_compile, builder, folder, kind_for_all, policy)
    return jobs.run(work, modules, "bitcode")


def _compile(
    builder: Builder,
    folder: Path,
    kind_for_all: LtoKind | None,
    policy: Plan | Path | None,
    module: Module,
) -> Unit | Failure:
    if kind := module.lto or kind_for_all:
        return builder.keep_output(module, folder, Action("policy", (f"-flto={kind}",)), policy)
    return builder.keep_output(module, folder, Action("policy"))
