"""Turn a link by a cross GCC into one by clang, with the same start files and libraries.

GCC is asked for the linker's command, with a placeholder where the program's own inputs would be.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from llearn.core.cross.imitate import target_flags, words_for_clang
from llearn.core.cross.installed import InstalledCompiler, scripts_folder
from llearn.core.cross.probe import gcc_defaults
from llearn.core.errors import UserError
from llearn.core.flags.gcc import gcc_flags, specs_name
from llearn.core.flags.options import Argument, parse
from llearn.core.store.cache import cached

_INPUTS, _SCRIPT = "--llearn-inputs", "llearn-script"
# These choose the start files and libraries. GCC obeys them, and clang is not given them.
_CHOOSES_LIBRARIES = re.compile(
    r"--?(static(-pie|-libgcc|-libstdc\+\+)?|shared(-libgcc)?|(no-)?pie|pthread|nostartfiles)"
    r"|-r|-no(stdlib(\+\+)?|defaultlibs|libc|devicelib)|--(oslib|crt0|printf|scanf)=[\w-]+"
)
_NAMES_A_SCRIPT = re.compile(r"--?script(=.*)?|-T(?!(text|data|bss|rodata|ldata)\b).*")
_SMALLER_IN_NANO = ("c", "g", "rdimon", "stdc++", "supc++")
# newlib's start files for Arm use these symbols of GNU ld's built-in script.
_ARM_SYMBOLS = ("__bss_start__=__bss_start", "__bss_end__=_end", "__end__=_end")
_LARGEST_EMPTY_LIBRARY_BYTES = 4096
_ROOM_FOR_TBSS = re.compile(rb"\. = ADDR\(\.tbss\);\s*\. = \. \+ SIZEOF\(\.tbss\);")
# picolibc's start file copies both sections from flash at once.
_SAME_LAYOUT_IN_FLASH = b"""
ASSERT(SIZEOF(.tdata) == 0 || LOADADDR(.tdata) - LOADADDR(.data) == ADDR(.tdata) - ADDR(.data),
       "lld cannot place thread-local data that is aligned to more than 8 bytes")
"""


@dataclass
class _Link:
    """A link, in the parts that its linker gets in turn."""

    target: list[str]
    """clang's flags for the target and the CPU."""
    before: list[str]
    """GCC's own options for the linker, its start files and its library folders."""
    own: list[Argument]
    after: list[str]
    """GCC's libraries and end files."""
    macros: Mapping[str, str]


def lld_arguments(gcc: InstalledCompiler, words: Sequence[str]) -> list[str]:
    """The arguments with which clang and lld make the program that `gcc WORDS` would link.

    The command's inputs, output and linker options keep their order, and are not vetted. The link
    reads files in `gcc.access`. A link that lld cannot take over raises a `UserError`.
    """
    link = _ask_about(gcc, list(parse(words)))
    if "__AVR__" in link.macros:
        raise UserError("lld cannot read avr-gcc's linker scripts.", "Build without -flto.")
    is_bare_arm = "__arm__" in link.macros and "__linux__" not in link.macros
    if is_bare_arm:
        link.before += ["-mllvm=-meabi=gnu"]  # Bitcode does not record the compile's -meabi.
    if is_bare_arm and not _has_script(link.own):
        link.before += [f"--defsym={symbol}" for symbol in _ARM_SYMBOLS]
    if script := _first_in_folders("picolibc.ld", link.before):
        # A project's script may include this one, so the copy has to be found first.
        link.before.insert(0, f"-L{_picolibc_script_for_lld(script).parent}")
        # picolibc's libm holds one empty object, which may be for another CPU. lld rejects that.
        libm = _first_in_folders("libm.a", link.before)
        if libm and libm.stat().st_size <= _LARGEST_EMPTY_LIBRARY_BYTES:
            link.own = [each for each in link.own if (each.name, each.value) != ("-l", "m")]
            link.after = [word for word in link.after if word != "-lm"]
    return _for_clang(gcc, link, ["-fuse-ld=lld"])


def gnu_ld_arguments(gcc: InstalledCompiler, words: Sequence[str]) -> list[str]:
    """As `lld_arguments`, but clang is to run the GCC's own linker."""
    linker = os.fsdecode(gcc.ask("-print-prog-name=ld").stdout.strip())
    link = _ask_about(gcc, list(parse(words)))
    return _for_clang(gcc, link, ["-fuse-ld=bfd", f"--ld-path={linker}"])


def require_own_specs(gcc: InstalledCompiler, arguments: Sequence[Argument]) -> None:
    """Refuse a specs file that is not GCC's own, as it could make GCC run any program."""
    for name in filter(None, map(specs_name, arguments)):
        if not gcc.has_specs(name):
            raise UserError(
                f"{name} is not one of {gcc.name}'s own specs files, so it is not read.",
                "Put the options that it adds in the command.",
            )


def _ask_about(gcc: InstalledCompiler, arguments: list[Argument]) -> _Link:
    require_own_specs(gcc, arguments)
    flags = gcc_flags(arguments, Path.cwd(), Path.cwd())
    defaults = gcc_defaults(gcc, flags, "c", Path.cwd())
    asked = [f for f in flags if f.startswith(("-m", "-specs=", "--picolibc-", "-DPICOLIBC_"))]
    asked += [argument.words[0] for argument in arguments if _chooses_libraries(argument)]
    if _has_script(arguments):
        asked += ["-T", _SCRIPT]  # Some specs add a script unless the command has one.
    listing = gcc.ask("-###", "-fno-use-linker-plugin", *asked, f"-Wl,{_INPUTS}").stderr
    job = re.search(rf"^ .*{_INPUTS}.*", listing, re.M)
    if not job:
        raise UserError(f"{gcc.name} does not say how it links.", "Check it with its option -###.")
    _, *words = shlex.split(job[0].replace(f" -T {_SCRIPT}", ""))
    before, after = words[: words.index(_INPUTS)], words[words.index(_INPUTS) + 1 :]
    return _Link(target_flags(gcc, defaults, flags), before, arguments, after, defaults.macros)


def _for_clang(gcc: InstalledCompiler, link: _Link, linker: list[str]) -> list[str]:
    is_nano = any(Path(specs_name(argument) or "").name == "nano.specs" for argument in link.own)
    own: list[str] = []
    folders: list[str] = []
    for argument in link.own:
        if argument.name == "-L":
            folders.append(f"-L{argument.value}")
        elif is_nano and argument.name == "-l" and argument.value in _SMALLER_IN_NANO:
            own.append(f"-l{argument.value}_nano")
        elif argument.name == "-pthread":
            own.append("-pthread")  # It also sets a macro for any source in the command.
        elif not (_chooses_libraries(argument) or argument.name == "-fuse-ld="):
            own += words_for_clang(argument, gcc) or ()
    return [
        "--start-no-unused-arguments",
        *(*link.target, *linker, "-nostdlib", _kind_of_output(link.before), *folders),
        *(*_passed_on(link.before), *own, *_passed_on(link.after)),
        "--end-no-unused-arguments",
    ]


def _kind_of_output(linker_words: Sequence[str]) -> str:
    """The flag with which clang makes the kind of file that GCC asks its linker for."""
    is_static = "-static" in linker_words or "-Bstatic" in linker_words
    if "-pie" in linker_words:
        return "-static-pie" if is_static else "-pie"
    if is_static:
        return "-static"
    return next((word for word in linker_words if word in ("-shared", "-r")), "-no-pie")


def _passed_on(linker_words: Sequence[str]) -> Iterator[str]:
    for word in linker_words:
        yield from ("-Xlinker", word)


def _chooses_libraries(argument: Argument) -> bool:
    return bool(_CHOOSES_LIBRARIES.fullmatch(" ".join(argument.words)))


def _has_script(arguments: Sequence[Argument]) -> bool:
    for argument in arguments:
        words = argument.values if argument.name in ("-Wl,", "-Xlinker") else argument.words[:1]
        if any(map(_NAMES_A_SCRIPT.fullmatch, words)):
            return True
    return False


def _first_in_folders(name: str, linker_words: Sequence[str]) -> Path | None:
    files = (Path(word.removeprefix("-L"), name) for word in linker_words if word.startswith("-L"))
    return next(filter(Path.is_file, files), None)


def _picolibc_script_for_lld(script: Path) -> Path:
    """Copy picolibc's script with what only GNU ld can do said in lld's terms."""
    text = script.read_bytes()
    if b"ALIGN_WITH_INPUT" in text:
        text = text.replace(b"ALIGN_WITH_INPUT", b"ALIGN(8)") + _SAME_LAYOUT_IN_FLASH
    # lld may have passed the end of .tbss already, and does not go back.
    text = _ROOM_FOR_TBSS.sub(b". = MAX(., ADDR(.tbss) + SIZEOF(.tbss));", text)
    folder = scripts_folder() / hashlib.sha256(text).hexdigest()[:16]
    return cached(folder / script.name, lambda file: file.write_bytes(text))
