"""A translation unit, and what it takes to compile it."""

import errno
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from llearn.core.errors import Failure, Refusal
from llearn.core.process.run import DEFAULT_LIMITS, Limits
from llearn.core.project.reach import Reach
from llearn.core.project.tree import SourceTree

MAX_SOURCE_BYTES = 64 << 20
COMPILER_PROPER = "-cc1"
"""The first flag of a module whose flags are not for clang's driver."""
DEFAULT_LEVEL = "-O2"
_LEVEL = re.compile(r"-O(\d*|[gsz]|fast)")


@dataclass(frozen=True)
class Module:
    """One source file with one set of flags. Compilers run in its root."""

    root: Path
    path: str
    """From the root."""
    name: str
    """Unique in its project: the path, with `#2` for a second build of the same file."""
    language: str
    flags: tuple[str, ...] = ()
    """Each is one word, or an option and its value on two lines. Paths start from the root."""
    repairs: tuple[str, ...] = ()
    """The changes to the flags that made it compile, as `add FLAG` or `drop FLAG`."""
    limits: Limits = DEFAULT_LIMITS
    reach: Reach = field(default_factory=Reach)
    """What its compiler may read beside the root, because its build names it."""
    tree: SourceTree | None = field(default=None, compare=False, repr=False)
    """Where to look for what it lacks, if it is a file in a folder."""
    text: bytes | None = field(default=None, repr=False)
    """Its content, if it is a row of a table and no file."""
    licence: str | None = None
    refusal: Refusal | None = None
    listing: str = field(default="", compare=False, repr=False)
    """The same for the modules of one run, which share what it has seen of their folders."""

    @property
    def is_loose(self) -> bool:
        """Whether no build system says how to compile it."""
        return self.tree is not None or self.text is not None

    def size(self) -> int:
        """The bytes of its source, or 0 if that is not there."""
        try:
            return (self.root / self.path).stat().st_size if self.text is None else len(self.text)
        except OSError:
            return 0

    def read(self, path: str | None = None) -> bytes:
        """Read its source or another file from its root, if its compiler may."""
        if self.text is not None:
            if path not in (None, self.path):
                raise FileNotFoundError(errno.ENOENT, "A row of a table has no other files")
            return self.text
        file = (self.root / (path or self.path)).resolve()
        if not self.may_read(file):
            raise PermissionError(errno.EACCES, "It leads to a hidden file, or out of the project")
        if not file.is_file():
            raise FileNotFoundError(errno.ENOENT, "There is no such file")
        if file.stat().st_size > MAX_SOURCE_BYTES:
            raise OSError(errno.EFBIG, f"It is over {MAX_SOURCE_BYTES >> 20} MB")
        return file.read_bytes()

    def may_read(self, file: Path) -> bool:
        """Whether its compiler is allowed to read a file or folder, wherever its links lead."""
        return not self.limits.confined or self.reach.allows(file.resolve(), self.root)

    def can_read(self, path: str) -> bool:
        """Whether `read` would give a file."""
        try:
            self.read(path)
        except OSError:
            return False
        return True

    def refused(self, stage: str) -> Failure | None:
        """Its failure, if it is not to be compiled."""
        return Failure(self.path, stage, *self.refusal) if self.refusal else None

    def placed_in(self, scratch: Path) -> Module:
        """The same module as a file that a compiler can open."""
        if self.text is None:
            return self
        file = scratch / "root" / self.path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(self.text)
        return replace(self, root=scratch / "root")

    @property
    def arguments(self) -> list[str]:
        """The flags as words of a command."""
        return [word for flag in self.flags for word in flag.split("\n", 1)]

    @property
    def argument(self) -> str:
        """The path as a word of a command, which no compiler takes for an option."""
        return f"./{self.path}" if self.path.startswith(("-", "@")) else self.path

    @property
    def level(self) -> str | None:
        """The optimisation level that the flags name, if they do."""
        return next((flag for flag in reversed(self.flags) if _LEVEL.fullmatch(flag)), None)

    def at_level(self, level: str) -> Module:
        """The same module at another optimisation level."""
        flags = (flag for flag in self.flags if not _LEVEL.fullmatch(flag))
        return replace(self, flags=(*flags, level))

    def with_default_level(self, level: str = DEFAULT_LEVEL) -> Module:
        """The same module, optimised if its flags say nothing on the matter."""
        return self if self.level else self.at_level(level)

    def repaired(self, repairs: Iterable[str]) -> Module:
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
