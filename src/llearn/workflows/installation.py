"""Set a machine up for llearn, and find out what one lacks."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from llearn.blocks import predict_blocks
from llearn.blocks.model.catalog import default_cpu, fitted_models, host_cpu
from llearn.core import Toolchain, UserError, find_toolchain
from llearn.core.llvm.install import install_llvm
from llearn.core.process.confine import landlock_version, require_confinement
from llearn.core.process.run import run
from llearn.core.project.languages import language_called
from llearn.core.sampling.sampler import build_sampler
from llearn.corpus.compile.language import SourceLanguage
from llearn.corpus.languages import LANGUAGES
from llearn.policy.plugin import load_plugin
lazy from llearn.backend.completion.warm_up import build_kernels

_TOOLS = ("llc", "opt", "llvm-mc", "llvm-mca", "llvm-readobj", "llvm-symbolizer", "llvm-cxxfilt")
_HEADERS = b"#include <stdio.h>\n#include <vector>\n"


@dataclass(frozen=True)
class Check:
    """The result of checking for one thing that llearn can use."""

    name: str
    ok: bool
    found: str
    remedy: str = ""
    needed: bool = True
    """Whether `llearn study` fails without it."""


def set_up(languages: Sequence[str] = (), *, show_progress: bool = False) -> list[Check]:
    """Install LLVM and some languages' compilers, and build what a first study would wait for."""
    chosen = [_language(name) for name in languages]
    toolchain = _existing_llvm() if chosen else None
    toolchain = toolchain or install_llvm(show_progress=show_progress)
    for language in chosen:
        if language.packages:
            language.install(show_progress=show_progress)
        elif not language.find_compiler(toolchain):
            raise UserError(f"conda-forge has nothing for {language.name}.", language.advice)
    if not chosen:
        load_plugin(toolchain)
        build_sampler(toolchain)
        predict_blocks([b"\x90"])
        build_kernels()
    return [Check("LLVM", True, _describe(toolchain)), *(_compiler(c, toolchain) for c in chosen)]


def _existing_llvm() -> Toolchain | None:
    try:
        return find_toolchain()
    except UserError:
        return None


def _language(name: str) -> SourceLanguage:
    if not (known := language_called(name)):
        raise UserError(f"llearn knows no language {name}.", f"Name one of {', '.join(LANGUAGES)}.")
    return LANGUAGES[known]


def _compiler(language: SourceLanguage, toolchain: Toolchain) -> Check:
    if compiler := language.find_compiler(toolchain):
        return Check(language.name, True, f"{compiler.version} at {compiler.program}", needed=False)
    return Check(language.name, False, "no compiler", language.how_to_get, needed=False)


def diagnose(llvm: Path | None = None) -> list[Check]:
    """Try out everything that llearn relies on."""
    checks = [_check("LLVM", lambda: _describe(find_toolchain(llvm)))]
    checks.append(_check("confinement", _try_confinement))
    if checks[0].ok:
        toolchain = find_toolchain(llvm)
        checks += [
            _check("LLVM's tools", lambda: ", ".join(toolchain.tool(name).name for name in _TOOLS)),
            _check("C and C++ headers", lambda: _try_headers(toolchain)),
            _check("tracing plugin", lambda: str(load_plugin(toolchain).library)),
            *(_compiler(language, toolchain) for language in LANGUAGES.values()),
        ]
    models, host = fitted_models(), host_cpu()
    default = f"this {platform.machine()} CPU is {host}, and the default is {default_cpu()}"
    return [*checks, Check("CPU models", bool(models), f"{', '.join(models)}; {default}")]


def _check(name: str, attempt: Callable[[], str]) -> Check:
    try:
        return Check(name, True, attempt())
    except UserError as error:
        return Check(name, False, error.cause.partition("\n")[0], error.remedy)


def _describe(toolchain: Toolchain) -> str:
    return f"{toolchain.version} in {toolchain.prefix}"


def _try_confinement() -> str:
    require_confinement()
    return f"Landlock, version {landlock_version()}, and seccomp"


def _try_headers(toolchain: Toolchain) -> str:
    command = [str(toolchain.tool("clang")), *toolchain.host_flags, "-xc++", "-M", "-"]
    finished = run(command, stdin=_HEADERS)
    if not finished.ok:
        raise UserError(
            "clang finds no standard library.",
            "Install the system's (on Debian, g++), or run `llearn setup`, which brings one.",
        )
    paths = [Path(word) for word in finished.stdout.decode().split()]
    return ", ".join(
        str(next(path for path in paths if path.name == name).parent.resolve())
        for name in ("stdio.h", "vector")
    )
