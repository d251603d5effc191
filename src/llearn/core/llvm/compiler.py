"""Compile a module: with clang, repairing its flags if need be, or with llc if it is IR."""

import functools
import itertools
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llearn.core.errors import OUTSIDE, Failure
from llearn.core.llvm.llc import clang_target_flags, llc_flags
from llearn.core.llvm.reasons import failure_of, reason_of
from llearn.core.llvm.repairs import guessed_repairs, sure_repairs
from llearn.core.llvm.toolchain import Toolchain
from llearn.core.process.confine import SYSTEM_HEADERS, SYSTEM_LIBRARIES, Access
from llearn.core.process.run import Finished, run
from llearn.core.project.languages import LLVM_IR, X_OF_LANGUAGE
from llearn.core.project.module import COMPILER_PROPER, Module

_MAX_REPAIR_ROUNDS = 24
ELF_MAGIC, ARCHIVE_MAGIC, THIN_ARCHIVE_MAGIC = b"\x7fELF", b"!<arch>\n", b"!<thin>\n"
_DRIVER_ONLY_FLAGS = ("-Xclang", "-fno-crash-diagnostics", "-g0", "-funique-section-names")
_CC1_SPELLINGS = {"-c": "-emit-obj", "-emit-llvm": "-emit-llvm-bc"}


@dataclass(frozen=True)
class Action:
    """What a stage adds to a compile, beside the module's own flags."""

    stage: str
    clang_flags: tuple[str, ...] = ()
    llc_flags: tuple[str, ...] = ()
    readable: tuple[Path, ...] = ()
    """Files of llearn's that the flags name, and that the compiler must be allowed to read."""
    writable: tuple[Path, ...] = ()
    bitcode: Path | None = None
    """What to compile in place of the module's source."""
    optimises: bool = False
    """Whether a module that is IR goes through clang's optimiser too, and not just llc."""

    def __add__(self, other: Action) -> Action:
        return Action(
            self.stage,
            self.clang_flags + other.clang_flags,
            self.llc_flags + other.llc_flags,
            self.readable + other.readable,
            self.writable + other.writable,
            self.bitcode or other.bitcode,
            self.optimises or other.optimises,
        )


# Passes break ties by use-list order, so bitcode without that order would give other code.
UNOPTIMISED = Action(
    "bitcode", ("-emit-llvm", "-Xclang", "-disable-llvm-passes", "-Xclang", "-emit-llvm-uselists")
)


@dataclass(frozen=True)
class Compiled:
    """The outcome of a compile."""

    module: Module
    """The module, with the repairs that it needed."""
    output: Path
    includes: tuple[str, ...]
    """The project's other files that the compiler read."""
    system_headers: tuple[str, ...]
    started_ns: int
    failure: Failure | None

    @property
    def files(self) -> tuple[str, ...]:
        """All the files that the compiler read beside the source."""
        return self.includes + self.system_headers


def compile_module(
    module: Module,
    toolchain: Toolchain,
    action: Action,
    scratch: Path,
    env: Mapping[str, str] | None = None,
    *,
    guess: bool = True,
) -> Compiled:
    """Compile a module into `scratch`, and retry with repaired flags while that helps.

    Without `guess`, the only repairs are those that an error message directly calls for.
    """

    def attempt(candidate: Module) -> _Attempt:
        return _attempt(candidate, toolchain, action, scratch, env or {})

    started = time.time_ns()
    if failure := module.refused(action.stage) or _misread_name(module, action.stage):
        return Compiled(module, scratch / "output", (), (), started, failure)
    best = attempt(module.placed_in(scratch))
    for _ in range(_MAX_REPAIR_ROUNDS):
        if best.finished.status != 1 or module.language == LLVM_IR or action.bitcode:
            break
        # These are lazy, so compiling stops at the first attempt that is taken.
        guesses = map(attempt, best.guessed_fixes() if guess else [])
        good_guesses = (trial for trial in guesses if trial.is_promising)
        better = next(itertools.chain(good_guesses, map(attempt, best.sure_fixes())), None)
        if better is None:
            break
        best = better
    failure = None
    if not best.finished.ok:
        failure = failure_of(module.path, action.stage, best.command, best.finished, scratch)
    files = (best.includes, best.system_headers)
    return Compiled(best.module, scratch / "output", *files, started, failure)


def _misread_name(module: Module, stage: str) -> Failure | None:
    """Refuse a source called `@NAME` if NAME exists, as clang would read options from it."""
    name = Path(module.path).name
    if name.startswith("@") and module.text is None and (module.root / name[1:]).exists():
        message = f"clang would take further options from {name[1:]}. Rename either file."
        return Failure(module.path, stage, "unreadable", message)
    return None


@dataclass(frozen=True)
class _Attempt:
    module: Module
    command: list[str]
    finished: Finished
    includes: tuple[str, ...]
    system_headers: tuple[str, ...]

    def sure_fixes(self) -> list[Module]:
        return self._after(list(sure_repairs(self.module, self.finished.stderr)))

    def guessed_fixes(self) -> list[Module]:
        if reason_of(self.finished) in ("rejected flag", "unknown target"):
            return []
        return self._after(list(guessed_repairs(self.module, self.finished.stderr, self.includes)))

    def _after(self, repairs: Sequence[tuple[str, ...]]) -> list[Module]:
        """The module after each repair that would change something."""
        modules = []
        for repair in repairs:
            if changes := [change for change in repair if change not in self.module.repairs]:
                modules.append(self.module.repaired(changes))
        return modules

    @property
    def is_promising(self) -> bool:
        """Whether the compile succeeded, or only missed a header that is in the tree."""
        stopped_at_header = reason_of(self.finished) == "missing header" and bool(self.sure_fixes())
        return self.finished.ok or stopped_at_header


def _attempt(
    module: Module, toolchain: Toolchain, action: Action, scratch: Path, env: Mapping[str, str]
) -> _Attempt:
    dependencies, output = scratch / "dependencies", scratch / "output"
    is_ir = module.language == LLVM_IR or action.bitcode
    language = "ir" if is_ir else X_OF_LANGUAGE[module.language]
    source = ["-x", language, str(action.bitcode or module.argument)]
    tool, host, flags = "clang", toolchain.host_flags, [*module.arguments, *source]
    stage_flags = ["-c", "-w", "-fno-crash-diagnostics", *action.clang_flags]
    if module.flags[:1] == (COMPILER_PROPER,):
        host = ()
        stage_flags = [
            _CC1_SPELLINGS.get(word, word) for word in stage_flags if word not in _DRIVER_ONLY_FLAGS
        ]
    elif module.language == LLVM_IR and not action.optimises:
        tool, host, flags = "llc", (), [*llc_flags(module, toolchain), module.argument]
        stage_flags = ["-filetype=obj", *action.llc_flags]
    elif module.language == LLVM_IR:
        flags = [*clang_target_flags(module, toolchain), *flags]
    elif not is_ir:
        stage_flags += ["-MD", "-MT", "x", "-MF", str(dependencies)]
    command: list[str | Path] = [toolchain.tool(tool), *host, *flags, *stage_flags, "-o", output]
    stage_files = (*action.readable, action.bitcode) if action.bitcode else action.readable

    def run_reading(allowed: list[Path]) -> Finished:
        dependencies.unlink(missing_ok=True)
        finished = run(
            command,
            cwd=module.root,
            env={"TMPDIR": str(scratch), "HOME": str(scratch), **env},
            limits=module.limits,
            access=Access((*allowed, *stage_files), toolchain.folders, (scratch, *action.writable)),
        )
        if finished.ok and not output.exists():
            return replace(finished, status=1, stderr="error: these flags make no output")
        if finished.ok and "-MD" in stage_flags and not dependencies.exists():
            # That is the only sign that clang took a file which it may not embed for an empty one.
            return replace(finished, status=1, stderr="error: #embed: Permission denied")
        return finished

    # In a large project, listing all that may be read is slow, so first try what is nearby.
    allowed, is_complete = _readable(module, near=module.root / module.path)
    finished = run_reading(allowed)
    if not (is_complete or finished.ok) and reason_of(finished) in (OUTSIDE, "missing module"):
        finished = run_reading(_readable(module)[0])
    shown = [tool, "-c", *flags] if "-c" in stage_flags else [tool, *flags]
    files = _split_dependencies(_read_dependencies(dependencies), module, toolchain, scratch)
    return _Attempt(module, shown, finished, *files)


def _readable(module: Module, near: Path | None = None) -> tuple[list[Path], bool]:
    if not module.limits.confined:
        return [], True
    return module.reach.rules(module.root, module.listing, near)


def _read_dependencies(dependencies: Path) -> list[str]:
    """Read a rule for Make, `x: FILE...`, in which `\\` escapes spaces and line ends."""
    if not dependencies.exists():
        return []
    words = re.findall(r"(?:\\[ #]|\S)+", os.fsdecode(dependencies.read_bytes()))
    paths = [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words if word != "\\"]
    return list(dict.fromkeys(paths[1:]))


def _split_dependencies(
    files: list[str], module: Module, toolchain: Toolchain, scratch: Path
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Split a compile's files into the project's and the system's, leaving out scratch files."""
    folders = (*SYSTEM_HEADERS, *SYSTEM_LIBRARIES, *toolchain.folders, "/usr/bin/..")
    system_folders = tuple(f"{folder}/" for folder in (*folders, *module.system_folders))
    includes, system_headers = [], []
    for file in files:
        if file.startswith(f"{scratch}/"):
            continue
        # clang also lists what `__has_embed` found without opening it, which may be a secret.
        path = module.root / file
        if not (_is_system_file(path, toolchain.folders) or module.may_read(path)):
            continue
        if file.startswith(system_folders) and not file.startswith(f"{module.root}/"):
            system_headers.append(file)
        elif (relative := file.removeprefix(f"{module.root}/")) != module.path:
            includes.append(relative)
    return tuple(includes), tuple(system_headers)


@functools.lru_cache(maxsize=1 << 14)
def _is_system_file(path: Path, toolchain_folders: tuple[Path, ...]) -> bool:
    """Whether a path, with its links and `..` resolved, is one that every compiler may read."""
    return os.path.realpath(path).startswith(_real_system_folders(toolchain_folders))


@functools.cache
def _real_system_folders(toolchain_folders: tuple[Path, ...]) -> tuple[str, ...]:
    folders = (*SYSTEM_HEADERS, *SYSTEM_LIBRARIES, *toolchain_folders)
    return tuple(f"{folder.resolve()}/" for folder in folders)
