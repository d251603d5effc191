"""Try recipes on a module that is already optimised, which only takes the code generator."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from llearn.core.process.confine import Access
from llearn.core.process.run import Limits, run, scratch_folder
from llearn.policy.compile.builder import Builder, policy_file
from llearn.policy.compile.objects import Elf
from llearn.policy.plan import Experiment
from llearn.policy.plugin.report import KeptBitcode, Report

_A_SECTION_EACH = ("-function-sections", "-data-sections")


@dataclass(frozen=True)
class RecipeTrial:
    """One run of the code generator. If it crashed or ran out of time, it has no sizes."""

    seconds: float
    sizes: dict[str, int] = field(default_factory=dict)
    report: Report = field(default_factory=Report)


class GeneratedCode(NamedTuple):
    """The outcome of one run of llc."""

    object: bytes
    """Nothing if it crashed or ran out of time."""
    report: Report
    seconds: float
    timed_out: bool


def generate_code(
    builder: Builder,
    bitcode: KeptBitcode,
    plan: Experiment,
    limits: Limits,
    flags: Sequence[str],
    writable: Sequence[Path] = (),
) -> GeneratedCode:
    """Run llc on an optimised module, confined and under a plan."""
    toolchain = builder.toolchain
    with scratch_folder() as scratch:
        loading = builder.plugin.loading(
            "policy", f"-llearn-report={scratch / 'report'}", policy=policy_file(plan, scratch)
        )
        options = [*loading.llc_flags, *bitcode.llc_flags, *flags, "-filetype=obj"]
        command = [str(toolchain.tool("llc")), *options, bitcode.path, "-o=object"]
        access = Access((*loading.readable, bitcode.file), toolchain.folders, (scratch, *writable))
        start = time.perf_counter()
        finished = run(command, cwd=scratch, limits=limits, access=access)
        seconds = time.perf_counter() - start
        if not finished.ok:
            return GeneratedCode(b"", Report(), seconds, finished.timed_out)
        content, report = (scratch / "object").read_bytes(), Report.read(scratch / "report")
        return GeneratedCode(content, report, seconds, timed_out=False)


def try_recipes(
    builder: Builder, bitcode: KeptBitcode, plan: Experiment, limits: Limits, *, is_linked: bool
) -> RecipeTrial:
    """Make code for the functions that a plan lists, and weigh each. Nothing is outlined."""
    code = generate_code(builder, bitcode, plan, limits, (*_A_SECTION_EACH, "-disable-verify"))
    if not code.object:
        return RecipeTrial(code.seconds)
    atoms = Elf(code.object).atoms(is_linked=is_linked)
    sizes = {name: atom.size for name, atom in atoms.items() if name in plan.allocate}
    return RecipeTrial(code.seconds, sizes, code.report)
