"""Copy a target's sources, with its name replaced by another."""

import re
from pathlib import Path

from llearn.backend.source.lexer import is_word, lex
from llearn.backend.source.reading import LARGEST_FILE_BYTES
from llearn.backend.source.targets import Target, name_pattern, prefix_of
from llearn.core import Toolchain
from llearn.core.text import read_text

_SOURCE_SUFFIXES = (".cpp", ".h", ".td", ".def", ".inc")
_COMMAND_LINE_OPTION = re.compile(r'(cl::(?:opt|list|alias|bits)\b[^;("]*\(\s*")([^"]+)')


def renamed_sources(parent: Target, name: str, toolchain: Toolchain) -> dict[str, str]:
    """The text of each of a fork's source files, by path. What LLVM declares keeps its name."""
    old = prefix_of(parent.name)
    spellings = {
        old.upper(): name.upper(),
        old.capitalize(): name,
        old.lower(): name.lower(),
        old: name,
    }
    replacements = {name_pattern(spelling): new for spelling, new in reversed(spellings.items())}
    declared_by_llvm = _declared_by_llvm(old, toolchain)
    # The paths of LLVM's headers and the members of its namespaces match whole, to be left alone.
    words = re.compile(rf"\bllvm/[\w/.]+|\b(?:Triple|ELF|CallingConv)::\w+|\b\w*(?i:{old})\w*")

    def rename_word(match: re.Match[str]) -> str:
        word = match[0]
        if word in declared_by_llvm or "/" in word or "::" in word:
            return word
        for pattern, new in replacements.items():
            word = pattern.sub(new, word)
        return word

    def rename_option(match: re.Match[str]) -> str:
        """`llc` may hold the parent too, and LLVM refuses two options of one name."""
        declaration, option = match.groups()
        return match[0] if name.lower() in option else f"{declaration}{name.lower()}-{option}"

    files = {}
    for path in _source_files(parent.folder):
        text = words.sub(rename_word, read_text(parent.folder / path, LARGEST_FILE_BYTES))
        files[words.sub(rename_word, str(path))] = _COMMAND_LINE_OPTION.sub(rename_option, text)
    return files


def _source_files(folder: Path) -> list[Path]:
    paths = (path.relative_to(folder) for path in folder.rglob("*"))
    return sorted(p for p in paths if p.suffix in _SOURCE_SUFFIXES and "build" not in p.parts)


def _declared_by_llvm(prefix: str, toolchain: Toolchain) -> set[str]:
    """The identifiers in LLVM's headers that contain a target's name, such as `MSP430Attrs`."""
    lower = prefix.lower()
    name = re.compile(rf"(?<![a-z]){lower}(?![a-z])|{prefix}|{prefix.upper()}")
    identifiers = set()
    for path in (toolchain.prefix / "include/llvm").rglob("*"):
        if path.suffix not in _SOURCE_SUFFIXES or "Config" in path.parts:
            continue
        text = path.read_text(errors="replace")
        if lower in text.lower():
            lines = "\n".join(line for line in text.split("\n") if lower in line.lower())
            identifiers |= {t for t in lex(lines).tokens if is_word(t) and name.search(t)}
    return {word for word in identifiers if word.lower() != lower and "LLVMInitialize" not in word}
