"""A translation unit, and what it takes to compile it."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from llearn import __version__
from llearn.core.process import DEFAULT_LIMITS, Limits
from llearn.core.toolchain import Toolchain
from llearn.core.tree import SourceTree

C = "C"
CXX = "C++"
LLVM_IR = "LLVM IR"
LANGUAGE_OF_SUFFIX = {
    ".c": C,
    **dict.fromkeys((".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CC", ".CPP", ".CXX"), CXX),
    **dict.fromkeys((".ll", ".bc"), LLVM_IR),
}
DEFAULT_LEVEL = "-O2"
_LEVEL = re.compile(r"-O(\d*|[gsz]|fast)")


@dataclass(frozen=True)
class Module:
    """One source file with one set of flags. Compilers run in its root."""

    root: Path
    path: str
    """From the root."""
    language: str
    flags: tuple[str, ...] = ()
    """Each is one word, or an option and its value on two lines. Paths start from the root."""
    occurrence: int = 1
    """Counts the entries of a database that name this same file."""
    repairs: tuple[str, ...] = ()
    """The changes to the flags that made it compile, as `add FLAG` or `drop FLAG`."""
    limits: Limits = DEFAULT_LIMITS
    tree: SourceTree | None = field(default=None, compare=False, repr=False)
    """Where to look for what it lacks. None if a build system supplied its flags."""

    @property
    def name(self) -> str:
        """Unique in its project: the path, and `#2` for a file's second entry."""
        return self.path if self.occurrence == 1 else f"{self.path}#{self.occurrence}"

    @property
    def arguments(self) -> list[str]:
        """The flags as words of a command."""
        return [word for flag in self.flags for word in flag.split("\n", 1)]

    @property
    def level(self) -> str | None:
        """The optimisation level that the flags name, if they do."""
        return next((flag for flag in reversed(self.flags) if _LEVEL.fullmatch(flag)), None)

    def at_level(self, level: str) -> "Module":
        """The same module at another optimisation level."""
        flags = (flag for flag in self.flags if not _LEVEL.fullmatch(flag))
        return replace(self, flags=(*flags, level))

    def with_default_level(self) -> "Module":
        """The same module, optimised if its flags say nothing on the matter."""
        return self if self.level else self.at_level(DEFAULT_LEVEL)

    def repaired(self, repairs: Iterable[str]) -> "Module":
        """The same module after some changes to its flags."""
        repairs = tuple(repairs)
        flags = self.flags
        for repair in repairs:
            verb, _, subject = repair.partition(" ")
            if verb == "add":
                flags = (*flags, subject)
            elif verb == "drop":
                flags = tuple(flag for flag in flags if flag != subject)
        return replace(self, flags=flags, repairs=self.repairs + repairs)

    def fingerprint(self, toolchain: Toolchain, includes: Iterable[str]) -> str:
        """A digest of all that a compile's result depends on, given the headers that it read."""
        recipe = (__version__, toolchain.fingerprint, self.name, self.language, self.flags)
        digest = hashlib.sha256(ascii(recipe).encode())
        for path in (self.path, *includes):
            try:
                digest.update(hashlib.sha256((self.root / path).read_bytes()).digest())
            except OSError:
                digest.update(b"unreadable")
        return digest.hexdigest()[:32]
