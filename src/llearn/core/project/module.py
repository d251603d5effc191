"""A translation unit, and what it takes to compile it."""

import errno
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from llearn.core.errors import Failure, Refusal
from llearn.core.flags.reduce import Lto
from llearn.core.process.run import DEFAULT_LIMITS, Limits
from llearn.core.project.own_command import OwnCommand
from llearn.core.project.reach import Reach
from llearn.core.project.tree import SourceTree

MAX_SOURCE_BYTES = 64 << 20
COMPILER_PROPER = "-cc1"
"""The first flag of a module whose flags are for `clang -cc1`, and not for the driver."""
DEFAULT_LEVEL = "-O2"
_LTO_REPAIRS = ("drop -flto", "drop -ffat-lto")
_LEVEL = re.compile(r"-O(\d*|[gsz]|fast)")
_PROFILE = re.compile(r"-fprofile-(instr-|sample-|instrument-)?use|-fauto-profile=")


@dataclass(frozen=True)
class Module:
    """One source file with one set of flags. Compilers run in its root."""

    root: Path
    path: str
    """The source file, relative to the root."""
    name: str
    """Unique in its project: the path, with `#2` for a second build of the same file."""
    language: str
    flags: tuple[str, ...] = ()
    """Each flag is one word, or an option and its value joined by a newline.

    Paths in them are relative to the root.
    """
    repairs: tuple[str, ...] = ()
    """The changes to the flags that made it compile, as `add FLAG` or `drop FLAG`."""
    limits: Limits = DEFAULT_LIMITS
    reach: Reach = field(default_factory=Reach)
    """What the compiler may read beside the root, because the build names it."""
    tree: SourceTree | None = field(default=None, compare=False, repr=False)
    """For a file in a folder without a build system, the index in which to find its headers."""
    text: bytes | None = field(default=None, repr=False)
    """The source itself, for a module that is a row of a table and has no file."""
    licence: str | None = None
    refusal: Refusal | None = None
    listing: str = field(default="", compare=False, repr=False)
    """A key that the modules of one run share, under which folder listings are cached."""
    system_folders: tuple[Path, ...] = field(default=(), compare=False, repr=False)
    """A cross compiler's header folders, whose files count as the system's."""
    lto: Lto | None = field(default=None, repr=False)
    """The link-time optimisation that the build asks for. The flags leave it out."""
    output: Path | None = field(default=None, compare=False, repr=False)
    """The object that the build makes of it, as an absolute path with its links resolved."""
    spelling: str = field(default="", compare=False, repr=False)
    """The source's path in the build's own command. A profile knows static functions by that."""
    own: OwnCommand | None = field(default=None, compare=False, repr=False)
    """The build's own compiler and flags, if a database names one other than `llearn-cc`."""

    @property
    def repairs_beside_lto(self) -> tuple[str, ...]:
        """The repairs that remain for a stage which does the link-time optimisation itself."""
        return tuple(repair for repair in self.repairs if not repair.startswith(_LTO_REPAIRS))

    @property
    def is_loose(self) -> bool:
        """Whether the module has no build system to say how to compile it."""
        return self.tree is not None or self.text is not None

    def size(self) -> int:
        """The size of the source in bytes, or 0 if it is missing."""
        try:
            return (self.root / self.path).stat().st_size if self.text is None else len(self.text)
        except OSError:
            return 0

    def read(self, path: str | None = None) -> bytes:
        """Read the source, or another file relative to the root, if the compiler may read it."""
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
        """Whether the compiler may read a file or folder, after links are resolved."""
        return not self.limits.confined or self.reach.allows(file.resolve(), self.root)

    def can_read(self, path: str) -> bool:
        """Whether `read` would succeed for a path."""
        try:
            self.read(path)
        except OSError:
            return False
        return True

    def refused(self, stage: str) -> Failure | None:
        """The failure to report at a stage, if the module must not be compiled."""
        return Failure(self.path, stage, *self.refusal) if self.refusal else None

    def placed_in(self, scratch: Path) -> Module:
        """The module with its source on disk. A row of a table is written under `scratch`."""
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
        """The source's path, spelled so that no compiler takes it for an option."""
        return f"./{self.path}" if self.path.startswith(("-", "@")) else self.path

    @property
    def level(self) -> str | None:
        """The optimisation level that the flags name, if they do."""
        return next((flag for flag in reversed(self.flags) if _LEVEL.fullmatch(flag)), None)

    @property
    def has_profile(self) -> bool:
        """Whether the flags name a profile to optimise by."""
        return any(_PROFILE.match(flag) for flag in self.flags)

    def at_level(self, level: str) -> Module:
        """The same module at another optimisation level."""
        flags = (flag for flag in self.flags if not _LEVEL.fullmatch(flag))
        return replace(self, flags=(*flags, level))

    def with_default_level(self, level: str = DEFAULT_LEVEL) -> Module:
        """The same module, at `level` if its flags name no optimisation level."""
        return self if self.level else self.at_level(level)

    def repaired(self, repairs: Iterable[str]) -> Module:
        """The same module after some repairs, each `add FLAG` or `drop FLAG`."""
        repairs = tuple(repairs)
        flags = self.flags
        for repair in repairs:
            verb, _, subject = repair.partition(" ")
            if verb == "add":
                flags = (*flags, subject)
            elif verb == "drop":
                flags = tuple(flag for flag in flags if flag != subject)
        return replace(self, flags=flags, repairs=self.repairs + repairs)
