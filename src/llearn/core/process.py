"""The one way to run another program: limited, with a clean environment, and leaving no orphan."""

import contextlib
import math
import os
import resource
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path

from llearn.core.errors import UserError

_POLL_SECONDS = 0.1
_thread = threading.local()

Argument = str | Path


@dataclass(frozen=True)
class Limits:
    """What one process may use."""

    seconds: float = 600
    memory_bytes: int = 8 << 30

    def __post_init__(self) -> None:
        if not 0 < self.seconds < 1e7:
            raise UserError(f"{self.seconds:g} s is no time limit.", "Give --timeout in seconds.")


DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class Finished:
    """What a process left behind."""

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
) -> Finished:
    """Run a command to its end or its limits. It sees none of the user's environment."""
    with tempfile.TemporaryFile() as input_file:
        input_file.write(stdin)
        input_file.seek(0)
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env={"PATH": os.defpath, "LC_ALL": "C", **(env or {})},
            stdin=input_file,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    with process:
        try:
            _impose(limits, process.pid)
            return _wait(process, limits.seconds)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a folder for a process's files, and remove it afterwards."""
    with tempfile.TemporaryDirectory(prefix="llearn-") as name:
        yield Path(name)


def cancel_when(event: threading.Event) -> None:
    """Have every `run` on this thread kill its process and raise once `event` is set."""
    _thread.cancelled = event


def _impose(limits: Limits, pid: int) -> None:
    # The limit on processor time still holds if we are killed and cannot keep the deadline.
    wanted = {
        resource.RLIMIT_CPU: 2 * math.ceil(limits.seconds),
        resource.RLIMIT_DATA: limits.memory_bytes,
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in wanted.items():
        # The process may have ended already, or have inherited a tighter limit.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            resource.prlimit(pid, kind, (limit, limit))


def _wait(process: subprocess.Popen[bytes], seconds: float) -> Finished:
    deadline = time.monotonic() + seconds
    cancelled = getattr(_thread, "cancelled", None)
    while (left := deadline - time.monotonic()) > 0:
        if cancelled and cancelled.is_set():
            raise CancelledError
        with contextlib.suppress(subprocess.TimeoutExpired):
            stdout, stderr = process.communicate(timeout=min(left, _POLL_SECONDS))
            return Finished(process.returncode, stdout, stderr.decode(errors="backslashreplace"))
    message = f"Stopped after {seconds:g} s. Allow more with --timeout."
    return Finished(-signal.SIGKILL, b"", message, timed_out=True)
