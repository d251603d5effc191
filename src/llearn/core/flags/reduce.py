"""Reduce a build's compiler command to the flags that decide what code it makes.

The result names no output, writes no side file and loads no plugin, and its paths are relative to
the project's root. Options have their main names, whatever alias the command used.
"""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from llearn.core.flags.options import INPUT, UNKNOWN, Argument, parse

type Lto = Literal["full", "thin"]

PCH_SUFFIXES = (".pch", ".gch")
# What to produce, diagnostics and linking have no effect on a file's code.
_NO_EFFECT_GROUPS = frozenset({"Action", "M", "Diag", "pedantic", "Link"})
_NO_EFFECT_OPTIONS = re.compile(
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
_CC1_WRAPPERS = {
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
_RELATIVE_TO_A_PREFIX = ("-iwithprefix", "-iwithsysroot", "-iframeworkwithsysroot", "-iprefix")
_RUN_TIME_OUTPUT = re.compile(r"-f[\w-]*(generate|memory-profile=)")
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
    """The flags that were left out though they may affect the code, as they were written."""

    @property
    def repairs(self) -> tuple[str, ...]:
        """The dropped flags, in the form of `Module.repairs`."""
        return tuple(f"drop {flag}" for flag in self.dropped)


def reduce_flags(arguments: Iterable[Argument], folder: Path, root: Path | None) -> Flags:
    """Keep the flags that affect the code, and rebase their paths from `folder` to `root`.

    Without a root, paths become absolute. A malformed argument raises a `ValueError`.
    """
    kept, dropped = [], []
    for argument, wrapper in _around_precompiled_headers(list(unwrapped(arguments)), folder):
        is_unusable = _UNUSABLE.match(argument.name) or loads_code(argument)
        if not is_unusable and has_no_effect(argument):
            continue
        if argument.name == "--target=" and "/" in argument.value:
            # clang loads TARGET.cfg, which would then be one of the project's files.
            raise ValueError(f"{argument.value} is a path, and no target")
        moved = rebased(argument, folder, root)
        words = _spelled(moved)
        # A flag is at most an option and a value. Only options for Apple's linker take several.
        fits_a_flag = len(words) <= 2 and "\n" not in words[0]
        is_unknown_to_cc1 = wrapper and argument.option in (UNKNOWN, INPUT)
        if is_unusable or is_unknown_to_cc1 or not fits_a_flag or _names_response_file(moved):
            dropped.append(" ".join(argument.words))
        elif wrapper:
            kept += [f"{wrapper}\n{word}" for word in words]
        else:
            kept.append("\n".join(words))
    return Flags(tuple(kept), tuple(dict.fromkeys(dropped)))


def lto_of(arguments: Iterable[Argument], default: Lto | None = None) -> Lto | None:
    """The kind of link-time optimisation that a command asks for, or `default` if it is silent."""
    lto = default
    for argument in arguments:
        if argument.name == "-fno-lto":
            lto = None
        elif argument.name in ("-flto", "-flto="):
            lto = "thin" if argument.value == "thin" else "full"
    return lto


def loads_code(argument: Argument) -> bool:
    """Whether an argument could make clang load a library, directly or by a response file.

    A path that starts with `@` does not count, since the caller can respell it as `./@`.
    """
    if argument.name == "-mllvm" and _LLVM_LOADS_CODE.match(argument.value):
        return True
    if _LOADS_CODE.match(argument.name):
        return True
    return _names_response_file(argument) and not _takes_path(argument)


def selects_target(flag: str) -> bool:
    """Whether the code would be for another machine without this flag."""
    (argument, *_) = parse(flag.split("\n", 1))
    groups = argument.option.groups
    is_feature = any(group.endswith("_Features") for group in groups)
    return argument.name in _TARGET_OPTIONS or (is_feature and "m_x86_Features" not in groups)


def is_for_the_preprocessor(flag: str) -> bool:
    """Whether a flag only concerns C's preprocessor, standard or warnings."""
    (argument, *_) = parse(flag.split("\n", 1))
    if "d" in argument.option.groups:
        return False  # `-dLETTERS` would match llc's `-disable-...`.
    return argument.name == "-std=" or not argument.option.groups.isdisjoint({"Preprocessor", "W"})


def named_paths(flags: Sequence[str], root: Path) -> list[Path]:
    """The folders and files that reduced flags tell a compiler to read."""
    return [
        root / path
        for path, is_always_path in _possible_paths(tuple(flags))
        if is_always_path or os.path.isfile(root / path)  # noqa: PTH113  Names may be too long.
    ]


def path_from(root: Path, path: Path) -> str:
    """Make a path relative to the root, or leave it absolute if it is unrelated to the root.

    That is so if they share only `/`, or if only the path is in the home folder: an absolute
    path can be redacted, and a relative one would spell out the user's name.
    """
    path, home = path.resolve(), Path.home().resolve()
    shared = Path(os.path.commonpath([root, path]))
    enters_home = path.is_relative_to(home) and not root.is_relative_to(home)
    if shared != root and (shared == shared.parent or enters_home):
        return str(path)
    return os.path.relpath(path, root)


def _around_precompiled_headers(
    arguments: list[tuple[Argument, str]], folder: Path
) -> list[tuple[Argument, str]]:
    """Pass forced includes straight to `clang -cc1`, if the build has precompiled one of them.

    The driver would load that file in the header's place, though it is of use only to the compiler
    and the flags that made it.
    """
    headers = [argument.value for argument, _ in arguments if argument.name == "-include"]
    precompiled = (folder / f"{header}{suffix}" for header in headers for suffix in PCH_SUFFIXES)
    if not any(map(os.path.exists, precompiled)):
        return arguments
    return [(a, "-Xclang" if a.name == "-include" else wrapper) for a, wrapper in arguments]


def _names_response_file(argument: Argument) -> bool:
    """Whether a value starts with `@`. clang expands such a word even as an option's value."""
    return any(value.startswith("@") for value in argument.values)


def unwrapped(arguments: Iterable[Argument]) -> Iterator[tuple[Argument, str]]:
    """Each argument, with the option that passes it to `clang -cc1`, if one does."""
    passed_on: dict[str, list[str]] = defaultdict(list)
    for argument in arguments:
        if argument.name == "-Wp," and argument.values[0].startswith("-M"):
            continue
        if wrapper := _CC1_WRAPPERS.get(argument.name):
            passed_on[wrapper] += argument.values
        elif argument.name == "-Xarch_host":
            yield from unwrapped(parse(argument.values))
        elif argument.option is not INPUT:
            yield argument, ""
    for wrapper, words in passed_on.items():
        for argument in parse(words, "cc1"):
            # CMake passes its precompiled header's source like this.
            yield argument, "" if argument.name == "-include" else wrapper


def has_no_effect(argument: Argument) -> bool:
    """Whether an argument only concerns outputs, diagnostics or linking."""
    if argument.words[0].startswith("-Wno-"):
        return False  # Some warnings are errors by default.
    if argument.option.groups & _NO_EFFECT_GROUPS:
        return True
    return any(_NO_EFFECT_OPTIONS.match(name) for name in (argument.name, argument.words[0]))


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
    if name.startswith(_RELATIVE_TO_A_PREFIX) or _RUN_TIME_OUTPUT.match(name):
        return False
    return "Path" in argument.option.groups or name in (*_MORE_PATH_OPTIONS, *_PROFILE_OPTIONS)


def _path_in(argument: Argument) -> tuple[str, bool] | None:
    """Find the end of an argument's value that may be a path.

    The second result is true if it is always a path, and false if only a file there would make it
    one.
    """
    value = argument.value
    if value.startswith(("=", "$SYSROOT")) or value in ("", "-") or argument.name in ("-D", "-U"):
        return None
    if _takes_path(argument) and argument.name not in (*_FORCED_INCLUDES, "-fmodule-file="):
        return value, True
    # A forced include falls back on the search path, and other options do not say what they take.
    ending = value if argument.name in _FORCED_INCLUDES else value.rpartition("=")[2]
    return (ending, False) if "." in ending or "/" in ending or _takes_path(argument) else None


def rebased(argument: Argument, folder: Path, root: Path | None) -> Argument:
    """An argument with its path, if it has one, relative to `root` in place of `folder`."""
    if argument.name == "-fprofile-instr-use":
        (argument,) = parse(["-fprofile-instr-use=default.profdata"])
    match _path_in(argument):
        case (given, is_always_path) if is_always_path or os.path.isfile(folder / given):  # noqa: PTH113
            path = path_from(root, folder / given) if root else str((folder / given).resolve())
            path = f"./{path}" if path.startswith(("@", "=", "-")) else path
            value = argument.value.removesuffix(given) + path
            return argument._replace(values=(*argument.values[:-1], value))
    return argument


@functools.lru_cache(maxsize=1024)
def _possible_paths(flags: tuple[str, ...]) -> list[tuple[str, bool]]:
    words = (word for flag in flags for word in flag.split("\n", 1))
    arguments = parse(words, "cc1" if flags[:1] == ("-cc1",) else "driver")
    paths = (_path_in(argument) for argument, _ in unwrapped(arguments))
    return [path for path in paths if path]
