"""Reduce a build's compiler command to the flags that decide what code it makes.

The result names no output and writes no side file, and its paths start from the project's root.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from llearn.core.errors import UserError
from llearn.core.module import CXX, LANGUAGE_OF_SUFFIX, C

_COMPILER = re.compile(
    r"(?:(?P<target>\w+(?:-\w+){1,3})-)?(?P<driver>g?cc|[gc]\+\+|clang(\+\+)?)(-[\d.]+)?"
)
_LANGUAGE_OF_X = {"c": C, "c-header": C, "c++": CXX, "c++-header": CXX}
_MAX_RESPONSE_DEPTH = 16

# Longer spellings come first, so that each is found before its prefix.
_FOLDER_OPTIONS = ("-isystem-after", "-isystem", "-iquote", "-idirafter", "-isysroot", "-I")
_FORCED_INCLUDES = ("-include", "-imacros")
_PATH_OPTIONS = (
    *_FOLDER_OPTIONS,
    "--sysroot=",
    "--gcc-toolchain=",
    "-fprofile-use=",
    "-fprofile-instr-use=",
    "-fprofile-sample-use=",
    "-fsanitize-ignorelist=",
    "-fmodule-map-file=",
    "--embed-dir=",
)
_JOINED = {
    **{option: option for option in (*_FOLDER_OPTIONS, "-D", "-U", "-x")},
    **{option: f"{option}=" for option in ("--sysroot", "--param", "--std")},
    "-target": "--target=",
}
_SEPARATE = re.compile(
    r"-(o|M[FTQJ]|[LBlTuz]|X(clang|assembler|linker|preprocessor)|mllvm|arch|framework|include"
    r"|include-pch|imacros|iprefix|iwithprefix(before)?|ivfsoverlay|dump(dir|base(-ext)?)|aux-info"
    r"|index-store-path|gen-cdb-fragment-path|-?serialize-diagnostics|-config|-output)"
)
_IRRELEVANT = re.compile(
    "|".join(
        [
            # What to produce, and where.
            r"-[cSEv]$|-o|--output|-pipe$|-emit-llvm|-fsyntax-only|-M|-Wp,-M|-fno-integrated-as",
            # Side files.
            r"--?save-|-ftime-|-fsave-optimization|-foptimization-record|--?serialize-diag|-fdump",
            r"-dump|-aux-info|-gsplit-dwarf|--?coverage|-ftest-coverage|-fprofile-arcs|-fcrash-",
            r"-fproc-stat|-fmodules-cache|-fmodule-output|-index-store|-gen-cdb|-fstack-usage",
            # Diagnostics, but for those turned off, since some are errors by default.
            r"-W(?!no-|[ap],)|-w$|-R|--?pedantic|-f(no-)?(color-)?diagnostics|-fmessage-length",
            # Linking, and link-time optimisation, under which a compile makes no machine code.
            r"-[Ll]|-[Tuz]\n|-Xlinker|-framework|-fuse-ld|-flto|-ffat-lto|-fwhole-program",
            # Programs and precompiled headers that belong to another compiler.
            r"-B|--config|--?specs|-f(pass-)?plugin|-include-pch|-Xclang\n-emit-pch",
        ]
    )
)


def split_command(words: Sequence[str], folder: Path) -> tuple[str, list[str]]:
    """Separate a command's compiler from its flags, past launchers such as ccache and libtool."""
    start = next((i for i, word in enumerate(words) if _COMPILER.fullmatch(Path(word).name)), 0)
    return Path(words[start]).name, group_flags(words[start + 1 :], folder)


def group_flags(words: Sequence[str], folder: Path) -> list[str]:
    """Pair each option with its value, read response files and leave the inputs out."""
    flags = []
    stream = _without_wrappers(list(_expand_response_files(words, folder)))
    for word in stream:
        if word in _JOINED:
            flags.append(_JOINED[word] + next(stream, ""))
        elif _SEPARATE.fullmatch(word):
            flags.append(f"{word}\n{next(stream, '')}")
        elif word.startswith("-") and word.strip("-"):
            flags.append(word)
    return flags


def language_of(source: Path, compiler: str, flags: Sequence[str]) -> str | None:
    """The language in which a command compiles a file, if that is C or C++."""
    if named := [flag[2:] for flag in flags if flag.startswith("-x") and flag != "-xnone"]:
        return _LANGUAGE_OF_X.get(named[-1])
    language = LANGUAGE_OF_SUFFIX.get(source.suffix)
    if language not in (C, CXX):
        return None
    return CXX if "++" in compiler else language


def target_flags(compiler: str) -> list[str]:
    """What tells clang the target that a name such as `arm-none-eabi-gcc` implies."""
    match = _COMPILER.fullmatch(compiler)
    target = match and match["target"]
    if not target or (target.startswith(os.uname().machine) and "linux" in target):
        return []
    return [f"--target={target}"]


def relevant_flags(flags: Sequence[str], folder: Path, root: Path) -> tuple[str, ...]:
    """Keep the flags that affect the code, and make those given in `folder` hold in `root`."""
    kept = (flag for flag in flags if not _IRRELEVANT.match(flag) and not flag.startswith("-x"))
    return tuple(_rebase(flag, folder, root) for flag in kept)


def named_paths(flags: Sequence[str], root: Path) -> tuple[Path, ...]:
    """The folders and files that flags tell a compiler to read."""
    options = (*_PATH_OPTIONS, *(f"{option}\n" for option in _FORCED_INCLUDES))
    paths = []
    for flag in flags:
        if option := next((option for option in options if flag.startswith(option)), None):
            path = (root / flag.removeprefix(option)).resolve()
            # `--sysroot=/` asks for the system's headers, and not for the whole disk.
            paths += [path] * (path != path.parent and path != Path("/usr"))
    return tuple(paths)


def path_from(root: Path, path: Path) -> str:
    """Spell a path from the root, unless that would climb through `/` or name the user."""
    path = path.resolve()
    shared = Path(os.path.commonpath([root, path]))
    enters_home = path.is_relative_to(Path.home()) and not root.is_relative_to(Path.home())
    if shared != root and (shared == shared.parent or enters_home):
        return str(path)
    return os.path.relpath(path, root)


def _rebase(flag: str, folder: Path, root: Path) -> str:
    option, _, value = flag.partition("\n")
    if option in _FORCED_INCLUDES:
        # These fall back on the search path, so a name that is no file here must stay as it is.
        found = (folder / value).is_file()
        return f"{option}\n{path_from(root, folder / value)}" if found else flag
    for option in _PATH_OPTIONS:
        if flag.startswith(option):
            value = flag.removeprefix(option)
            in_sysroot = value.startswith(("=", "$SYSROOT"))
            return flag if in_sysroot else option + path_from(root, folder / value)
    return flag


def _without_wrappers(words: list[str]) -> Iterator[str]:
    """Turn `-Xclang -include -Xclang FILE`, as CMake writes it, into the driver's spelling."""
    position = 0
    while position < len(words):
        match words[position : position + 4]:
            case ["-Xclang", "-include" | "-include-pch" as option, "-Xclang", value]:
                yield from (option, value)
                position += 4
            case ["-Xclang", "-load" | "-add-plugin" | "-plugin", "-Xclang", _]:
                position += 4
            case _:
                yield words[position]
                position += 1


def _expand_response_files(words: Sequence[str], folder: Path, depth: int = 0) -> Iterator[str]:
    for word in words:
        file = folder / word[1:]
        if not word.startswith("@") or (file.suffix == ".modmap" and not file.exists()):
            # CMake names a module map for each C++20 file, and writes it only when it builds.
            yield word
        elif not file.is_file():
            raise UserError(
                f"The response file {file} does not exist.", "Build the project to make it again."
            )
        elif depth == _MAX_RESPONSE_DEPTH:
            raise UserError(f"The response file {file} includes itself.", "Break the cycle.")
        else:
            inner = shlex.split(file.read_text("utf-8-sig"))
            yield from _expand_response_files(inner, folder, depth + 1)
