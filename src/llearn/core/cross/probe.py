"""Ask a GCC what it does under some flags: its macros, its header folders and its own options."""

import functools
import itertools
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from llearn.core.cross.installed import InstalledCompiler
from llearn.core.errors import UserError
from llearn.core.flags.gcc import SPECS

_SYSROOT = "-isysroot"
_CHANGES_THE_ANSWER = ("-m", SPECS, _SYSROOT, "-nostdinc", "--picolibc-")
_SEARCH_LIST = re.compile(r"^#include <\.\.\.> search starts here:\n(.*?)^End of", re.M | re.S)
_COMPILER_PROPER = re.compile(r"^ .*?/cc1(?:plus)? (.*)", re.M)


@dataclass(frozen=True)
class GccDefaults:
    """What a GCC adds to a command by itself, from how it was built and from its specs."""

    macros: Mapping[str, str]
    """The predefined macros. A name includes any parameters, as in `__INT32_C(c)`."""
    options: tuple[str, ...]
    """The arguments of its compiler proper, `cc1`."""
    directives: Mapping[str, str]
    """The directives with which its assembly starts, such as `.cpu` and `.fpu`."""
    early_headers: tuple[Path, ...]
    """The folders that it searches before its built-in headers, such as <stddef.h>."""
    late_headers: tuple[Path, ...]
    """The folders that it searches after those."""


def gcc_defaults(
    gcc: InstalledCompiler, flags: Iterable[str], language: str, root: Path
) -> GccDefaults:
    """Ask about `flags`, which come from `gcc_flags` and are for `root`. Answers are cached.

    `language` is `c` or `c++`. Flags that GCC rejects raise a `UserError`.
    """
    asked = []
    for flag in gcc.without_foreign_specs(flags):
        if flag.startswith(_SYSROOT):
            asked.append(f"{_SYSROOT}{root / flag.removeprefix(_SYSROOT)}")
        elif flag.startswith(_CHANGES_THE_ANSWER):
            asked.append(flag)
    return _gcc_defaults(gcc, tuple(asked), language)


@functools.cache
def _gcc_defaults(gcc: InstalledCompiler, flags: tuple[str, ...], language: str) -> GccDefaults:
    empty_file = (*flags, "-x", language, "-", "-o", "-")
    macros = os.fsdecode(gcc.ask("-E", "-dM", *empty_file).stdout)
    compiled = gcc.ask("-S", "-v", *empty_file)
    searched, cc1 = _SEARCH_LIST.search(compiled.stderr), _COMPILER_PROPER.search(compiled.stderr)
    if not cc1:
        raise UserError(f"{gcc.name} does not say how it compiles.", "Check it with its option -v.")
    lines = searched[1].splitlines() if searched else []
    folders = [Path(line.strip()).resolve() for line in lines]
    built_in = Path(os.fsdecode(gcc.ask("-print-file-name=include").stdout.strip())).resolve()
    early = tuple(itertools.takewhile(lambda folder: folder != built_in, folders))
    late = (f for f in folders[len(early) :] if f != built_in and "include-fixed" not in f.parts)
    return GccDefaults(
        dict(re.findall(r"^#define (\S+) ?(.*)", macros, re.M)),
        tuple(shlex.split(cc1[1])),
        dict(re.findall(r"^\s*(\.\w+)\s+(.*)", os.fsdecode(compiled.stdout), re.M)),
        early,
        tuple(late),
    )
