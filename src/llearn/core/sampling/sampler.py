"""Run a user's command under the sampler, which is built from `native/`, and read its samples.

The sampler writes a perf.data file, and prints a `Usage` as JSON.
"""

import hashlib
import platform
import signal
import time
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from llearn.core.errors import UserError
from llearn.core.llvm.toolchain import Toolchain
from llearn.core.process.confine import Access
from llearn.core.process.run import Finished, run_as_user, scratch_folder
from llearn.core.sampling.recording import FEWEST_SAMPLES, Recording
from llearn.core.store.cache import cache_home, cached
from llearn.core.text import harmless
lazy from llearn.core.sampling.perf_data import read_samples

_SOURCES = Path(__file__).with_name("native")
_REFUSED, _TIMED_OUT = 3, 4
_CANNOT_EXECUTE, _NOT_FOUND, _SIGNALLED = 126, 127, 128
_ERROR_LINES = 10


class Usage(msgspec.Struct):
    """How a command ended, and what it used."""

    method: str
    """How it was sampled, or nothing if it was only timed."""
    status: int
    """The shell's exit status, or minus the signal that ended it."""
    seconds: float
    user_seconds: float
    kernel_seconds: float
    peak_bytes: int
    left_running: int
    """How many processes had to be killed because they outlived the shell."""


@dataclass(frozen=True)
class Watch:
    """How to run and sample a command."""

    period_ns: int | None = None
    """The time between samples, if not the sampler's own. With 0, the command is only timed."""
    has_stacks: bool = True
    """Without them a sample is cheap, and is only taken if the system allows perf events."""
    printed: Path | None = None
    """A file for the command's standard output."""
    seconds: float | None = None
    cpu: int | None = None
    access: Access | None = None

    def options(self) -> list[str]:
        values = {"-p": self.period_ns, "-o": self.printed, "-t": self.seconds, "-c": self.cpu}
        options = [f"{option}{value}" for option, value in values.items() if value is not None]
        return options if self.has_stacks else [*options, "-f"]


@dataclass(frozen=True)
class Watched:
    """A command that has run."""

    usage: Usage | None
    """None if it ran out of time."""
    errors: str
    """The end of its standard error."""
    samples_file: Path

    def recording(self) -> Recording:
        """Read its samples, however few."""
        return read_samples(self.samples_file, time.time_ns() - time.monotonic_ns())


def build_sampler(toolchain: Toolchain) -> Path:
    """Get the sampler from the cache, building it first if it is not there."""
    files = sorted(_SOURCES.glob("*.[ch]"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
    sources = [file for file in files if file.suffix == ".c"]
    flags = ["-O2", "-D_GNU_SOURCE", "-fPIE", "-pie", *toolchain.linking_flags]
    path = cache_home() / "samplers" / f"{platform.machine()}-{digest}"
    return cached(path, lambda new: toolchain.ask("clang", *flags, *sources, "-o", new))


def watch_command(command: str, sampler: Path, folder: Path, watch: Watch) -> Watched:
    """Run a shell command under the sampler, which keeps its samples in a folder."""
    file = folder / "perf.data"
    finished = run_as_user([sampler, *watch.options(), file, command], watch.access)
    usage = None if finished.status == _TIMED_OUT else _read_usage(finished)
    return Watched(usage, finished.stderr, file)


def sample_command(command: str, toolchain: Toolchain) -> Recording:
    """Run a shell command to its end, and sample every thread and process that it starts."""
    if not command.strip():
        raise UserError("The command to run is empty.", "Give one, such as './program input'.")
    sampler = build_sampler(toolchain)
    with scratch_folder() as folder:
        watched = watch_command(command, sampler, folder, Watch())
        summary = watched.usage
        assert summary
        if summary.status:
            raise command_failed(command, summary.status, watched.errors)
        recording = watched.recording()
    if recording.samples < FEWEST_SAMPLES:
        raise _too_short(command, summary, recording.samples)
    return replace(
        recording,
        method=summary.method,
        command=command,
        seconds=summary.seconds,
        user_seconds=summary.user_seconds,
        kernel_seconds=summary.kernel_seconds,
        notes=(*recording.notes, *_notes(summary)),
    )


def _read_usage(finished: Finished) -> Usage:
    if finished.ok:
        return msgspec.json.decode(finished.stdout, type=Usage)
    reason = finished.stdout.decode(errors="replace").strip() or f"status {finished.status}"
    if finished.status == _REFUSED:
        raise UserError(
            f"This system does not let a program be sampled ({reason}).",
            "Allow perf events with `sysctl kernel.perf_event_paranoid=2`, or in Docker with "
            "`--cap-add PERFMON`. Or run `perf record` where it is allowed, and use its file.",
        )
    raise UserError(
        f"The sampler stopped before the run was over ({reason}).",
        "Check the free memory and the space for temporary files, then run the command again.",
    )


def _notes(summary: Usage) -> list[str]:
    notes = []
    if summary.method == "ptrace":
        notes.append("This system refuses perf events, so the run was sampled with ptrace.")
    if summary.left_running:
        notes.append("Processes that were still running when the command ended were stopped.")
    return notes


def command_failed(command: str, status: int, errors: str) -> UserError:
    """The error for a shell command that ended with a status other than 0."""
    ending = f"ended with status {status}"
    remedy = "Make it succeed, or append `|| true` to it if that status is expected."
    # The shell reports a child's fatal signal as a status.
    number = -status if status < 0 else status - _SIGNALLED
    if number in signal.Signals:
        death = f"{signal.Signals(number).name} ({signal.strsignal(number)})"
        ending = f"was killed by {death}" if status < 0 else f"{ending}, which stands for {death}"
    elif status == _NOT_FOUND:
        ending += ", which means that a program or a library was not found"
        remedy = f"Check its name. It runs in {Path.cwd()}, and a program there needs `./`."
    elif status == _CANNOT_EXECUTE:
        ending += ", which means that a file could not be executed"
        remedy = "Check that the file is a program for this machine, and that you may execute it."
    tail = harmless("\n".join(errors.strip().splitlines()[-_ERROR_LINES:]))
    return UserError(f"`{command}` {ending}." + (f" It printed:\n{tail}" if tail else ""), remedy)


def _too_short(command: str, summary: Usage, samples: int) -> UserError:
    busy = summary.user_seconds + summary.kernel_seconds
    usage = f"{busy:.3f} s of CPU time"
    count = f"which gave {samples} of the {FEWEST_SAMPLES} samples that are needed"
    if summary.seconds > max(4 * busy, 0.25):
        return UserError(
            f"`{command}` mostly waited: in {summary.seconds:.1f} s it used {usage}, {count}.",
            "Give it a second or more of computing to do. "
            "If a server does the work, have the command start that too.",
        )
    if summary.kernel_seconds > max(4 * summary.user_seconds, 0.1):
        usage += ", nearly all in the kernel"
    return UserError(
        f"`{command}` is too short to tell where its time goes: it used {usage}, {count}.",
        "Give it a larger input, or repeat it: `for i in $(seq 100); do COMMAND; done`. "
        "Aim for a second or more.",
    )
