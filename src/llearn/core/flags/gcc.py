"""Choose the flags of an untrusted command that GCC may be given.

GCC has many ways to run or load a file: -B, -wrapper, -specs, -fplugin, -fmodule-mapper, options
within -fcompare-debug, and any of those abbreviated after `--`. So only known forms pass.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from llearn.core.flags.options import Argument
from llearn.core.flags.reduce import has_no_effect, rebased, unwrapped

SPECS = "-specs="
_WITH_ANY_VALUE = (
    *("-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-isysroot"),
)
_PLAIN = re.compile(
    r"-[fm][\w+-]+(=\w[\w,.:+=-]*)?|-O\w*|-g[\w-]*|--?std=[\w+:]+|--param[= ][\w-]+=[\w-]+"
    r"|-ansi|-pthread|-nostdinc(\+\+)?|-undef|-trigraphs|-f(file|macro)-prefix-map=[^ ]*"
    r"|--picolibc-buildtype=\w+|-Wa,-m[\w=+.-]+"
)
_RUNS_OR_WRITES = re.compile(
    r"-f(plugin|module|compare-debug|offload|self-test|opt-info|test-coverage|profile-arcs|deps)"
    r"|-mllvm"
)


def gcc_flags(arguments: Iterable[Argument], folder: Path, root: Path) -> tuple[str, ...]:
    """The words that give GCC the same code, with paths rebased from `folder` to `root`.

    Specs files are among them, and the caller must leave out those that are not GCC's own.
    """
    return tuple(
        word
        for argument, _ in unwrapped(arguments)
        for word in _words_for_gcc(argument, folder, root)
    )


def specs_name(argument: Argument) -> str | None:
    """The file that an argument names, if it is any spelling of -specs."""
    return argument.value if argument.name in (SPECS, "-specs") else None


def _words_for_gcc(argument: Argument, folder: Path, root: Path) -> Iterator[str]:
    # With --sysroot, GCC would look for specs files there too.
    name = "-isysroot" if argument.name == "--sysroot=" else argument.name
    text = " ".join(argument.words)
    if name in _WITH_ANY_VALUE:
        value = rebased(argument, folder, root).value
        if value and not value.startswith("@"):
            yield name + value
    elif specs := specs_name(argument):
        yield SPECS + specs
    elif _PLAIN.fullmatch(text) and not (_RUNS_OR_WRITES.match(text) or has_no_effect(argument)):
        yield text.replace(" ", "=")
