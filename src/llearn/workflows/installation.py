"""Set a machine up for llearn, and find out what one lacks."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from llearn.blocks import predict_blocks
from llearn.blocks.model import FALLBACK_CPU, fitted_models, host_cpu
from llearn.core import Toolchain, UserError, find_toolchain
from llearn.core.install import install_llvm
from llearn.core.process import run
from llearn.policy.plugin import load_plugin

_TOOLS = ("llc", "opt", "llvm-mc", "llvm-mca", "llvm-readobj", "llvm-symbolizer", "llvm-cxxfilt")
_HEADERS = b"#include <stdio.h>\n#include <vector>\n"


@dataclass(frozen=True)
class Check:
    """One thing that llearn can use."""

    name: str
    ok: bool
    found: str
    remedy: str = ""
    needed: bool = True
    """Whether the main job fails without it."""


def set_up(*, show_progress: bool = False) -> Toolchain:
    """Install LLVM, and build now what a first study would otherwise wait for."""
    toolchain = install_llvm(show_progress=show_progress)
    load_plugin(toolchain)
    predict_blocks([b"\x90"])
    return toolchain


def diagnose(llvm: Path | None = None) -> list[Check]:
    """Try out everything that llearn relies on."""
    checks = [_check("LLVM", lambda: _describe(find_toolchain(llvm)))]
    if checks[0].ok:
        toolchain = find_toolchain(llvm)
        checks += [
            _check("LLVM's tools", lambda: ", ".join(toolchain.tool(name).name for name in _TOOLS)),
            _check("C and C++ headers", lambda: _try_headers(toolchain)),
            _check("tracing plugin", lambda: str(load_plugin(toolchain).library)),
        ]
    models, host = fitted_models(), host_cpu()
    default = f"this {platform.machine()} CPU is {host}, and the default is "
    default += host if host in models else FALLBACK_CPU
    return [*checks, Check("CPU models", bool(models), f"{', '.join(models)}; {default}")]


def _check(name: str, attempt: Callable[[], str]) -> Check:
    try:
        return Check(name, True, attempt())
    except UserError as error:
        return Check(name, False, error.cause.partition("\n")[0], error.remedy)


def _describe(toolchain: Toolchain) -> str:
    return f"{toolchain.version} in {toolchain.prefix}"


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
