"""The one way to run another program: limited, with a clean environment, and leaving no orphan."""

import contextlib
import ctypes
import fcntl
import math
import os
import resource
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from llearn.core.errors import UserError
from llearn.core.process.confine import Access, start_confined

_POLL_MILLISECONDS = 100
_LARGEST_FILE_BYTES = 1 << 30
_MOST_ERROR_BYTES = 1 << 18
_ERROR_TAIL_BYTES, _PIPE_BYTES = 1 << 12, 1 << 20
_PAUSE_SECONDS, _SECONDS_TO_STOP = 0.005, 5
_MACHINE_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
_SHARE_OF_A_CORE_BYTES = _MACHINE_BYTES * 3 // 4 // (os.cpu_count() or 1)
_thread = threading.local()
# conda-forge builds Python against an old C library, so its `os` lacks these two calls.
_libc = ctypes.CDLL(None, use_errno=True)
_PIDFD_OPEN, _CLOSE_ON_EXEC = 434, 1

type Argument = str | Path


@dataclass(frozen=True)
class Limits:
    """What one process may use."""

    seconds: float = 600
    memory_bytes: int = min(max(_SHARE_OF_A_CORE_BYTES, 2 << 30), 8 << 30)
    confined: bool = True
    """Whether to enforce the `Access` that a process is given."""

    def __post_init__(self) -> None:
        if not 0 < self.seconds < 1e7:
            raise UserError(f"{self.seconds:g} s is no time limit.", "Give --timeout in seconds.")


DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class Finished:
    """The exit status and the output of a process."""

    status: int
    """The exit status, or minus the signal that ended it."""
    stdout: bytes
    stderr: str
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.status == 0


def run(
    command: Sequence[Argument],
    *,
    cwd: Path | None = None,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    limits: Limits = DEFAULT_LIMITS,
    access: Access | None = None,
) -> Finished:
    """Run a command until it ends or exceeds its limits, without the user's environment.

    Its standard streams are files and not pipes, so that the limit on a file's size holds for them
    too. Those files are in memory, so that it can still print an error when the disk is full.
    """
    with _file_in_memory() as input_file, _file_in_memory() as output, _file_in_memory() as errors:
        input_file.write(stdin)
        input_file.seek(0)

        def start() -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                command,
                cwd=cwd,
                env={"PATH": os.defpath, "LC_ALL": "C", **(env or {})},
                stdin=input_file,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )

        with start_confined(access, start) if access and limits.confined else start() as process:
            try:
                _impose(limits, process.pid)
                in_time = _wait(process.pid, limits.seconds)
            finally:
                # The leader is not yet reaped, so its number cannot have gone to another.
                os.killpg(process.pid, signal.SIGKILL)
        if not in_time:
            message = f"Stopped after {limits.seconds:.0f} s. Allow more with --timeout."
            return Finished(process.returncode, b"", message, timed_out=True)
        output.seek(0)
        errors.seek(0)
        stderr = errors.read(_MOST_ERROR_BYTES).decode(errors="backslashreplace")
        # A compiler of untrusted code prints only errors, so its standard output is capped too.
        stdout = output.read(_MOST_ERROR_BYTES if access else -1)
        return Finished(process.returncode, stdout, stderr)


def run_as_user(command: Sequence[Argument], access: Access | None = None) -> Finished:
    """Run a command with the user's environment and no limits, and keep the tail of its errors.

    If this is interrupted, the command gets SIGTERM and some time to end what it has started.
    """

    def start() -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    with (
        _file_in_memory() as output,
        start_confined(access, start) if access else start() as process,
    ):
        assert process.stderr
        try:
            errors = _read_tail(process.stderr.fileno(), process.pid)
        finally:
            os.kill(process.pid, signal.SIGTERM)
            with contextlib.suppress(CancelledError):
                _wait(process.pid, _SECONDS_TO_STOP)
            os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        return Finished(process.wait(), output.read(), errors.decode(errors="backslashreplace"))


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a folder for a process's files, and remove it afterwards."""
    with tempfile.TemporaryDirectory(prefix="llearn-") as name:
        yield Path(name).resolve()


def cancel_when(event: threading.Event) -> None:
    """Have every `run` on this thread kill its process and raise once `event` is set."""
    _thread.cancelled = event


def _file_in_memory() -> BinaryIO:
    descriptor = _libc.memfd_create(b"llearn", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return os.fdopen(descriptor, "r+b")


def _read_tail(pipe: int, pid: int) -> bytes:
    """Empty a pipe until a process has ended, without reaping it. Give the last bytes read."""
    with contextlib.suppress(PermissionError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    os.set_blocking(pipe, False)
    tail, has_ended = b"", False
    while not has_ended:
        # Waking for each line that the process prints would slow it down.
        has_ended = _wait(pid, 0)
        with contextlib.suppress(BlockingIOError):
            tail = (tail + os.read(pipe, _PIPE_BYTES))[-_ERROR_TAIL_BYTES:]
        time.sleep(_PAUSE_SECONDS)
    return tail


def _impose(limits: Limits, pid: int) -> None:
    # The limit on processor time still holds if we are killed and cannot keep the deadline.
    wanted = {
        resource.RLIMIT_CPU: 2 * math.ceil(limits.seconds),
        resource.RLIMIT_DATA: limits.memory_bytes,
        resource.RLIMIT_FSIZE: _LARGEST_FILE_BYTES,
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in wanted.items():
        # The process may have ended already, or have inherited a tighter limit.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            resource.prlimit(pid, kind, (limit, limit))


def _wait(pid: int, seconds: float) -> bool:
    """Wait for a process to end, without reaping it. False means that its time ran out."""
    deadline = time.monotonic() + seconds
    cancelled = getattr(_thread, "cancelled", None)
    with contextlib.ExitStack() as stack:
        ending, pause = select.poll(), 2
        # Linux has no pidfd before 5.3, and there this polls at short intervals instead.
        if (descriptor := _libc.syscall(_PIDFD_OPEN, pid, 0)) >= 0:
            stack.callback(os.close, descriptor)
            ending.register(descriptor, select.POLLIN)
            pause = _POLL_MILLISECONDS
        while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if cancelled and cancelled.is_set():
                raise CancelledError
            if time.monotonic() > deadline:
                return False
            ending.poll(pause)
    return True
