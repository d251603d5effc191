"""Reduce a recorded link's arguments to those that decide what is in the program.

A recorded link is input, so the result loads no plugin, runs no program but the linker, and writes
no file but the output, which it does not name. It also keeps the symbol table, and makes ELF.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from llearn.core.flags.gcc import gcc_flags
from llearn.core.flags.options import INPUT, UNKNOWN, Argument
from llearn.core.flags.reduce import loads_code, reduce_flags
from llearn.core.flags.response_files import Guard, expand_response_files
from llearn.policy.compile.recording import LINKER_WRAPPERS

FOR_GCCS_LINK = re.compile(
    r"-no(defaultlibs|libc|devicelib|stdlib\+\+)|-pthread|-static-lib(gcc|stdc\+\+)"
    r"|--(oslib|crt0|printf|scanf)=[\w-]+"
)
"""The options that choose GCC's libraries, and that clang's table does not list for a link."""
_KEPT_AS_WRITTEN = frozenset({
    "--ld-path=", "-fuse-ld=", "-flto=", "-fno-lto", "-ffat-lto-objects", "-fwhole-program-vtables",
    "-flto-jobs=", "-L", "-T", "-e", "-u", "-z", "-r", "-rpath", "-X", "--no-undefined", "-pie",
    "-no-pie", "-static", "-static-pie", "-shared", "-rdynamic", "-nostdlib", "-nostartfiles",
    "-startfiles", "-stdlib", "-coverage",
})  # fmt: skip
_LEFT_OUT_OF_THE_DRIVER = re.compile(r"-fthinlto-|-fthin-link|-fcodegen-data-generate|--?offload")
# The options of GNU ld, gold, mold and lld that are left out, by whether they take a value.
_LEFT_OUT_WITH_A_VALUE = (
    *("plugin", "load-pass-plugin", "error-handling-script", "thinlto-distributor"),
    *("thinlto-distributor-arg", "thinlto-remote-compiler", "thinlto-remote-compiler-arg"),
    *("thinlto-remote-compiler-prepend-arg", "thinlto-cache-dir", "thinlto-cache-policy"),
    *("output", "oformat", "Map", "out-implib", "dependency-file", "reproduce", "why-extract"),
    *("print-archive-stats", "print-symbol-order", "print-symbol-counts", "lto-obj-path"),
    *("opt-remarks-filename", "time-trace-file", "retain-symbols-file", "chroot", "directory"),
)
_LEFT_OUT_ALONE = (
    *("strip-all", "strip-debug", "discard-all", "print-map", "cref", "time-trace", "stats"),
    *("save-temps", "plugin-save-temps", "thinlto-index-only", "thinlto-emit-imports-files"),
    *("thinlto-emit-index-files", "lto-emit-asm", "lto-emit-llvm", "print-gc-sections"),
    *("separate-debug-file", "repro", "run"),
)
_LEFT_OUT_LETTERS = ("-M", "-s", "-S", "-x", "-t")
# Each of these is an option in its own right, and not short for one that is left out.
_NO_ABBREVIATIONS = re.compile(r"\w|d[cnpy]")
_ATTACHED_PATH = re.compile(r"-[LTR](.+)|-[\w-]+=(.+)", re.S)
_PASSES_TO_LLVM = ("mllvm", "plugin-opt")
_LEFT_OUT_OF_LLVM = re.compile(
    r"-*(load|llearn-|pass-plugin|save-temps|obj-path|cache-|dwo_dir|stats-file|opt-remarks"
    r"|thinlto-(index-only|emit)|emit-|info-output-file|(lto-)?pass-remarks-output)|.*@"
)


class LinkWord(NamedTuple):
    """One word of a link."""

    text: str
    kind: Literal["driver", "linker", "input"]
    """Whether it is an option for clang, a word for the linker itself, or a file for clang."""
    language: str | None = None
    """For a file, the language that `-x` gave it."""

    def spelled(self) -> list[str]:
        """The word as clang has to be given it."""
        # clang itself has to see a library, since it rewrites -lstdc++.
        is_library = self.text.startswith("-l") and self.text != "-l"
        if self.kind == "linker" and not is_library:
            return ["-Xlinker", self.text]
        if self.language:
            return ["-x", self.language, self.text, "-x", "none"]
        return [self.text]


def reduce_link(
    arguments: Iterable[Argument],
    folder: Path,
    guard: Guard = lambda _: None,
    *,
    for_gcc: bool = False,
) -> list[LinkWord]:
    """Reduce the arguments of a link that ran in `folder`. A bad one raises a `ValueError`.

    `for_gcc` keeps GCC's specs files, which the caller must check to be that GCC's own.
    """
    ordered: list[LinkWord] = []
    others: list[Argument] = []
    language = None
    for argument in arguments:
        if argument.name == "-x":
            language = None if argument.value == "none" else argument.value
        elif argument.option is INPUT:
            file = argument.value
            ordered.append(LinkWord(f"./{file}" if file[0] in "-@" else file, "input", language))
        elif argument.name == "-l":
            ordered.append(LinkWord(f"-l{argument.value}", "linker"))
        elif argument.name in LINKER_WRAPPERS:
            values = expand_response_files(argument.values, folder, guard)
            ordered += (LinkWord(value, "linker") for value in values if value)
        elif argument.name in _KEPT_AS_WRITTEN:
            # The linker could take such a value for an option, or for a file of options.
            if argument.value.startswith(("-", "@")):
                raise ValueError(f"{argument.value} is no value for {argument.name}")
            ordered += (LinkWord(word, "driver") for word in argument.words)
        elif for_gcc and FOR_GCCS_LINK.fullmatch(argument.words[0]):
            ordered.append(LinkWord(argument.words[0], "driver"))
        elif not (_LEFT_OUT_OF_THE_DRIVER.match(argument.name) or loads_code(argument)):
            others.append(argument)
    if for_gcc:
        flags = gcc_flags(others, folder, folder)
    else:
        kept = reduce_flags((each for each in others if each.option is not UNKNOWN), folder, None)
        flags = tuple(word for flag in kept.kept for word in flag.split("\n", 1))
    return [*(LinkWord(flag, "driver") for flag in flags), *_without_side_effects(ordered)]


def existing_paths(word: str, folder: Path) -> Iterator[Path]:
    """The files and folders that a word of a link names, with their links resolved."""
    attached = _ATTACHED_PATH.fullmatch(word)
    value = (attached[1] or attached[2]) if attached else word
    # -rpath and -rpath-link take lists.
    for name in filter(None, dict.fromkeys([value, *value.split(":")])):
        with contextlib.suppress(OSError):
            yield (folder / name).resolve(strict=True)


def _without_side_effects(words: list[LinkWord]) -> Iterator[LinkWord]:
    stream = iter(words)
    for word in stream:
        if word.kind != "linker" or not word.text.startswith("-"):
            yield word
            continue
        name, equals, value = word.text.lstrip("-").partition("=")
        if word.text in _LEFT_OUT_LETTERS or _is_short_for(name, _LEFT_OUT_ALONE, exactly=True):
            continue
        if word.text == "-o" or _is_short_for(name, _LEFT_OUT_WITH_A_VALUE):
            if not equals:
                next(stream, None)
        elif passing := next((n for n in _PASSES_TO_LLVM if _is_short_for(name, [n])), None):
            # In one word, the value cannot come apart from its option.
            value = value if equals else next(stream, LinkWord("", "linker")).text
            if value and not _LEFT_OUT_OF_LLVM.match(value):
                yield LinkWord(f"--{passing}={value}", "linker")
        elif not (_is_short_for(name, _LEFT_OUT_ALONE) or word.text.startswith("-o")):
            yield word


def _is_short_for(name: str, options: Iterable[str], *, exactly: bool = False) -> bool:
    """Whether a name is one of some options. GNU ld also takes the start of an option's name."""
    if exactly or not name or _NO_ABBREVIATIONS.fullmatch(name):
        return name in options
    return any(option.startswith(name) for option in options)
