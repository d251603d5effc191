"""Hold a process to a few folders and off the network, with Linux's Landlock and seccomp.

Neither needs privileges. Both bind the calling thread and whatever it starts, for good, so each
process is started from a thread of its own.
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

from llearn.core.errors import UserError

SYSTEM_LIBRARIES = tuple(map(Path, ("/usr/lib", "/usr/lib64", "/lib", "/lib64")))
_SYSTEM_FILES = tuple(
    map(Path, ("/usr/include", "/usr/local/include", "/etc/ld.so.cache", "/dev/urandom"))
)

# From linux/landlock.h, linux/prctl.h, linux/seccomp.h and linux/filter.h.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_RIGHTS_IN_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}
_LATEST_RIGHTS = 16
_SCOPES, _FIRST_VERSION_WITH_SCOPES = 3, 6  # No signals or abstract sockets to outsiders.
_SET_SECCOMP, _SET_NO_NEW_PRIVILEGES, _FILTER_MODE = 22, 38, 2
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_IO_URING_SETUP, _FIRST_X32_CALL = 425, 0x40000000
_ARCHITECTURE_AND_SOCKET = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}

_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Access:
    """What a process may touch, beside the system's headers and libraries."""

    read: tuple[Path, ...] = ()
    execute: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()


@functools.cache
def landlock_version() -> int:
    """The kernel's version of Landlock, or 0 if confinement is not to be had."""
    if platform.system() != "Linux" or platform.machine() not in _ARCHITECTURE_AND_SOCKET:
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
    """The folders of an installation. A prefix may be `/usr` or a home, so not all of it."""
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
        _forbid_sockets()
        return start()

    with ThreadPoolExecutor(1) as own_thread:
        return own_thread.submit(confine_and_start).result()


def _restrict_files(access: Access) -> None:
    version = landlock_version()
    every_right = (1 << _RIGHTS_IN_VERSION.get(version, _LATEST_RIGHTS)) - 1
    handled = struct.pack("QQQ", every_right, 0, _SCOPES * (version >= _FIRST_VERSION_WITH_SCOPES))
    ruleset = _check(_libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    try:
        reading = _READ_FILE | _READ_FOLDER
        _allow(ruleset, (*access.read, *_SYSTEM_FILES), reading)
        _allow(ruleset, (*access.execute, *SYSTEM_LIBRARIES), reading | _EXECUTE)
        _allow(
            ruleset, (*access.write, Path(os.devnull)), every_right & ~(_EXECUTE | _MAKE_DEVICES)
        )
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
            fitting = -1 if is_folder else _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
            rule = struct.pack("=Qi", rights & fitting, descriptor)
            _check(_libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0))
        finally:
            os.close(descriptor)


def _forbid_sockets() -> None:
    """Landlock's own rules for the network cover TCP alone."""
    architecture, socket = _ARCHITECTURE_AND_SOCKET[platform.machine()]
    # Each is an operation, how far to jump if it holds and if not, and an operand.
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 5, architecture),
        (_LOAD, 0, 0, 0),
        (_IF_AT_LEAST, 3, 0, _FIRST_X32_CALL),
        (_IF_EQUAL, 2, 0, socket),
        (_IF_EQUAL, 1, 0, _IO_URING_SETUP),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _FAIL_WITH | errno.EACCES),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    _check(_libc.prctl(_SET_SECCOMP, ctypes.c_ulong(_FILTER_MODE), header))


def _check(result: int) -> int:
    if result < 0:
        raise UserError(
            f"The system refused to confine a compiler: {os.strerror(ctypes.get_errno())}.",
            "For code that you trust, pass --unconfined.",
        )
    return result
