"""Give a module that a cross GCC builds the flags with which clang builds the same."""

import re
from dataclasses import replace
from pathlib import Path

from llearn.core.cross.imitate import NEWLIB_FIXES, Imitation, imitate, words_for_clang
from llearn.core.cross.installed import InstalledCompiler, installed_compiler
from llearn.core.errors import Refusal, UserError
from llearn.core.flags.options import parse
from llearn.core.flags.reduce import path_from
from llearn.core.process.run import Limits
from llearn.core.project.languages import X_OF_LANGUAGE
from llearn.core.project.module import Module
from llearn.core.project.own_command import MISSING_COMPILER
from llearn.core.project.reach import Reach

_DROPPED_SPECS = re.compile(r"drop --?specs[= ](.+)")
_WITHOUT_IT = "To compile without its headers and ABI, pass --flags=--target=TRIPLE."


def as_its_gcc_builds(module: Module) -> Module:
    """A module with its cross GCC's target, ABI and headers, or refused if that cannot be asked."""
    if module.refusal or not (module.own and module.own.is_cross):
        return module
    if isinstance(missing := module.own.program, Refusal):
        return replace(module, refusal=Refusal(missing.reason, f"{missing.message} {_WITHOUT_IT}"))
    try:
        gcc = installed_compiler(module.own.program, Limits(confined=module.limits.confined))
    except UserError as error:
        return replace(module, refusal=Refusal(MISSING_COMPILER, f"{error} {_WITHOUT_IT}"))
    if not gcc.is_gcc:
        return module
    try:
        language = X_OF_LANGUAGE[module.language]
        return _imitating(module, gcc, imitate(gcc, module.own.gcc_flags, language, module.root))
    except UserError as error:
        return replace(module, refusal=Refusal("rejected flag", str(error)))


def _imitating(module: Module, gcc: InstalledCompiler, imitation: Imitation) -> Module:
    flags = list(imitation.before)
    repairs = [repair for repair in module.repairs if not _is_obeyed(repair, gcc)]
    # The first flag is the target that the compiler's name suggested.
    for flag in module.flags[1:]:
        words = words_for_clang(next(parse(flag.split("\n", 1))), gcc)
        if words is None:
            repairs.append(f"drop {flag}")
        elif words:
            flags.append("\n".join(words))
    # A folder that comes of the command's --sysroot is readable only if the command may name it.
    folders = tuple(folder for _, folder in imitation.headers if _is_part_of(folder, gcc))
    for option, folder in imitation.headers:
        flags.append(
            option + (str(folder) if folder in folders else path_from(module.root, folder))
        )
    return replace(
        module,
        flags=tuple(flags),
        repairs=tuple(dict.fromkeys(repairs)),
        reach=module.reach + Reach(named=folders),
        system_folders=folders,
    )


def _is_obeyed(repair: str, gcc: InstalledCompiler) -> bool:
    specs = _DROPPED_SPECS.fullmatch(repair)
    return bool(specs and gcc.has_specs(specs[1]))


def _is_part_of(folder: Path, gcc: InstalledCompiler) -> bool:
    parts = (*gcc.access.execute, NEWLIB_FIXES)
    return any(folder.is_relative_to(part.resolve()) for part in parts)
