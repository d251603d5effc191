"""Confine a process to a few folders and off the network, with Linux's Landlock and seccomp.

Neither needs privileges. Both restrict the calling thread and its children irreversibly, so each
process is started from a new thread.
"""

import ctypes
import errno
import functools
import os
import platform
import stat
import struct
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from llearn.core.errors import UserError

SYSTEM_LIBRARIES = tuple(map(Path, ("/usr/lib", "/usr/lib64", "/lib", "/lib64")))
# Debian keeps the headers for other targets in folders such as /usr/aarch64-linux-gnu.
_CROSS_HEADERS = sorted(Path("/usr").glob("*-*-*/include"))
SYSTEM_HEADERS = (Path("/usr/include"), Path("/usr/local/include"), *_CROSS_HEADERS)
_SYSTEM_FILES = (*SYSTEM_HEADERS, Path("/etc/ld.so.cache"), Path("/dev/urandom"))

# From linux/landlock.h, linux/prctl.h, linux/seccomp.h and linux/filter.h.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_MAKE_DEVICES = 1 << 6 | 1 << 11
_RIGHTS_IN_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}
_LATEST_RIGHTS = 16
_SCOPES, _FIRST_VERSION_WITH_SCOPES = 3, 6  # No signals or abstract sockets to outsiders.
_SET_SECCOMP, _SET_NO_NEW_PRIVILEGES, _FILTER_MODE = 22, 38, 2
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_IO_URING_SETUP, _FIRST_X32_CALL = 425, 0x40000000
_OPENAT2, _AND = 437, 0x54
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16


class _SystemCalls(NamedTuple):
    """One architecture's numbers for the calls that Landlock does not govern."""

    architecture: int
    socket: int
    truncate: int
    opens: dict[int, int]
    """Each call that opens a file, with the index of its flags argument."""
    attributes: tuple[int, ...]
    """The calls that change a file's mode, owner, times or extended attributes."""


_NEWER_ATTRIBUTE_CALLS = (452, 463, 466, 469)
_SYSTEM_CALLS = {
    "x86_64": _SystemCalls(
        0xC000003E,
        41,
        76,
        {2: 1, 257: 2},
        (90, 91, 92, 93, 94, 132, 188, 189, 190, 197, 198, 199, 235, 260, 261, 268, 280),
    ),
    "aarch64": _SystemCalls(
        0xC00000B7, 198, 45, {56: 2}, (5, 6, 7, 14, 15, 16, 52, 53, 54, 55, 88)
    ),
}

_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Access:
    """What a process may touch, beside the system's headers and libraries."""

    read: tuple[Path, ...] = ()
    execute: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()


@functools.cache
def landlock_version() -> int:
    """The kernel's Landlock ABI version, or 0 if processes cannot be confined here."""
    if platform.system() != "Linux" or platform.machine() not in _SYSTEM_CALLS:
        return 0
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)))


def require_confinement() -> None:
    """Stop unless compilers can be confined."""
    if not landlock_version():
        raise UserError(
            "This system has no Landlock, so a source file could have a compiler read your files.",
            "Use Linux 5.13 or later with Landlock on or, for code that you trust, --unconfined.",
        )


def installed_parts(prefix: Path) -> tuple[Path, ...]:
    """The folders that an installed compiler needs.

    The prefix itself may be `/usr` or a home folder, which must not be readable as a whole.
    """
    if prefix in (Path("/"), Path("/usr")):
        return (prefix / "libexec",)
    parts = (prefix / name for name in ("bin", "lib", "lib64", "libexec", "include"))
    return (*parts, *prefix.glob("*-conda-linux-gnu"))


def start_confined[Result](access: Access, start: Callable[[], Result]) -> Result:
    """Call `start` so that the process which it starts is confined."""
    require_confinement()

    def confine_and_start() -> Result:
        _check(_libc.prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
        _restrict_files(access)
        _restrict_calls()
        return start()

    with ThreadPoolExecutor(1) as own_thread:
        return own_thread.submit(confine_and_start).result()


def _restrict_files(access: Access) -> None:
    version = landlock_version()
    every_right = (1 << _RIGHTS_IN_VERSION.get(version, _LATEST_RIGHTS)) - 1
    scopes = _SCOPES if version >= _FIRST_VERSION_WITH_SCOPES else 0
    handled = struct.pack("QQQ", every_right, 0, scopes)
    ruleset = _check(_libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    try:
        reading = _READ_FILE | _READ_FOLDER
        _allow(ruleset, (*access.read, *_SYSTEM_FILES), reading)
        _allow(ruleset, (*access.execute, *SYSTEM_LIBRARIES), reading | _EXECUTE)
        writing = every_right & ~(_EXECUTE | _MAKE_DEVICES)
        _allow(ruleset, (*access.write, Path(os.devnull)), writing)
        _check(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    finally:
        os.close(ruleset)


def _allow(ruleset: int, paths: Iterable[Path], rights: int) -> None:
    for path in paths:
        try:
            descriptor = os.open(path, os.O_PATH | os.O_CLOEXEC)
        except OSError:
            continue  # What is not there cannot be read anyway.
        try:
            is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
            # Landlock rejects a rule that gives a file the rights of a folder.
            rule = struct.pack("=Qi", rights if is_folder else rights & _FILE_RIGHTS, descriptor)
            _check(_libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0))
        finally:
            os.close(descriptor)


def _restrict_calls() -> None:
    program = _filter_program()
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    _check(_libc.prctl(_SET_SECCOMP, ctypes.c_ulong(_FILTER_MODE), header))


@functools.cache
def _filter_program() -> list[tuple[int, int, int, int]]:
    """Build the seccomp filter for what Landlock leaves open.

    That is sockets, changes to files' attributes and, before ABI 3, truncation. Each BPF
    instruction is an operation, the jumps to take if it is true and if it is false, and an operand.
    """
    calls = _SYSTEM_CALLS[platform.machine()]
    deny = (_RETURN, 0, 0, _FAIL_WITH | errno.EACCES)
    allow = (_RETURN, 0, 0, _ALLOW)
    program = [(_LOAD, 0, 0, _ARCHITECTURE_OFFSET), (_IF_EQUAL, 1, 0, calls.architecture), deny]
    program += [(_LOAD, 0, 0, _NUMBER_OFFSET), (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL), deny]
    errors = dict.fromkeys((calls.socket, _IO_URING_SETUP, calls.truncate), errno.EACCES)
    # Compilers set these on their own outputs, so the calls do nothing and report no error.
    errors |= dict.fromkeys((*calls.attributes, *_NEWER_ATTRIBUTE_CALLS), 0)
    # A filter cannot see this call's flags, and its callers fall back on the older one.
    errors[_OPENAT2] = errno.ENOSYS
    for number, error in errors.items():
        program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _FAIL_WITH | error)]
    for number, flags_index in calls.opens.items():
        # Opening a file to read it and to truncate it takes only the right to read.
        check = [
            (_LOAD, 0, 0, _ARGUMENTS_OFFSET + 8 * flags_index),
            (_AND, 0, 0, os.O_ACCMODE | os.O_TRUNC),
            (_IF_EQUAL, 1, 0, os.O_RDONLY | os.O_TRUNC),
            (_IF_EQUAL, 0, 1, os.O_ACCMODE | os.O_TRUNC),
            deny,
            allow,
        ]
        program += [(_IF_EQUAL, 0, len(check), number), *check]
    return [*program, allow]


def _check(result: int) -> int:
    if result < 0:
        raise UserError(
            f"The system refused to confine a compiler: {os.strerror(ctypes.get_errno())}.",
            "For code that you trust, pass --unconfined.",
        )
    return result
