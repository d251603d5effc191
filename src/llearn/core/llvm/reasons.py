"""Classify a compiler's failure, and tell a fault in the file from a fault of the machine."""

import errno
import os
import re
import shlex
import tempfile
from pathlib import Path

from llearn.core.errors import OUTSIDE, Failure
from llearn.core.process.run import Finished

_MAX_MESSAGE_CHARACTERS = 4000
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_SYSTEM_FAULTS = (*_NO_ROOM, errno.EIO, errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ESTALE)
# A compiler that ran out of room has deleted what it wrote, so some is free again.
_LEAST_ROOM_BYTES, _AMPLE_ROOM_BYTES = 1 << 16, 1 << 28
_HOW_TO_ALLOW = (
    "Hidden files and those outside the project cannot be read. To allow that, name their folder"
    " with --flags=-IFOLDER, or trust a database by naming the compile_commands.json file itself."
)
BAD_PROFILE = "unreadable profile"
_HOW_TO_MAKE_A_PROFILE = "Name a file from `llvm-profdata merge -o FILE.profdata *.profraw`."
NEWER_LLVM = "IR from a newer LLVM"
# The reason is the first pattern that matches the first error, from any language's compiler.
_REASONS = {
    OUTSIDE: r"permission denied|accessdenied|cannot open file: /",
    BAD_PROFILE: r"error in reading profile",
    "missing source": r"no such file or directory: '|could not open input",
    "missing module": (
        r"no such module|could not find module|unresolved import|can't find crate|no module named"
        r"|unable to read module|cannot read module|cannot open file|file not found for module"
        r"|not in std|no required module|FileNotFound|unlinked crate|module file"
        r"|no such file or directory|could not find incbin"
    ),
    NEWER_LLVM: r"Producer: 'LLVM ?(2[3-9]|[3-9]\d)\.",
    "source encoding": r"byte order mark|valid UTF-8|illegal character encoding",
    "unknown target": (
        r"^(\S+: )?error: (unknown target|unable to create target|version .* in target triple"
        r"|unsupported option '-m.*' for target|unsupported argument .* '-m(arch|cpu|mcu)=')"
    ),
    "rejected flag": r"^(clang\S*: )?error: (unknown|unsupported|invalid) (argument|option|value)",
    "#error directive": r"#\s*error",
    "undeclared name": (
        r"undeclared|unknown type name|no (member|type|template) named|undefined|not in scope"
        r"|cannot find"
    ),
    "syntax error": r"error: (expected|extraneous|unterminated|missing terminating)|parse error",
}
TRANSIENT_REASONS = frozenset(
    {
        *("missing header", "missing module", "missing source", OUTSIDE, "unreadable", BAD_PROFILE),
        *("time limit", "memory limit", "compiler crash", "system fault"),
    }
)
"""Failures that are never cached, as they can go away without any input file changing."""


def failure_of(
    path: str, stage: str, command: list[str], finished: Finished, scratch: Path
) -> Failure:
    """Describe a failed compile. A full disk is not the file's fault, and raises `OSError`."""
    errors = _error_output(finished)
    says_full = any(os.strerror(number) in errors for number in _NO_ROOM)
    _require_room(scratch, _AMPLE_ROOM_BYTES if says_full else _LEAST_ROOM_BYTES)
    message = errors.replace(f"{scratch}/", "")[:_MAX_MESSAGE_CHARACTERS].strip()
    reason = reason_of(finished)
    if reason == OUTSIDE:
        message += f"\n{_HOW_TO_ALLOW}"
    elif reason == BAD_PROFILE:
        message += f". {_HOW_TO_MAKE_A_PROFILE}"
    return Failure(path, stage, reason, message, shlex.join(command))


def reason_of(finished: Finished) -> str:
    """Classify a failed compile by a short fixed phrase, for `Failure.reason`."""
    errors = _error_output(finished)
    if finished.timed_out:
        return "time limit"
    if re.search(
        r"out of memory|bad_alloc|memory allocation of|OutOfMemory|Cannot allocate", errors
    ):
        return "memory limit"
    if any(os.strerror(number) in errors for number in _SYSTEM_FAULTS) or "NoSpaceLeft" in errors:
        return "system fault"
    if not 0 < finished.status < 100 or not errors or "PLEASE submit a bug report" in errors:
        return "compiler crash"
    if "' file not found" in errors:
        return "missing header"
    # An error is followed by the line of source that it is about.
    first = re.search(r"^.*\berror\b.*(\n.*){0,2}", errors, re.M | re.I)
    errors = first[0] if first else errors[:1000]
    matches = (name for name, pattern in _REASONS.items() if re.search(pattern, errors, re.I))
    return next(matches, "compile error")


def _error_output(finished: Finished) -> str:
    return finished.stderr or finished.stdout.decode(errors="backslashreplace")


def _require_room(scratch: Path, size: int) -> None:
    """Raise `OSError` unless `size` bytes can be written to the scratch folder.

    Only a trial can tell: a source can print a false message, and the free space ignores quotas.
    """
    try:
        with tempfile.TemporaryFile(dir=scratch) as file:
            os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise OSError(error.errno, error.strerror, str(scratch.parent)) from None
