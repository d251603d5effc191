"""Compile a module: with clang, repairing its flags if need be, or with llc if it is IR."""

import errno
import itertools
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from llearn.core.errors import Failure
from llearn.core.llc import llc_flags
from llearn.core.module import CXX, LLVM_IR, C, Module
from llearn.core.process import Finished, run
from llearn.core.repairs import guessed_repairs, sure_repairs
from llearn.core.toolchain import Toolchain

_MAX_REPAIR_ROUNDS = 24
_MAX_MESSAGE_CHARACTERS = 4000
_X_OF_LANGUAGE = {C: "c", CXX: "c++"}
# The first that matches the first error is the reason.
_REASONS = {
    "missing source": r"no such file or directory|Could not open input",
    "source encoding": r"byte order mark|not valid UTF-8|illegal character encoding",
    "rejected flag": r"^(clang\S*: )?error: .*(argument|option|value|unknown target)",
    "#error directive": r"#\s*error",
    "undeclared name": r"undeclared|unknown type name|no (member|type|template) named",
    "syntax error": r"error: (expected|extraneous|unterminated|missing terminating)",
}


@dataclass(frozen=True)
class Action:
    """What a stage wants from a compile, beside the module's own flags."""

    stage: str
    clang_flags: tuple[str, ...] = ()
    llc_flags: tuple[str, ...] = ()

    def __add__(self, other: "Action") -> "Action":
        return Action(
            self.stage, self.clang_flags + other.clang_flags, self.llc_flags + other.llc_flags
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
) -> Compiled:
    """Compile into `scratch`. While that fails and some repair gets further, try again."""

    def attempt(candidate: Module) -> _Attempt:
        return _attempt(candidate, toolchain, action, scratch, env or {})

    best = attempt(module)
    for _ in range(_MAX_REPAIR_ROUNDS):
        if best.finished.status != 1 or module.language == LLVM_IR:
            break
        guesses = (trial for trial in map(attempt, best.guesses()) if trial.promising)
        better = next(itertools.chain(guesses, map(attempt, best.cures())), None)
        if better is None:
            break
        best = better
    failure = None if best.finished.ok else best.failure(action.stage, scratch)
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

    def failure(self, stage: str, scratch: Path) -> Failure:
        if os.strerror(errno.ENOSPC) in self.finished.stderr:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(scratch.parent))
        message = self.finished.stderr.replace(f"{scratch}/", "")[:_MAX_MESSAGE_CHARACTERS]
        command = shlex.join(self.command)
        return Failure(self.module.path, stage, _reason(self.finished), message.strip(), command)


def _attempt(
    module: Module, toolchain: Toolchain, action: Action, scratch: Path, env: Mapping[str, str]
) -> _Attempt:
    source = f"./{module.path}" if module.path.startswith(("-", "@")) else module.path
    dependencies = scratch / "dependencies"
    dependencies.unlink(missing_ok=True)
    if module.language == LLVM_IR:
        tool, flags = "llc", [*llc_flags(module, toolchain), source]
        ours = ["-filetype=obj", *action.llc_flags]
    else:
        tool, flags = "clang", [*module.arguments, "-x", _X_OF_LANGUAGE[module.language], source]
        ours = ["-c", "-w", "-fno-crash-diagnostics", "-MMD", "-MT", "x", "-MF", str(dependencies)]
        ours += action.clang_flags
    host = toolchain.host_flags if tool == "clang" else ()
    finished = run(
        [toolchain.tool(tool), *host, *flags, *ours, "-o", scratch / "output"],
        cwd=module.root,
        env={"TMPDIR": str(scratch), "HOME": str(scratch), **env},
        limits=module.limits,
    )
    shown = [tool, *(["-c"] if tool == "clang" else []), *flags]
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
    if "out of memory" in finished.stderr or "bad_alloc" in finished.stderr:
        return "memory limit"
    if finished.status != 1 or "PLEASE submit a bug report" in finished.stderr:
        return "compiler crash"
    if "file not found" in finished.stderr:
        return "missing header"
    # An error is followed by the line of source that it is about.
    first = re.search(r"^.*error: .*(\n.*)?", finished.stderr, re.M)
    matches = (name for name, pattern in _REASONS.items() if first and re.search(pattern, first[0]))
    return next(matches, "compile error")
