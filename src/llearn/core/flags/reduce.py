"""Reduce a build's compiler command to the flags that decide what code it makes.

The result names no output, writes no side file and loads no plugin, and its paths start from the
project's root. Options go by their main names, whatever alias the command used.
"""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from llearn.core.flags.options import INPUT, UNKNOWN, Argument, parse

# What to produce, diagnostics and linking have no effect on a file's code.
_IDLE_GROUPS = frozenset({"Action", "M", "Diag", "pedantic", "Link"})
_IDLE_OPTIONS = re.compile(
    r"-[ovwx]$|-###|--?(help|version|print-|dump|save-|serialize-diag|verify)|-pipe$|--driver-mode"
    r"|-working-directory|-fuse-ld|-f(no-)?(color-)?diagnostics|-fmessage-length|-fdepfile-entry"
    r"|--(start|end)-no-unused|-ftime-|-f(save-)?optimization-record|-fcrash-|-fproc-stat"
    r"|-fmodules-cache|-fmodule-output|-gen-cdb|-fstack-usage|-gsplit-dwarf|-dependency-file"
    r"|-aux-info|-fdump-|-fcallgraph-info|-index-store|-dsym-dir"
)
_LOADS_CODE = re.compile(r"-load$|-(add-)?plugin|-f(pass-)?plugin|--hipspv-pass-plugin")
_LLVM_LOADS_CODE = re.compile(r"--?(load|llearn-)")
# These do change the code. But under link-time optimisation a compile makes no machine code,
# coverage writes into the project, and the rest name parts of another compiler.
_UNUSABLE = re.compile(
    r"-flto|-ffat-lto|-fwhole-program|-coverage$|-ftest-coverage|-fprofile-arcs|-B$|-specs"
    r"|-include-pch|-fno-integrated-as|-via-file-asm|-ccc-|--config|/|-X(?!assembler|linker)"
)
_TO_THE_COMPILER_PROPER = {
    "-Xclang": "-Xclang",
    "-Xpreprocessor": "-Xpreprocessor",
    "-Wp,": "-Xpreprocessor",
}
# clang's help does not say that these take folders.
_MORE_PATH_OPTIONS = (
    "-idirafter",
    "-iframework",
    "--sysroot=",
    "--gcc-toolchain=",
    "--gcc-install-dir=",
)
_FROM_ANOTHER_FOLDER = ("-iwithprefix", "-iwithsysroot", "-iframeworkwithsysroot", "-iprefix")
_WRITES_WHEN_RUN = re.compile(r"-f[\w-]*(generate|memory-profile=)")
_FORCED_INCLUDES = ("-include", "-imacros")
_PROFILE_OPTIONS = ("-fprofile-use=", "-fprofile-instr-use=", "-fprofile-instr-use")
_TARGET_OPTIONS = (
    *("--target=", "-arch", "-march=", "-mcpu=", "-mmcu=", "-mabi=", "-mfloat-abi=", "-mfpu="),
    *("-mthumb", "-m16", "-m32", "-m64", "-mx32", "-mbig-endian", "-mlittle-endian"),
)


@dataclass(frozen=True)
class Flags:
    """A command's flags, in the form of `Module.flags`."""

    kept: tuple[str, ...]
    dropped: tuple[str, ...]
    """Those that were left out though they may affect the code, as they were written."""

    @property
    def repairs(self) -> tuple[str, ...]:
        """The record of that, in the words of `Module.repairs`."""
        return tuple(f"drop {flag}" for flag in self.dropped)


def reduce_flags(arguments: Iterable[Argument], folder: Path, root: Path | None) -> Flags:
    """Keep the flags that affect the code, and make those given in `folder` hold in `root`.

    Without a root, paths become absolute.
    """
    kept, dropped = [], []
    for argument, wrapper in _unwrapped(arguments):
        is_unusable = _UNUSABLE.match(argument.name) or loads_code(argument)
        if not is_unusable and _is_idle(argument):
            continue
        words = _spelled(_rebased(argument, folder, root))
        # Only options for Apple's linker take several values.
        fits_a_flag = len(words) <= 2 and "\n" not in words[0]
        if is_unusable or not fits_a_flag or (wrapper and argument.option in (UNKNOWN, INPUT)):
            dropped.append(" ".join(argument.words))
        elif wrapper:
            kept += [f"{wrapper}\n{word}" for word in words]
        else:
            kept.append("\n".join(words))
    return Flags(tuple(kept), tuple(dict.fromkeys(dropped)))


def loads_code(argument: Argument) -> bool:
    """Whether an argument could make clang load a library.

    The compiler proper takes any word that starts with `@` for a file of further arguments.
    """
    if argument.name == "-mllvm" and _LLVM_LOADS_CODE.match(argument.value):
        return True
    names_a_file = any(value.startswith("@") for value in argument.values)
    return bool(_LOADS_CODE.match(argument.name)) or (names_a_file and not _takes_path(argument))


def selects_target(flag: str) -> bool:
    """Whether the code would be for another machine without this flag."""
    (argument, *_) = parse(flag.split("\n", 1))
    groups = argument.option.groups
    is_feature = any(group.endswith("_Features") for group in groups)
    return argument.name in _TARGET_OPTIONS or (is_feature and "m_x86_Features" not in groups)


def is_for_the_preprocessor(flag: str) -> bool:
    """Whether a flag only says how to read C's text, and nothing of the code to make."""
    (argument, *_) = parse(flag.split("\n", 1))
    if "d" in argument.option.groups:
        return False  # `-dLETTERS` would claim llc's `-disable-...`.
    return argument.name == "-std=" or not argument.option.groups.isdisjoint({"Preprocessor", "W"})


def named_paths(flags: Sequence[str], root: Path) -> list[Path]:
    """The folders and files that reduced flags tell a compiler to read."""
    return [
        root / path
        for path, is_sure in _possible_paths(tuple(flags))
        if is_sure or os.path.isfile(root / path)  # noqa: PTH113  The name may be too long for one.
    ]


def path_from(root: Path, path: Path) -> str:
    """Spell a path from the root, unless that would climb through `/` or name the user."""
    path = path.resolve()
    shared = Path(os.path.commonpath([root, path]))
    enters_home = path.is_relative_to(Path.home()) and not root.is_relative_to(Path.home())
    if shared != root and (shared == shared.parent or enters_home):
        return str(path)
    return os.path.relpath(path, root)


def _unwrapped(arguments: Iterable[Argument]) -> Iterator[tuple[Argument, str]]:
    """Each argument, with the option that passes it to the compiler proper, if one does."""
    passed_on: dict[str, list[str]] = defaultdict(list)
    for argument in arguments:
        if argument.name == "-Wp," and argument.values[0].startswith("-M"):
            continue
        if wrapper := _TO_THE_COMPILER_PROPER.get(argument.name):
            passed_on[wrapper] += argument.values
        elif argument.name == "-Xarch_host":
            yield from _unwrapped(parse(argument.values))
        elif argument.option is not INPUT:
            yield argument, ""
    for wrapper, words in passed_on.items():
        for argument in parse(words, "cc1"):
            # CMake passes its precompiled header's source like this.
            yield argument, "" if argument.name == "-include" else wrapper


def _is_idle(argument: Argument) -> bool:
    if argument.words[0].startswith("-Wno-"):
        return False  # Some warnings are errors by default.
    names = (argument.name, argument.words[0])
    return not _IDLE_GROUPS.isdisjoint(argument.option.groups) or any(
        map(_IDLE_OPTIONS.match, names)
    )


def _spelled(argument: Argument) -> list[str]:
    """An argument's words under its option's main name, in one word where that is possible."""
    name, value = argument.name, argument.value
    match argument.option.kind:
        case "Joined" | "CommaJoined":
            return [name + ",".join(argument.values)]
        case "JoinedOrSeparate" if value and "\n" not in value and name not in _FORCED_INCLUDES:
            reads_back = next(parse([name + value, ""])).values == argument.values
            return [name + value] if reads_back else [name, value]
        case "Separate" | "JoinedOrSeparate":
            return [name, value]
        case "Flag":
            return [name]
    return list(argument.words)


def _takes_path(argument: Argument) -> bool:
    name = argument.name
    if name.startswith(_FROM_ANOTHER_FOLDER) or _WRITES_WHEN_RUN.match(name):
        return False
    return "Path" in argument.option.groups or name in (*_MORE_PATH_OPTIONS, *_PROFILE_OPTIONS)


def _path_in(argument: Argument) -> tuple[str, bool] | None:
    """The end of an argument that may be a path, and whether it is one even if nothing is there."""
    value = argument.value
    if value.startswith(("=", "$SYSROOT")) or value in ("", "-") or argument.name in ("-D", "-U"):
        return None
    if _takes_path(argument) and argument.name not in (*_FORCED_INCLUDES, "-fmodule-file="):
        return value, True
    # A forced include falls back on the search path, and other options do not say what they take.
    ending = value if argument.name in _FORCED_INCLUDES else value.rpartition("=")[2]
    return (ending, False) if "." in ending or "/" in ending or _takes_path(argument) else None


def _rebased(argument: Argument, folder: Path, root: Path | None) -> Argument:
    if argument.name == "-fprofile-instr-use":
        (argument,) = parse(["-fprofile-instr-use=default.profdata"])
    match _path_in(argument):
        case (given, is_sure) if is_sure or os.path.isfile(folder / given):  # noqa: PTH113
            path = path_from(root, folder / given) if root else str((folder / given).resolve())
            path = f"./{path}" if path.startswith(("@", "=", "-")) else path
            value = argument.value.removesuffix(given) + path
            return argument._replace(values=(*argument.values[:-1], value))
    return argument


@functools.lru_cache(maxsize=1024)
def _possible_paths(flags: tuple[str, ...]) -> list[tuple[str, bool]]:
    words = (word for flag in flags for word in flag.split("\n", 1))
    arguments = parse(words, "cc1" if flags[:1] == ("-cc1",) else "driver")
    found = (_path_in(argument) for argument, _ in _unwrapped(arguments))
    return [path for path in found if path]
