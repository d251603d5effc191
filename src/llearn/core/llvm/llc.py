"""The flags with which llc or clang compiles a module that is already IR."""

import functools
import platform
import re
from pathlib import Path
from typing import NamedTuple

from llearn.core.flags.command import is_host
from llearn.core.flags.reduce import is_for_the_preprocessor
from llearn.core.llvm.toolchain import Toolchain
from llearn.core.process.run import Limits, run
from llearn.core.project.module import Module

_LEVELS = {"-O": "-O1", "-Og": "-O1", "-Os": "-O2", "-Oz": "-O2", "-Ofast": "-O3"}
_SPELLINGS = {"--target=": "-mtriple=", "-march=": "-mcpu=", "-mllvm\n": ""}
_EQUIVALENTS = {
    **dict.fromkeys(("-fPIC", "-fpic", "-fPIE", "-fpie"), "-relocation-model=pic"),
    **dict.fromkeys(("-fno-pic", "-fno-pie"), "-relocation-model=static"),
    "-ffunction-sections": "-function-sections",
    "-fdata-sections": "-data-sections",
}
BITCODE_MAGIC = b"BC\xc0\xde"


class _Target(NamedTuple):
    triple: str | None = None
    abi: str | None = None


def clang_target_flags(module: Module, toolchain: Toolchain) -> list[str]:
    """The flags that keep clang from overriding a module's own target with this machine's."""
    triple, abi = _own_target(module, toolchain)
    if not triple or is_host(triple) or any(flag.startswith("--target=") for flag in module.flags):
        return []
    return [f"--target={triple}", *([f"-mabi={abi}"] if abi else [])]


def llc_flags(module: Module, toolchain: Toolchain) -> list[str]:
    """Translate a module's flags from clang's spelling to llc's.

    Other flags pass unchanged, so llc's own work, and llc rejects those that it does not know.
    """
    flags = [_LEVELS.get(module.level, module.level)] if module.level else []
    for flag in module.flags:
        if flag in _EQUIVALENTS:
            flags.append(_EQUIVALENTS[flag])
        elif not (flag.startswith("-O") or is_for_the_preprocessor(flag)):
            prefix = next((prefix for prefix in _SPELLINGS if flag.startswith(prefix)), "")
            flags.append(_SPELLINGS.get(prefix, "") + flag.removeprefix(prefix))
    if not any("-mtriple=" in flag for flag in flags) and not _own_target(module, toolchain).triple:
        # llc's default differs between builds. This one is what LLVM's reference logs use.
        flags.append(f"-mtriple={platform.machine()}-linux-unknown")
    return flags


def _own_target(module: Module, toolchain: Toolchain) -> _Target:
    file = module.root / module.path
    try:
        return _target_in(file, file.stat().st_ctime_ns, toolchain, module.limits)
    except OSError:
        return _Target()


# A search compiles one module many times. `changed_ns` only serves as a part of the key.
@functools.lru_cache(maxsize=1 << 12)
def _target_in(file: Path, changed_ns: int, toolchain: Toolchain, limits: Limits) -> _Target:
    content = file.read_bytes()
    if content.startswith(BITCODE_MAGIC):
        content = run([toolchain.tool("llvm-dis")], stdin=content, limits=limits).stdout
    triple = re.search(rb'^\s*target\s+triple\s*=\s*"([\w.-]+)"', content, re.MULTILINE)
    abi = re.search(rb'!"target-abi", !"([\w-]+)"', content)
    return _Target(triple[1].decode() if triple else None, abi[1].decode() if abi else None)
