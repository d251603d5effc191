"""Find the backends under some folders, and recognise a target's name in its code."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from llearn.core import UserError
from llearn.core.project.tree import SourceTree

type CompilerName = Literal["LLVM", "GCC"]
SUFFIXES = (".cpp", ".cc", ".c", ".cxx", ".h", ".hpp")
TARGET_TYPES = {
    **dict.fromkeys(["amdgpu", "nvptx", "gcn", "directx"], "GPU"),
    **dict.fromkeys(["bpf", "webassembly", "spirv", "jvm", "mmix"], "Virtual ISA"),
    **dict.fromkeys(["hexagon", "c6x", "ia64", "frv", "tilegx", "tilepro"], "VLIW"),
    **dict.fromkeys(["arc", "avr", "msp430", "xcore", "xtensa", "rl78", "rx", "pru"], "MPU"),
    **dict.fromkeys(["m32c", "h8300", "cr16", "ft32", "stormy16", "bfin"], "MPU"),
}
"""The `Target_Clf` that ComBack gives to each target that is not a `CPU`."""
# Patterns for a target's name in its code, where the folder's name would match too little or too
# much. The first pattern is the prefix of the target's identifiers.
_SPELLINGS = {
    "PowerPC": ("PPC", "PowerPC"),
    "AMDGPU": ("AMDGPU", "R600"),
    "DirectX": ("DirectX", "DXIL"),
    "Sparc": ("Sparc", "SP(?=ISD|CC|II|$)"),
    "ARC": ("ARC(?!H)",),
    "VE": ("VE(?!C(?![Ca-z])|RS|RI)",),
    "i386": ("ix86", "i386"),
    "stormy16": ("xstormy16", "stormy16"),
}
_SKIPPED_FOLDERS = frozenset(
    ["test", "tests", "unittests", "testsuite", "docs", "include", "utils"]
)


@dataclass(frozen=True)
class Target:
    """Where one backend's sources are. With an empty name, it stands for the compiler's own."""

    name: str
    compiler: CompilerName
    folder: Path

    def files(self) -> list[str]:
        """The backend's C++ files, relative to its folder. CMake's build folders are skipped."""
        paths = SourceTree.scan(self.folder).files
        caches = (path for path in paths if "/CMakeCache.txt" in path)
        builds = tuple(cache.removesuffix("CMakeCache.txt") for cache in caches)
        return [path for path in paths if path.endswith(SUFFIXES) and not path.startswith(builds)]


def normalised_name(name: str) -> str:
    """A target's name in a form that is the same for `RISC-V`, `RISCV` and `riscv`."""
    return re.sub(r"[^a-z\d]", "", name.lower())


def prefix_of(name: str) -> str:
    """The prefix of a target's identifiers, such as `PPC` for PowerPC."""
    return _SPELLINGS.get(name, (name,))[0].partition("(")[0]


def name_pattern(name: str) -> re.Pattern[str]:
    """Match a target's name as a word of an identifier: `sh` in `sh_add`, but not in `push`."""
    spellings = "|".join(_SPELLINGS.get(name, (re.escape(name),))) or "(?!)"
    if name.islower():
        return re.compile(f"(?<![a-z])(?:{spellings})(?![a-z])")
    return re.compile(f"(?:(?<![A-Z])|(?<=ELF)|(?<=LLVM)|(?<=COFF))(?:{spellings})")


def find_targets(sources: Sequence[str | Path], exclude: Collection[str] = ()) -> list[Target]:
    """Find every backend under some folders: a compiler's tree, one backend, or any between."""
    if not sources:
        raise UserError("No sources were named.", "Name an LLVM or GCC tree, or a backend.")
    by_name: dict[tuple[str, str], Target] = {}
    for source in map(Path, sources):
        if not source.is_dir():
            raise UserError(f"{source} is not a folder.", "Name a tree or a backend's folder.")
        if not (targets := list(_targets_under(source.resolve()))):
            raise UserError(
                f"{source} holds no backend: no NAMETargetMachine.cpp, nor a .md beside a .cc.",
                "Name LLVM's lib/Target, GCC's gcc/config, or one backend's folder.",
            )
        for target in targets:
            first = by_name.setdefault((target.compiler, target.name), target)
            if first != target:
                raise UserError(
                    f"{first.folder} and {target.folder} are both {target.name}.", "Name one."
                )
    every = [target for _, target in sorted(by_name.items())]
    excluded = {t.name for name in exclude for t in targets_named(name, list(by_name.values()))}
    return [target for target in every if target.name not in excluded]


def targets_named(name: str, targets: Sequence[Target]) -> list[Target]:
    """The targets that have a name, in any spelling. LLVM and GCC may each have one."""
    wanted = normalised_name(name)
    matches = [
        target
        for target in targets
        if wanted in (normalised_name(target.name), normalised_name(prefix_of(target.name)))
    ]
    if not matches:
        known = ", ".join(target.name for target in targets)
        raise UserError(f"There is no target {name}.", f"Name one of {known}.")
    return matches


def target_at(folder: str | Path) -> Target:
    """The one backend in a folder."""
    targets = find_targets([folder])
    if len(targets) > 1:
        raise UserError(
            f"{folder} holds {len(targets)} backends.", f"Name one, such as {targets[0].folder}."
        )
    return targets[0]


def target_around(file: Path) -> Target | None:
    """The backend that a file belongs to."""
    for folder in file.parents[:3]:
        if folder.is_dir() and (target := _recognise(folder, [p.name for p in folder.iterdir()])):
            return target
    return None


def _targets_under(root: Path) -> Iterator[Target]:
    for folder, subfolders, file_names in os.walk(root):
        if target := _recognise(Path(folder), file_names):
            subfolders.clear()
            yield target
        subfolders[:] = sorted(
            name for name in subfolders if not name.startswith(".") and name not in _SKIPPED_FOLDERS
        )


def _recognise(folder: Path, file_names: list[str]) -> Target | None:
    """Know LLVM's backends by NAMETargetMachine.cpp, and GCC's by NAME.md beside NAME.cc."""
    matches = (re.fullmatch(r"(\w+)TargetMachine\.cpp", name) for name in file_names)
    machines = sorted(match[1] for match in matches if match)
    if machines and folder.name != "MCTargetDesc":
        name = folder.name if prefix_of(folder.name) in machines else machines[0]
        return Target(name, "LLVM", folder)
    described = {name.removesuffix(".md") for name in file_names if name.endswith(".md")}
    stems = sorted(s for s in described if f"{s}.cc" in file_names or f"{s}.c" in file_names)
    if stems:
        return Target(folder.name if folder.name in stems else stems[0], "GCC", folder)
    return None
