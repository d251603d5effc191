"""Read clang's errors, and propose changes to the flags that might fix them."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from llearn.core.flags.reduce import selects_target
from llearn.core.project.languages import CXX, C
from llearn.core.project.module import Module
from llearn.core.project.tree import search_flag

type Repair = tuple[str, ...]
"""Changes to the flags that are tried together, in the form of `Module.repairs`."""

_MISSING_HEADER = re.compile(r"^(.+?):\d+:\d+: (?:fatal )?error: '(.+?)' file not found", re.M)
_WARNING_AS_ERROR = re.compile(r"error: .*\[(?:-Werror,)?-W([\w+-]+)\]$", re.M)
# The driver's errors carry no source location, and quote the flag or its value.
_DRIVER_ERROR = re.compile(r"^(?:clang\S*: )?error: (.*)$", re.M)
_TESTED_MACRO = re.compile(
    rb"^[ \t]*#[ \t]*(?:ifdef[ \t]+|(?:el)?if[ \t]+defined[ \t(]*)(\w+)", re.M
)
_PLATFORM_MACRO = re.compile(r"[A-Z]\w*_(POSIX|LINUX|UNIX)")
_PASSED_ON = ("-Xclang", "-Xpreprocessor")
_OTHER_STANDARDS = {C: ("gnu23", "gnu89"), CXX: ("gnu++23", "gnu++14")}


def sure_repairs(module: Module, errors: str) -> Iterator[Repair]:
    """Repairs that an error directly calls for, such as dropping a flag that clang rejects."""
    if rejected := _rejected_flags(module.flags, errors):
        yield tuple(f"drop {flag}" for flag in rejected)
    elif missing := _MISSING_HEADER.search(errors):
        includer, header = missing.groups()
        folders = module.tree.folders_holding(header, includer) if module.tree else []
        if folders:
            yield (f"add {search_flag('-I', folders[0])}",)
    elif warnings := sorted(set(_WARNING_AS_ERROR.findall(errors))):
        # These are errors only by default, and GCC and older clangs accept such code.
        yield tuple(f"add -Wno-{warning}" for warning in warnings)


def guessed_repairs(module: Module, errors: str, includes: Sequence[str]) -> Iterator[Repair]:
    """Guess flags that a build system might have given to a file that has none."""
    if not module.is_loose or _MISSING_HEADER.search(errors):
        return
    if macros := _platform_macros(module, (module.path, *includes)):
        yield tuple(f"add -D{macro}" for macro in macros)
    only_warnings = errors.count("error: ") == len(_WARNING_AS_ERROR.findall(errors))
    if not only_warnings and not any(flag.startswith("-std=") for flag in module.flags):
        yield from ((f"add -std={name}",) for name in _OTHER_STANDARDS.get(module.language, ()))


def dropped_flag_notes(repairs: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """Say which flags were left out, given each module's repairs."""
    dropped = Counter(
        repair.removeprefix("drop ").replace("\n", " ")
        for module_repairs in repairs
        for repair in module_repairs
        if repair.startswith("drop ")
    )
    if not dropped:
        return ()
    listed = ", ".join(f"{flag} ({count:,})" for flag, count in dropped.most_common())
    return (f"Flags left out, with their number of files: {listed}.",)


def _rejected_flags(flags: Sequence[str], errors: str) -> list[str]:
    rejected = []
    for message in _DRIVER_ERROR.findall(errors):
        quoted = re.findall(r"'([^']+)'", message)
        for flag in dict.fromkeys(flags):
            option, _, value = re.sub(r"[\n,]", "=", flag, count=1).partition("=")
            by_name = flag.replace("\n", " ") in quoted or f"{option}=" in quoted[:1]
            by_value = option.startswith(("-m", "-f", "-W")) and value in quoted[:1]
            # Each word for `clang -cc1` is a flag, so dropping one could part it from its value.
            if (by_name or by_value) and not (selects_target(flag) or flag.startswith(_PASSED_ON)):
                rejected.append(flag)
    return list(dict.fromkeys(rejected))


def _platform_macros(module: Module, paths: Sequence[str]) -> list[str]:
    """The macros that these files test and that a configure script would define on Linux."""
    tested: set[str] = set()
    for path in paths:
        with contextlib.suppress(OSError):
            tested.update(map(bytes.decode, _TESTED_MACRO.findall(module.read(path))))
    return sorted(m for m in tested if _PLATFORM_MACRO.fullmatch(m) or m == "HAVE_UNISTD_H")
