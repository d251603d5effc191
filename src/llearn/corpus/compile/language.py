"""What every language provides: a way to find its compiler, and a way to turn a file into IR."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from llearn.core import Failure, Module, Toolchain
from llearn.core.llvm.install import install_packages
from llearn.core.llvm.toolchain import INSTALLED_MARKER
from llearn.core.process.confine import installed_parts
from llearn.core.process.run import run
from llearn.core.store.files import data_home
from llearn.corpus.compile.shared import SharedScratch
from llearn.corpus.rows.privacy import Redactor

NO_CODE, LOCAL_PATH = "no code in the IR", "local path in the IR"
KEEP = "keep functions that nothing calls"


@dataclass(frozen=True)
class Compiler:
    """One language's compiler on this machine."""

    program: Path
    version: str
    """The compiler's name and version number, as a row records them."""
    folders: tuple[Path, ...] = ()
    """The files and folders that the compiler needs to read and execute."""
    library: Path | None = None
    """The folder of the standard library, for a compiler whose commands must name it."""
    env: dict[str, str] = field(default_factory=dict)
    llvm_major: int | None = None
    """The major version of the LLVM that the compiler is built on, if it reports one."""


@dataclass(frozen=True)
class Task:
    """One file to compile, with its compiler and what the build's compiles share."""

    module: Module
    source: str
    compiler: Compiler
    toolchain: Toolchain
    shared: SharedScratch
    redact: Redactor
    common_headers: Collection[str] = ()


@dataclass(frozen=True)
class Level:
    """A file's IR at one level, and how it was made."""

    ir: str
    flags: list[str]
    script: str


@dataclass(frozen=True)
class Translation:
    """The result of compiling a file: its IR by split, or a failure."""

    levels: dict[str, Level] | Failure
    repairs: tuple[str, ...] = ()
    includes: tuple[str, ...] = ()
    system_headers: tuple[str, ...] = ()


class SourceLanguage(ABC):
    """How to compile one language. Subclass this or `Scripted`, and add it to `LANGUAGES`."""

    name: str
    programs: tuple[str, ...] = ()
    """The names of the compiler's program. Rows record the last one."""
    version_flag = "--version"
    packages: tuple[str, ...] = ()
    """What `llearn setup` installs from conda-forge."""
    advice = ""
    """How to get the compiler, if not by `llearn setup`."""

    @property
    def prefix(self) -> Path:
        """Where `llearn setup` puts the compiler."""
        return data_home() / self.name.lower()

    @property
    def how_to_get(self) -> str:
        return self.advice or f"Run `llearn setup {self.name.lower()}`."

    def install(self, *, show_progress: bool = False) -> None:
        """Install the compiler for this user, unless it is there already."""
        install_packages(self.packages, self.prefix, show_progress=show_progress)

    def find_compiler(self, toolchain: Toolchain) -> Compiler | None:
        """Look in llearn's own install, and then on the PATH."""
        is_installed = (self.prefix / INSTALLED_MARKER).exists()
        search_paths = [str(self.prefix / "bin"), None] if is_installed else [None]
        for path in search_paths:
            for location in filter(None, (shutil.which(name, path=path) for name in self.programs)):
                program = Path(location).absolute()
                banner = ask(program, self.version_flag)
                if number := re.search(r"\d+(\.\d+)+", banner):
                    prefixes = {program.parent.parent, program.resolve().parent.parent}
                    folders = (
                        program,
                        *(part for prefix in prefixes for part in installed_parts(prefix)),
                    )
                    version, llvm = f"{self.programs[-1]} {number[0]}", llvm_major_in(banner)
                    return self.complete(Compiler(program, version, folders, llvm_major=llvm))
        return None

    def complete(self, compiler: Compiler) -> Compiler | None:
        """Fill in details such as the library's folder. None means the compiler is unusable."""
        return compiler

    @abstractmethod
    def translate(self, task: Task) -> Translation:
        """Compile a file at both levels."""


def ask(program: Path, *arguments: str) -> str:
    """Run a compiler to query it, and return its output, or an empty string if it fails.

    It gets the user's environment, which a version manager's proxy needs.
    """
    try:
        finished = run([program, *arguments], env=os.environ, cwd=Path("/"))
    except OSError:
        return ""
    if not finished.ok:
        return ""
    return (finished.stdout.decode(errors="replace") or finished.stderr).strip()


def llvm_major_in(banner: str) -> int | None:
    """The major version of LLVM that a compiler's version banner names."""
    version = re.search(r"\b(?:LLVM|[cf]lang)(?: version:?)? (\d+)\.", banner)
    return int(version[1]) if version else None


def local_path(module: Module) -> Failure:
    """The failure of a file whose IR would give away where it was compiled."""
    return Failure(module.path, "corpus", LOCAL_PATH, "The IR holds a path of this machine.")


def no_code(module: Module, missing: Collection[str]) -> Failure:
    """The failure of a file that compiled, but to IR without its code."""
    names = ", ".join(list(dict.fromkeys(missing))[:10])
    message = f"The IR lacks {names}." if names else "The file defines no function and no data."
    return Failure(module.path, "corpus", NO_CODE, message)
