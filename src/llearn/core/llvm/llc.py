"""The flags with which llc compiles a module that is already IR."""

import platform
import re

from llearn.core.flags.reduce import is_for_the_preprocessor
from llearn.core.llvm.toolchain import Toolchain
from llearn.core.process.run import run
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
    if not any("-mtriple=" in flag for flag in flags) and not _names_target(module, toolchain):
        # llc's default differs between builds. This one is what LLVM's reference logs use.
        flags.append(f"-mtriple={platform.machine()}-linux-unknown")
    return flags


def _names_target(module: Module, toolchain: Toolchain) -> bool:
    try:
        content = (module.root / module.path).read_bytes()
    except OSError:
        return False
    if content.startswith(BITCODE_MAGIC):
        content = run([toolchain.tool("llvm-dis")], stdin=content, limits=module.limits).stdout
    return bool(re.search(rb"^\s*target\s+triple\b", content, re.MULTILINE))
