"""Compile a module: with clang, repairing its flags if need be, or with llc if it is IR."""

import errno
import itertools
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llearn.core.confine import Access
from llearn.core.errors import Failure
from llearn.core.llc import llc_flags
from llearn.core.module import COMPILER_PROPER, CXX, LLVM_IR, OBJECTIVE_C, C, Module
from llearn.core.process import Finished, run
from llearn.core.repairs import guessed_repairs, sure_repairs
from llearn.core.toolchain import Toolchain

_MAX_REPAIR_ROUNDS = 24
_MAX_MESSAGE_CHARACTERS = 4000
_LOW_ON_DISK_BYTES = 1 << 30
ELF_MAGIC, ARCHIVE_MAGIC = b"\x7fELF", b"!<arch>\n"
OUTSIDE = "outside the project"
X_OF_LANGUAGE = {C: "c", CXX: "c++", OBJECTIVE_C: "objective-c"}
_FOR_THE_DRIVER = ("-Xclang", "-fno-crash-diagnostics", "-g0", "-funique-section-names")
_PROPER = {"-c": "-emit-obj", "-emit-llvm": "-emit-llvm-bc"}
# The first that matches the first error is the reason. They cover every language's compiler.
_REASONS = {
    OUTSIDE: r"permission denied|accessdenied|cannot open file: /",
    "missing source": r"no such file or directory: '|could not open input",
    "missing module": (
        r"no such module|could not find module|unresolved import|can't find crate|no module named"
        r"|unable to read module|cannot read module|cannot open file|file not found for module"
        r"|not in std|no required module|FileNotFound|unlinked crate|module file"
    ),
    "source encoding": r"byte order mark|valid UTF-8|illegal character encoding",
    "rejected flag": r"^(clang\S*: )?error: (unknown|unsupported|invalid) (argument|option|value)",
    "#error directive": r"#\s*error",
    "undeclared name": (
        r"undeclared|unknown type name|no (member|type|template) named|undefined|not in scope"
        r"|cannot find"
    ),
    "syntax error": r"error: (expected|extraneous|unterminated|missing terminating)|parse error",
}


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
    """The headers that it read, but for the system's."""
    failure: Failure | None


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
        failure = failure_of(best.module, action.stage, best.command, best.finished, scratch)
    return Compiled(best.module, scratch / "output", best.includes, failure)


@dataclass(frozen=True)
class _Attempt:
    module: Module
    command: list[str]
    finished: Finished
    includes: tuple[str, ...]

    def cures(self) -> list[Module]:
        return self._after(list(sure_repairs(self.module, self.finished.stderr)))

    def guesses(self) -> list[Module]:
        if not self.includes and _reason(self.finished) == "rejected flag":
            return []
        return self._after(list(guessed_repairs(self.module, self.finished.stderr, self.includes)))

    def _after(self, repairs: Sequence[tuple[str, ...]]) -> list[Module]:
        done = set(self.module.repairs)
        fresh = ([change for change in repair if change not in done] for repair in repairs)
        return [self.module.repaired(changes) for changes in fresh if changes]

    @property
    def promising(self) -> bool:
        """Whether it compiled, or stopped only at a header that we can supply."""
        stopped_at_header = _reason(self.finished) == "missing header" and bool(self.cures())
        return self.finished.ok or stopped_at_header


def failure_of(
    module: Module, stage: str, command: list[str], finished: Finished, scratch: Path
) -> Failure:
    """Make a row of a compiler's failure. A full disk is no fault of the module's, and raises."""
    words = finished.stderr or finished.stdout.decode(errors="backslashreplace")
    if os.strerror(errno.ENOSPC) in words and shutil.disk_usage(scratch).free < _LOW_ON_DISK_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(scratch.parent))
    message = words.replace(f"{scratch}/", "")[:_MAX_MESSAGE_CHARACTERS].strip()
    reason = _reason(replace(finished, stderr=words))
    if reason == OUTSIDE:
        message += "\nTo allow that, name its folder with --flags=-IFOLDER, or pass --unconfined."
    return Failure(module.path, stage, reason, message, shlex.join(command))


def _attempt(
    module: Module, toolchain: Toolchain, action: Action, scratch: Path, env: Mapping[str, str]
) -> _Attempt:
    dependencies = scratch / "dependencies"
    dependencies.unlink(missing_ok=True)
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
        ours += ["-MMD", "-MT", "x", "-MF", str(dependencies)]
    finished = run(
        [toolchain.tool(tool), *host, *flags, *ours, "-o", scratch / "output"],
        cwd=module.root,
        env={"TMPDIR": str(scratch), "HOME": str(scratch), **env},
        limits=module.limits,
        access=Access(
            read=(module.root, *module.readable, *action.readable, *filter(None, [action.bitcode])),
            execute=toolchain.folders,
            write=(scratch, *action.writable),
        ),
    )
    shown = [tool, *["-c"] * ("-c" in ours), *flags]
    return _Attempt(module, shown, finished, _read_includes(dependencies))


def _read_includes(dependencies: Path) -> tuple[str, ...]:
    """Read a rule for Make, `x: SOURCE HEADER...`, in which `\\` escapes spaces and line ends."""
    if not dependencies.exists():
        return ()
    words = re.findall(r"(?:\\[ #]|\S)+", os.fsdecode(dependencies.read_bytes()))
    paths = [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words if word != "\\"]
    return tuple(dict.fromkeys(paths[2:]))


def _reason(finished: Finished) -> str:
    if finished.timed_out:
        return "time limit"
    if re.search(r"out of memory|bad_alloc|memory allocation of|OutOfMemory", finished.stderr):
        return "memory limit"
    if not 0 < finished.status < 100 or "PLEASE submit a bug report" in finished.stderr:
        return "compiler crash"
    if "' file not found" in finished.stderr:
        return "missing header"
    # An error is followed by the line of source that it is about.
    first = re.search(r"^.*\berror\b.*(\n.*){0,2}", finished.stderr, re.M | re.I)
    words = first[0] if first else finished.stderr[:1000]
    matches = (name for name, pattern in _REASONS.items() if re.search(pattern, words, re.I))
    return next(matches, "compile error")
