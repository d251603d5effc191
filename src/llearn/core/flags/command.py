"""Work out what a build's command runs: which compiler, for which target, in which language."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llearn.core.flags.options import INPUT, Argument, inputs_of
from llearn.core.project.languages import CXX, LANGUAGE_OF_SUFFIX, C

_COMPILER = re.compile(
    r"(?:(?P<prefix>[\w.-]+?)-)??(?P<driver>(?:clang-)?(?:g?cc|[gc]\+\+)|clang(?:\+\+)?|c[89]9)"
    r"(?:-?[\d.]+|-(?:posix|win32|mp|devel|trunk))*(?:\.exe)?"
)
# These take options of their own before the compiler's name. Others, such as ccache, take none.
_LAUNCHER_WITH_OPTIONS = re.compile(r"g?libtool|doltlibtool|doltcompile|env|cmake|nice|time")
_TARGET_OF_PREFIX = {"llearn": None, "llvm": None, "musl": f"{os.uname().machine}-linux-musl"}
_HOST_TRIPLE = re.compile(rf"{os.uname().machine}(-\w+)?-linux(-gnu)?")
_LANGUAGE_OF_X = {"c": C, "c-header": C, "c++": CXX, "c++-header": CXX}


@dataclass(frozen=True)
class Driver:
    """The program that a command compiles with."""

    name: str
    is_known: bool = False
    """Whether it is GCC or clang, so that clang's table of options applies to it."""
    is_for_cxx: bool = False
    target: str | None = None
    """The target that a name such as `arm-none-eabi-gcc` implies, or None for the host."""
    word: str = ""
    """The program as the command spells it, which may be a path."""

    @property
    def is_cross_gcc(self) -> bool:
        """Whether the name is that of a GCC for another target. musl-gcc wraps the host's."""
        return bool(self.target) and "clang" not in self.name and not self.name.startswith("musl-")


def is_compiler(name: str) -> bool:
    """Whether a file's name is one that GCC or clang goes by."""
    return bool(_COMPILER.fullmatch(name))


def split_command(words: Sequence[str], folder: Path) -> tuple[Driver, Sequence[str]]:
    """Separate a command's compiler from its arguments, skipping launchers such as ccache."""
    launcher_has_options, last_program = False, 0
    for index, word in enumerate(words):
        name = Path(word).name
        if word.startswith(("-", "@")):
            if not launcher_has_options:
                break
        elif "=" not in word and (known := _COMPILER.fullmatch(name)):
            return _known_driver(known, word, folder), words[index + 1 :]
        elif _LAUNCHER_WITH_OPTIONS.fullmatch(name):
            launcher_has_options = True
        elif "=" not in word and not Path(word).suffix and not launcher_has_options:
            last_program = index
    name = Path(words[last_program]).name
    return Driver(name, is_for_cxx=name.endswith(("++", "cxx"))), words[last_program + 1 :]


def is_host(triple: str) -> bool:
    """Whether a target triple is one of the spellings of this machine's."""
    return bool(_HOST_TRIPLE.fullmatch(triple))


def _known_driver(name: re.Match[str], word: str, folder: Path) -> Driver:
    prefix = name["prefix"]
    # A cross compiler may be installed as a link called `cc`.
    if not prefix and "/" in word and (real := _COMPILER.fullmatch((folder / word).resolve().name)):
        prefix = real["prefix"]
    target = _TARGET_OF_PREFIX.get(prefix, prefix)
    if target and is_host(target):
        target = None
    return Driver(name[0], True, "++" in name["driver"], target, word)


def language_of(source: Path, driver: Driver, arguments: Sequence[Argument]) -> str | None:
    """The language in which a command compiles a file, if that is C or C++."""
    # A command that does not name the source is read as if the source came last.
    inputs = inputs_of([*arguments, Argument(INPUT, (source.name,), ())])
    if x_value := next(value for file, value in inputs if Path(file).name == source.name):
        return _LANGUAGE_OF_X.get(x_value)
    language = LANGUAGE_OF_SUFFIX.get(source.suffix)
    if language not in (C, CXX):
        return None
    modes = [argument.value for argument in arguments if argument.name == "--driver-mode="]
    is_for_cxx = modes[-1] == "g++" if modes else driver.is_for_cxx
    return CXX if is_for_cxx else language
