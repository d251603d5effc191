"""Find the backends under some folders, and know what each is called."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from llearn.core import UserError
from llearn.core.project.tree import SourceTree

Compiler = Literal["LLVM", "GCC"]
SUFFIXES = (".cpp", ".cc", ".c", ".cxx", ".h", ".hpp")
TARGET_TYPES = {
    **dict.fromkeys(["amdgpu", "nvptx", "gcn", "directx"], "GPU"),
    **dict.fromkeys(["bpf", "webassembly", "spirv", "jvm", "mmix"], "Virtual ISA"),
    **dict.fromkeys(["hexagon", "c6x", "ia64", "frv", "tilegx", "tilepro"], "VLIW"),
    **dict.fromkeys(["arc", "avr", "msp430", "xcore", "xtensa", "rl78", "rx", "pru"], "MPU"),
    **dict.fromkeys(["m32c", "h8300", "cr16", "ft32", "stormy16", "bfin"], "MPU"),
}
"""ComBack's `Target_Clf`. Any other target is a CPU."""
# How a target's code spells it, where the folder's name misleads. The first is the usual way.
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
_NOT_A_TARGETS = frozenset(["test", "tests", "unittests", "testsuite", "docs", "include", "utils"])


@dataclass(frozen=True)
class Target:
    """One backend."""

    name: str
    compiler: Compiler
    folder: Path

    def files(self) -> list[str]:
        """Its C++ files, from its folder, without those of a build inside it."""
        found = SourceTree.scan(self.folder).files
        builds = tuple(f.removesuffix("CMakeCache.txt") for f in found if "/CMakeCache.txt" in f)
        return [f for f in found if f.endswith(SUFFIXES) and not f.startswith(builds)]


def key_of(name: str) -> str:
    """What `RISC-V`, `RISCV` and `riscv` have in common."""
    return re.sub(r"[^a-z\d]", "", name.lower())


def prefix_of(name: str) -> str:
    """What a target's identifiers start with."""
    return _SPELLINGS.get(name, (name,))[0].partition("(")[0]


def name_pattern(name: str) -> re.Pattern[str]:
    """Match a target's name inside an identifier, but not the `sh` of `push`."""
    spellings = "|".join(_SPELLINGS.get(name, (re.escape(name),))) or "(?!)"
    if name.islower():
        return re.compile(f"(?<![a-z])(?:{spellings})(?![a-z])")
    return re.compile(f"(?:(?<![A-Z])|(?<=ELF)|(?<=LLVM)|(?<=COFF))(?:{spellings})")


def find_targets(sources: Sequence[str | Path], exclude: Collection[str] = ()) -> list[Target]:
    """Find every backend. A source is a compiler's tree, or any folder down to one backend's."""
    if not sources:
        raise UserError("No sources were named.", "Name an LLVM or GCC tree, or a backend.")
    found: dict[tuple[str, str], Target] = {}
    for source in map(Path, sources):
        if not source.is_dir():
            raise UserError(f"{source} is not a folder.", "Name a tree or a backend's folder.")
        if not (targets := list(_targets_under(source.resolve()))):
            raise UserError(
                f"{source} holds no backend: no NAMETargetMachine.cpp, nor a .md beside a .cc.",
                "Name LLVM's lib/Target, GCC's gcc/config, or one backend's folder.",
            )
        for target in targets:
            if (first := found.setdefault((target.compiler, target.name), target)) != target:
                raise UserError(
                    f"{first.folder} and {target.folder} are both {target.name}.", "Name one."
                )
    left_out = {t.name for name in exclude for t in named(name, list(found.values()))}
    return [target for _, target in sorted(found.items()) if target.name not in left_out]


def named(name: str, targets: Sequence[Target]) -> list[Target]:
    """The targets of a name, however it is spelt. LLVM and GCC may each have one."""
    found = [t for t in targets if key_of(name) in (key_of(t.name), key_of(prefix_of(t.name)))]
    if not found:
        known = ", ".join(target.name for target in targets)
        raise UserError(f"There is no target {name}.", f"Name one of {known}.")
    return found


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
    folders = (folder for folder in file.parents[:3] if folder.is_dir())
    found = (_recognise(folder, [path.name for path in folder.iterdir()]) for folder in folders)
    return next(filter(None, found), None)


def _targets_under(root: Path) -> Iterator[Target]:
    for folder, subfolders, names in os.walk(root):
        if target := _recognise(Path(folder), names):
            subfolders.clear()
            yield target
        subfolders[:] = sorted(s for s in subfolders if s[0] != "." and s not in _NOT_A_TARGETS)


def _recognise(folder: Path, names: list[str]) -> Target | None:
    machines = sorted(
        found[1] for name in names if (found := re.fullmatch(r"(\w+)TargetMachine\.cpp", name))
    )
    if machines and folder.name != "MCTargetDesc":
        known = prefix_of(folder.name) in machines
        return Target(folder.name if known else machines[0], "LLVM", folder)
    stems = {name.removesuffix(".md") for name in names if name.endswith(".md")}
    if both := sorted(s for s in stems if f"{s}.cc" in names or f"{s}.c" in names):
        return Target(folder.name if folder.name in both else both[0], "GCC", folder)
    return None
