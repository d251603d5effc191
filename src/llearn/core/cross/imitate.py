"""The flags that make clang compile for the same CPU, ABI and C library as a cross GCC."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from llearn.core.cross.installed import InstalledCompiler
from llearn.core.cross.probe import GccDefaults, gcc_defaults
from llearn.core.errors import UserError
from llearn.core.flags.gcc import specs_name
from llearn.core.flags.options import UNKNOWN, Argument

NEWLIB_FIXES = Path(__file__).resolve().parent / "newlib"
"""Headers that make newlib's own work with clang."""
_STANDARDS = {
    "c": {"199901L": "gnu99", "201112L": "gnu11", "202311L": "gnu23"},
    "c++": {"199711L": "gnu++98", "201402L": "gnu++14", "202002L": "gnu++20"},
}
_FLAG_OF_MACRO = {
    ("__PIC__", "1"): "-fpic",
    ("__PIC__", "2"): "-fPIC",
    ("__PIE__", "1"): "-fpie",
    ("__PIE__", "2"): "-fPIE",
    ("__SSP_STRONG__", "3"): "-fstack-protector-strong",
    ("__ARM_SIZEOF_MINIMAL_ENUM", "1"): "-fshort-enums",
    ("__thumb__", "1"): "-mthumb",
    ("__riscv_cmodel_medany", "1"): "-mcmodel=medany",
}
_FIRST_GCC_WITHOUT_COMMON = 10
_EQUIVALENTS: dict[str, tuple[str, ...]] = {
    "-mfpu=auto": (),
    "-fsingle-precision-constant": ("-cl-single-precision-constant",),
}
# clang's table has these, but clang rejects them, or does so for the targets of firmware.
_REJECTED = re.compile(
    r"-g(x?coff|stabs|toggle|vms)|-freg-struct-return|-fno-extended-identifiers|-mno-soft-float"
    r"|-mpic-data-is-text-relative|--param"
)
# An architecture's FPU reaches clang as -mfpu, since it knows few of GCC's names for one.
_GCCS_ARM_SUFFIXES = re.compile(r"\+(fp(\.\w+|v\d)?|(vfp|neon)[\w-]*)(?=\+|$)|\.small-multiply")
_ASSEMBLER_SIDE_OUTPUT = re.compile(r"-a[a-z]*(=.*)?|--?gstabs\+?|--(no-)?warn|--listing-.*")


@dataclass(frozen=True)
class Imitation:
    """What to put around a GCC command's own flags, to give it to clang."""

    before: tuple[str, ...]
    """The target and GCC's defaults, which the command's flags may override."""
    headers: tuple[tuple[str, Path], ...]
    """The options, each with its folder, that find GCC's C and C++ libraries. They go last."""


def imitate(gcc: InstalledCompiler, flags: Sequence[str], language: str, root: Path) -> Imitation:
    """Ask a GCC how it would compile. The arguments are those of `gcc_defaults`."""
    defaults = gcc_defaults(gcc, flags, language, root)
    before = (
        *target_flags(gcc, defaults, flags),
        "-nostdlibinc",
        *_abi_flags(gcc, defaults, language),
        *(option for option in defaults.options if option.startswith(("-D", "-ftls-model="))),
        *(f"-D{name}={value}" for name, value in _macros_for_the_c_library(defaults)),
    )
    # clang's own <stddef.h> and the like take the place of GCC's, between these two groups.
    early = [("-isystem", folder) for folder in defaults.early_headers]
    if any((folder / "newlib.h").exists() for folder in defaults.late_headers):
        early.append(("-isystem", NEWLIB_FIXES))
    late = (("-idirafter", folder) for folder in defaults.late_headers)
    return Imitation(before, (*early, *late))


def target_flags(gcc: InstalledCompiler, defaults: GccDefaults, flags: Sequence[str]) -> list[str]:
    """The target, and GCC's choice for each part of the CPU and float ABI that `flags` leave."""
    given = {flag.partition("=")[0] for flag in flags if flag not in _EQUIVALENTS}
    target, chosen = gcc.target, []
    if "__arm__" in defaults.macros:
        chosen = list(_arm_flags(defaults, given))
    elif bits := defaults.macros.get("__riscv_xlen"):
        # One GCC compiles for both widths, whichever its name has.
        target = re.sub(r"^riscv\d*", f"riscv{bits}", target)
        options = dict(option.split("=", 1) for option in defaults.options if "=" in option)
        wanted = (name for name in ("-march", "-mabi") if name in options and name not in given)
        chosen = [f"{name}={options[name]}" for name in wanted]
    elif defaults.macros.get("__SIZEOF_INT__") == "1":
        raise UserError("clang has no 8-bit int.", "Build without -mint8.")
    return [f"--target={target}", *chosen]


def words_for_clang(argument: Argument, gcc: InstalledCompiler) -> tuple[str, ...] | None:
    """Respell an argument of GCC's for clang. None means that clang has nothing like it."""
    text = " ".join(argument.words)
    is_ignored = any(group.startswith("clang_ignored") for group in argument.option.groups)
    if text in _EQUIVALENTS:
        return _EQUIVALENTS[text]
    if text == "-mgeneral-regs-only" and gcc.target.startswith("arm"):
        return ("-mno-implicit-float",)
    if argument.name in ("-march=", "-mcpu=") and gcc.target.startswith("arm"):
        return (_GCCS_ARM_SUFFIXES.sub("", text),)
    if argument.option is UNKNOWN or is_ignored or _REJECTED.match(text) or specs_name(argument):
        return None
    if argument.name == "-Wa,":
        values = [value for value in argument.values if not _ASSEMBLER_SIDE_OUTPUT.fullmatch(value)]
        return (f"-Wa,{','.join(values)}",) if values else ()
    return argument.words


def _arm_flags(defaults: GccDefaults, given: Collection[str]) -> Iterator[str]:
    cpu, fpu = defaults.directives.get(".cpu"), defaults.directives.get(".fpu", "softvfp")
    if "-mcpu" not in given and "-march" not in given:
        yield f"-mcpu={cpu}" if cpu else f"-march={defaults.directives.get('.arch')}"
    # The two compilers give a CPU the same FPU, but not an architecture.
    if "-mcpu" not in given and "-mfpu" not in given and fpu != "softvfp":
        yield f"-mfpu={fpu}"
    if "-mfloat-abi" not in given:
        if "__ARM_PCS_VFP" in defaults.macros:
            yield "-mfloat-abi=hard"
        else:
            yield "-mfloat-abi=soft" if "__SOFTFP__" in defaults.macros else "-mfloat-abi=softfp"


def _abi_flags(gcc: InstalledCompiler, defaults: GccDefaults, language: str) -> Iterator[str]:
    macros = defaults.macros
    yield "-funsigned-char" if "__CHAR_UNSIGNED__" in macros else "-fsigned-char"
    if "__linux__" in macros and "__PIC__" not in macros:
        yield "-fno-pic"
    yield from (flag for (name, value), flag in _FLAG_OF_MACRO.items() if macros.get(name) == value)
    if int(gcc.version.partition(".")[0]) < _FIRST_GCC_WITHOUT_COMMON:
        yield "-fcommon"
    standard = macros.get("__cplusplus") or macros.get("__STDC_VERSION__", "")
    if standard in _STANDARDS[language]:
        yield f"-std={_STANDARDS[language][standard]}"
    if "__arm__" in macros and "__linux__" not in macros:
        # Firmware that brings its own memcpy has no __aeabi_memcpy, since GCC never calls that.
        yield from ("-meabi", "gnu")
    if "__AVR__" in macros:
        yield f"-mdouble={8 * int(macros['__SIZEOF_DOUBLE__'])}"


def _macros_for_the_c_library(defaults: GccDefaults) -> Iterator[tuple[str, str]]:
    """The macros from which a bare-metal C library's headers must get what they do under GCC."""
    macros = defaults.macros
    if "__AVR__" in macros:
        yield from ((name, value) for name, value in macros.items() if name.startswith("__AVR_"))
        # clang ignores this attribute, and would put in RAM what the program reads from flash.
        yield "__progmem__", '__section__(".progmem.data")'
        yield "__HAS_DELAY_CYCLES", "0"  # clang lacks __builtin_avr_delay_cycles.
    elif "__linux__" not in macros:
        # In clang, int32_t is an int and each fast type is as narrow as it can be.
        types = ["INT_FAST8", "INT_FAST16"]
        if macros.get("__INT32_TYPE__") == "long int":
            types += ["INT32", "INT_LEAST32"]
        typed = re.compile(rf"__U?({'|'.join(types)})_(TYPE__|MAX__|WIDTH__|C\(c\))|__WINT_TYPE__")
        yield from sorted(item for item in macros.items() if typed.fullmatch(item[0]))
