"""`LLEARN_LIKE`: have `llearn-cc` take the command lines of a cross GCC as they are.

clang compiles C and C++, for the target and with the headers that it has for a database of that
GCC's. clang and lld do a link that needs LTO or asks for lld. The GCC does all else itself: it
assembles, links plain objects, and answers questions such as `-print-file-name`.
"""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from llearn.core.cross.imitate import imitate, words_for_clang
from llearn.core.cross.installed import InstalledCompiler, installed_compiler
from llearn.core.cross.link import gnu_ld_arguments, lld_arguments, require_own_specs
from llearn.core.errors import UserError
from llearn.core.flags.command import Driver, language_of
from llearn.core.flags.gcc import gcc_flags
from llearn.core.flags.options import Argument, inputs_of
from llearn.core.flags.reduce import lto_of
from llearn.core.flags.response_files import read_arguments
from llearn.core.llvm.llc import BITCODE_MAGIC
from llearn.core.process.run import Limits
from llearn.core.project.languages import X_OF_LANGUAGE

_STOPS_BEFORE_LINKING = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"}
_ASKS_FOR_PLUGINS = re.compile(r"--?print-file-name=plugin(/.*)?")
_HEADER_SUFFIXES = {".h": ".c", ".hh": ".cc", ".hpp": ".cc", ".hxx": ".cc"}
# A build's -Werror is about GCC's warnings, and GCC before 14 accepts what the last five name.
_WARNINGS = (
    *("-Wno-unknown-warning-option", "-Wno-unused-command-line-argument", "-Wno-macro-redefined"),
    *("-Wno-error", "-Wno-error=implicit-function-declaration", "-Wno-error=implicit-int"),
    *("-Wno-error=int-conversion", "-Wno-error=incompatible-pointer-types"),
    "-Wno-error=return-mismatch",
)


def find_gcc(name: str, *, for_cxx: bool) -> InstalledCompiler:
    """The GCC that `LLEARN_LIKE` names, or its `g++`."""
    if for_cxx:
        name = re.sub(r"gcc(?=[^/]*$)", "g++", name)
    remedy = "Set LLEARN_LIKE to a GCC's name or path, such as arm-none-eabi-gcc."
    program = shutil.which(name)
    if not program:
        raise UserError(f"{name} is not installed, or not on PATH.", remedy)
    # The user chose this program, and it may be a script.
    gcc = installed_compiler(Path(program).absolute(), Limits(confined=False))
    if not gcc.is_gcc:
        raise UserError(f"{name} is no GCC.", remedy)
    return gcc


def clang_words(gcc: InstalledCompiler, words: Sequence[str], *, for_cxx: bool) -> list[str] | None:
    """The arguments with which clang does what `gcc WORDS` does, or None if it is GCC's job."""
    try:
        arguments = read_arguments(words, Path.cwd())
    except ValueError:
        return None  # GCC says what is wrong.
    # Builds ask this to learn whether they can use plugins for GCC, and clang rightly says no.
    if questions := [word for word in words if _ASKS_FOR_PLUGINS.fullmatch(word)]:
        return questions
    language = _source_language(arguments, Driver(gcc.name, is_for_cxx=for_cxx))
    links = all(argument.name not in _STOPS_BEFORE_LINKING for argument in arguments)
    if links and any(map(_is_header, inputs_of(arguments))):
        links = False
    if not language and not (links and _needs_lld(arguments)):
        return None
    require_own_specs(gcc, arguments)
    for plugin in (argument.value for argument in arguments if argument.name == "-fplugin="):
        cause = f"{plugin} is a plugin for GCC, which clang cannot load."
        raise UserError(cause, "If it only checks the code, have the build leave out -fplugin.")
    if links:
        translate = lld_arguments if _needs_lld(arguments) else gnu_ld_arguments
        own = translate(gcc, [word for argument in arguments for word in argument.words])
        own = [*_stack_flags(gcc), *own]
    else:
        own = [word for argument in arguments for word in words_for_clang(argument, gcc) or ()]
    if not language:
        return [*own, *_WARNINGS]
    flags = gcc_flags(arguments, Path.cwd(), Path.cwd())
    imitation = imitate(gcc, flags, X_OF_LANGUAGE[language], Path.cwd())
    headers = [f"{option}{folder}" for option, folder in imitation.headers]
    return [*imitation.before, *own, *headers, *_WARNINGS]


def gcc_command(gcc: InstalledCompiler, words: Sequence[str]) -> list[str]:
    """The command with which the GCC does a job that is its own."""
    has_objects = any(word.endswith((".o", ".obj")) for word in words)
    links = has_objects and _STOPS_BEFORE_LINKING.isdisjoint(words)
    return [str(gcc.program), *(_stack_flags(gcc) if links else ()), *words]


def _stack_flags(gcc: InstalledCompiler) -> tuple[str, ...]:
    """Keep GNU ld from warning that only clang's objects say whether their stack is executable."""
    is_bare_arm = gcc.target.startswith("arm") and "linux" not in gcc.target
    return ("-Wl,-z,noexecstack",) if is_bare_arm else ()


def _source_language(arguments: Sequence[Argument], driver: Driver) -> str | None:
    """The language of a command's first C or C++ source or header."""
    for file, _ in inputs_of(arguments):
        source = Path(file)
        language = language_of(source, driver, arguments)
        if not language and source.suffix in _HEADER_SUFFIXES:
            language = language_of(source.with_suffix(_HEADER_SUFFIXES[source.suffix]), driver, ())
        if language:
            return language
    return None


def _is_header(given: tuple[str, str | None]) -> bool:
    file, language = given
    return language.endswith("header") if language else Path(file).suffix in _HEADER_SUFFIXES


def _needs_lld(arguments: Sequence[Argument]) -> bool:
    files = [Path(file) for file, _ in inputs_of(arguments)]
    asks_for_lld = any(argument.words == ("-fuse-ld=lld",) for argument in arguments)
    return bool(files) and (asks_for_lld or bool(lto_of(arguments)) or any(map(_is_bitcode, files)))


def _is_bitcode(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(len(BITCODE_MAGIC)) == BITCODE_MAGIC
