"""Compile a module: with clang, repairing its flags if need be, or with llc if it is IR."""

import itertools
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llearn.core.errors import OUTSIDE, Failure
from llearn.core.llvm.llc import llc_flags
from llearn.core.llvm.reasons import failure_of, reason_of
from llearn.core.llvm.repairs import guessed_repairs, sure_repairs
from llearn.core.llvm.toolchain import Toolchain
from llearn.core.process.confine import SYSTEM_HEADERS, SYSTEM_LIBRARIES, Access
from llearn.core.process.run import Finished, run
from llearn.core.project.languages import CXX, LLVM_IR, OBJECTIVE_C, C
from llearn.core.project.module import COMPILER_PROPER, Module

_MAX_REPAIR_ROUNDS = 24
ELF_MAGIC, ARCHIVE_MAGIC, THIN_ARCHIVE_MAGIC = b"\x7fELF", b"!<arch>\n", b"!<thin>\n"
X_OF_LANGUAGE = {C: "c", CXX: "c++", OBJECTIVE_C: "objective-c"}
_FOR_THE_DRIVER = ("-Xclang", "-fno-crash-diagnostics", "-g0", "-funique-section-names")
_PROPER = {"-c": "-emit-obj", "-emit-llvm": "-emit-llvm-bc"}


@dataclass(frozen=True)
class Action:
    """What a stage wants from a compile, beside the module's own flags."""

    stage: str
    clang_flags: tuple[str, ...] = ()
    llc_flags: tuple[str, ...] = ()
    readable: tuple[Path, ...] = ()
    """Files of ours that those flags name."""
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


# The order of a value's uses decides ties, so without it the bitcode would give other code.
UNOPTIMISED = Action(
    "bitcode", ("-emit-llvm", "-Xclang", "-disable-llvm-passes", "-Xclang", "-emit-llvm-uselists")
)


@dataclass(frozen=True)
class Compiled:
    """The outcome of a compile."""

    module: Module
    """With the repairs that it took."""
    output: Path
    includes: tuple[str, ...]
    """The project's other files that it read."""
    system_headers: tuple[str, ...]
    started_ns: int
    failure: Failure | None

    @property
    def files(self) -> tuple[str, ...]:
        """All the files that it read beside its source."""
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
    """Compile into `scratch`. While that fails and some repair gets further, try again.

    Without `guess`, the only repairs are those that an error asks for outright.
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
        guesses = (
            trial for trial in map(attempt, best.guesses() if guess else []) if trial.promising
        )
        better = next(itertools.chain(guesses, map(attempt, best.cures())), None)
        if better is None:
            break
        best = better
    failure = None
    if not best.finished.ok:
        failure = failure_of(module.path, action.stage, best.command, best.finished, scratch)
    files = (best.includes, best.system_headers)
    return Compiled(best.module, scratch / "output", *files, started, failure)


def _misread_name(module: Module, stage: str) -> Failure | None:
    """clang passes a source's bare name to its compiler proper, which would expand `@FILE`."""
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

    def cures(self) -> list[Module]:
        return self._after(list(sure_repairs(self.module, self.finished.stderr)))

    def guesses(self) -> list[Module]:
        if reason_of(self.finished) in ("rejected flag", "unknown target"):
            return []
        return self._after(list(guessed_repairs(self.module, self.finished.stderr, self.includes)))

    def _after(self, repairs: Sequence[tuple[str, ...]]) -> list[Module]:
        done = set(self.module.repairs)
        fresh = ([change for change in repair if change not in done] for repair in repairs)
        return [self.module.repaired(changes) for changes in fresh if changes]

    @property
    def promising(self) -> bool:
        """Whether it compiled, or stopped only at a header that we can supply."""
        stopped_at_header = reason_of(self.finished) == "missing header" and bool(self.cures())
        return self.finished.ok or stopped_at_header


def _attempt(
    module: Module, toolchain: Toolchain, action: Action, scratch: Path, env: Mapping[str, str]
) -> _Attempt:
    dependencies, output = scratch / "dependencies", scratch / "output"
    is_ir = module.language == LLVM_IR or action.bitcode
    source = [
        "-x",
        "ir" if is_ir else X_OF_LANGUAGE[module.language],
        str(action.bitcode or module.argument),
    ]
    tool, host, flags = "clang", toolchain.host_flags, [*module.arguments, *source]
    ours = ["-c", "-w", "-fno-crash-diagnostics", *action.clang_flags]
    if module.flags[:1] == (COMPILER_PROPER,):
        host, ours = (), [_PROPER.get(word, word) for word in ours if word not in _FOR_THE_DRIVER]
    elif module.language == LLVM_IR and not action.optimises:
        tool, host, flags = "llc", (), [*llc_flags(module, toolchain), module.argument]
        ours = ["-filetype=obj", *action.llc_flags]
    elif not is_ir:
        ours += ["-MD", "-MT", "x", "-MF", str(dependencies)]
    command: list[str | Path] = [toolchain.tool(tool), *host, *flags, *ours, "-o", output]
    ours_to_read = (*action.readable, *filter(None, [action.bitcode]))

    def run_reading(allowed: list[Path]) -> Finished:
        dependencies.unlink(missing_ok=True)
        finished = run(
            command,
            cwd=module.root,
            env={"TMPDIR": str(scratch), "HOME": str(scratch), **env},
            limits=module.limits,
            access=Access(
                (*allowed, *ours_to_read), toolchain.folders, (scratch, *action.writable)
            ),
        )
        if finished.ok and not output.exists():
            return replace(finished, status=1, stderr="error: these flags make no output")
        if finished.ok and "-MD" in ours and not dependencies.exists():
            # That is the only sign that clang took a file which it may not embed for an empty one.
            return replace(finished, status=1, stderr="error: #embed: Permission denied")
        return finished

    allowed, is_all = _readable(module, near=module.root / module.path)
    finished = run_reading(allowed)
    if not (is_all or finished.ok) and reason_of(finished) in (OUTSIDE, "missing module"):
        finished = run_reading(_readable(module)[0])
    shown = [tool, "-c", *flags] if "-c" in ours else [tool, *flags]
    files = _read_dependencies(dependencies)
    return _Attempt(module, shown, finished, *_own_and_system(files, module, toolchain, scratch))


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


def _own_and_system(
    files: list[str], module: Module, toolchain: Toolchain, scratch: Path
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Tell the project's files from the system's, and leave out those of the scratch folder."""
    folders = (*SYSTEM_HEADERS, *SYSTEM_LIBRARIES, *toolchain.folders, "/usr/bin/..")
    system_folders = tuple(f"{folder}/" for folder in folders)
    own, system = [], []
    for file in (file for file in files if not file.startswith(f"{scratch}/")):
        if file.startswith(system_folders) and not file.startswith(f"{module.root}/"):
            system.append(file)
        else:
            own.append(file.removeprefix(f"{module.root}/"))
    return tuple(file for file in own if file != module.path), tuple(system)
