"""The compiler that a database's entry names, and where llearn may run it from.

A compiler that lies inside the input is never run. Nor does an untrusted database choose among the
user's other programs: its compiler must be on `PATH`, or installed under /usr or /opt.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from llearn.core.errors import Refusal
from llearn.core.flags.command import is_compiler

MISSING_COMPILER = "missing compiler"
_SYSTEM_PREFIXES = (Path("/usr"), Path("/opt"))


@dataclass(frozen=True)
class OwnCommand:
    """What it takes to compile a module with the compiler that its build uses."""

    program: Path | Refusal
    """The compiler, or why it cannot be run."""
    gcc_flags: tuple[str, ...]
    """The entry's flags that are safe to give to GCC, with paths relative to the module's root."""
    clang_flags: tuple[str, ...]
    """The same for a clang. Both are words of a command."""
    is_cross: bool = False
    """Whether the compiler is to be asked for the target, as its name is a cross GCC's."""

    @property
    def machine_flags(self) -> tuple[str, ...]:
        """GCC's `-m` options, which choose the CPU and the ABI."""
        return tuple(flag for flag in self.gcc_flags if flag.startswith("-m"))


@dataclass(frozen=True)
class CompilerSearch:
    """Finds the compilers that an input's commands name."""

    inside: tuple[Path, ...]
    """The input's folders, with their links resolved."""
    is_trusted: bool

    def find(self, word: str, folder: Path) -> Path | Refusal:
        """Locate the program that a command in `folder` calls `word`.

        If that file is missing or may not be run, one of the same name on `PATH` stands in for it.
        """
        name = Path(word).name
        on_path = [Path(entry, name) for entry in os.get_exec_path() if Path(entry).is_absolute()]
        named = [folder / word] if "/" in word else []
        programs = [path for path in (*named, *on_path) if _is_compiler_file(path)]
        outside = [path for path in programs if not self._is_inside(path)]
        for path in outside:
            is_installed = any(map(path.resolve().is_relative_to, _SYSTEM_PREFIXES))
            if self.is_trusted or is_installed or path in on_path:
                return path.parent.resolve() / name
        if outside:
            cause = f"{word} is not on PATH, so a database that is found in a folder cannot run it."
            remedy = "Add its folder to PATH, or name the database's file in place of its folder."
        elif programs:
            cause = f"{word} lies inside the input, so it is not run."
            remedy = f"Put a {name} from outside the project on PATH."
        else:
            cause, remedy = f"{name} is not installed.", "Install it, or add its folder to PATH."
        return Refusal(MISSING_COMPILER, f"{cause} {remedy}")

    def _is_inside(self, program: Path) -> bool:
        places = (program.parent.resolve(), program.resolve())
        return any(place.is_relative_to(folder) for place in places for folder in self.inside)


def _is_compiler_file(path: Path) -> bool:
    """Whether a path leads to a compiler, and not to ccache under a compiler's name."""
    is_program = os.access(path, os.X_OK) and path.is_file()
    return is_program and is_compiler(path.resolve().name)
