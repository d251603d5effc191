"""An installed GCC or clang: what it is, and what it needs in order to run confined."""

import functools
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llearn.core.errors import UserError
from llearn.core.flags.gcc import SPECS
from llearn.core.process.confine import Access, installed_parts
from llearn.core.process.run import DEFAULT_LIMITS, Finished, Limits, run, scratch_folder
from llearn.core.store.cache import cache_home

_HELPERS = ("as", "ld", "ld.bfd", "ld.gold", "ld.lld", "nm")


@dataclass(frozen=True)
class InstalledCompiler:
    """A compiler that lies outside the input."""

    program: Path
    version: str
    target: str
    is_gcc: bool
    access: Access
    """The compiler's own programs, libraries, headers and specs."""
    limits: Limits
    """The limits under which it is asked questions."""

    @property
    def name(self) -> str:
        return self.program.name

    def ask(self, *words: str) -> Finished:
        """Run the compiler in an empty folder. A failure raises a `UserError`."""
        return _ask(self.program, words, self.access, self.limits)

    def has_specs(self, name: str) -> bool:
        """Whether a name, or an absolute path, is that of one of GCC's own specs files."""
        answer = self.ask(f"-print-file-name={Path(name).name}")
        found = Path(os.fsdecode(answer.stdout.strip()))
        is_same = "/" not in name or os.path.normpath(found) == name
        return found.is_absolute() and is_same

    def without_foreign_specs(self, flags: Iterable[str]) -> tuple[str, ...]:
        """Leave out each specs file that is not GCC's own, as it could make GCC run any program."""
        return tuple(
            flag
            for flag in flags
            if not flag.startswith(SPECS) or self.has_specs(flag.removeprefix(SPECS))
        )


def scripts_folder() -> Path:
    """Where the copies of compilers' linker scripts for lld are kept."""
    return cache_home() / "linker-scripts"


@functools.cache
def installed_compiler(program: Path, limits: Limits = DEFAULT_LIMITS) -> InstalledCompiler:
    """Ask a compiler what it is. One that does not answer as GCC or clang raises a `UserError`."""
    prefix = program.resolve().parent.parent
    access = Access(execute=(program, *installed_parts(prefix)))
    banner = _ask(program, ("-v",), access, limits).stderr
    version = re.search(r"\b(gcc|clang) version (\d[\d.]*)", banner)
    target = re.search(r"^Target: ([\w.-]+)$", banner, re.M)
    if not (version and target):
        raise UserError(f"{program} is neither GCC nor clang.", "Check it with its option -v.")
    answers = (_ask(program, (f"-print-prog-name={name}",), access, limits) for name in _HELPERS)
    helpers = (shutil.which(os.fsdecode(a.stdout.strip()), path=os.defpath) for a in answers)
    own_files = (prefix / target[1], prefix / "picolibc", *map(Path, filter(None, helpers)))
    access = Access(execute=(*access.execute, *own_files, scripts_folder()))
    return InstalledCompiler(program, version[2], target[1], version[1] == "gcc", access, limits)


@functools.cache
def _ask(program: Path, words: Sequence[str], access: Access, limits: Limits) -> Finished:
    # GCC looks in its working folder for a specs file that it lacks, so that folder is empty.
    with scratch_folder() as scratch:
        try:
            finished = run(
                [program, *words],
                cwd=scratch,
                env={"TMPDIR": str(scratch)},
                limits=limits,
                access=replace(access, write=(scratch,)),
            )
        except OSError as error:
            cause = f"{program} does not run: {error.strerror}."
            raise UserError(cause, "If it is a script that you trust, pass --unconfined.") from None
    if not finished.ok:
        errors = [line for line in finished.stderr.splitlines() if "error: " in line]
        cause = f"{program.name} failed: {errors[0] if errors else finished.stderr.strip()[-300:]}."
        raise UserError(cause, "Check that it is the compiler which the build uses.")
    return finished
