"""A user's command that runs a program, and what it gives: its status, its output and its files."""

import hashlib
import os
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from llearn.core import UserError
from llearn.core.sampling.sampler import Usage, Watch, Watched, command_failed, watch_command
from llearn.policy.evaluate.written_files import digest_of, stamp_of, stamps_near

PROGRAM = "{program}"
_EXAMPLE = "Give a command such as --run '{program} input.txt'."
_PRINTED, _ERRORS = "standard output", "standard error"
_REFERENCE_RUNS, _SECONDS_FOR_REFERENCE_RUNS = 3, 0.5
_FIRST_STATUS_OF_THE_SHELL, _SECONDS_OF_A_FALSE_START = 126, 0.02


def check_command(command: str) -> None:
    """Refuse a command that the shell could not read, or that has no place for the program."""
    try:
        shlex.split(command)
    except ValueError as error:
        raise UserError(f"Cannot read --run: {error}.", _EXAMPLE) from None
    if PROGRAM not in command:
        raise UserError(f"`{command}` does not say where the program goes.", _EXAMPLE)


def place(program: bytes, folder: Path) -> Path:
    """Write a program to a folder of its own."""
    folder.mkdir(exist_ok=True)
    path = folder.resolve() / "program"  # That is how the kernel names it in samples.
    # A new file gets other pages of memory, whose places in the caches can be worth a percent.
    path.unlink(missing_ok=True)
    path.write_bytes(program)
    path.chmod(0o755)
    return path


@dataclass(frozen=True)
class Run:
    """One run of a command."""

    watched: Watched
    program: Path
    outputs: dict[str, str]
    """A digest of each stream, and of each file that it wrote."""


@dataclass(frozen=True)
class Workload:
    """A shell command, with what it gives for the plain program."""

    command: str
    sampler: Path
    usages: tuple[Usage, ...] = ()
    """Of the plain program's runs."""
    files: tuple[Path, ...] = ()
    """The files that each of those wrote."""
    expected: dict[str, str] = field(default_factory=dict)
    """The outputs that were the same in all of them."""
    launcher: tuple[str, ...] = ()
    """A program and its arguments, such as valgrind's, that is to start the shell."""

    @classmethod
    def learn(cls, command: str, program: bytes, sampler: Path, folder: Path) -> Self:
        """Run the plain program a few times."""
        workload, runs = cls(command, sampler), list[Run]()
        while len(runs) < _REFERENCE_RUNS:
            before = stamps_near(command, folder)
            run = workload.run(program, folder, Watch(period_ns=0))
            usage = run.watched.usage
            assert usage
            is_a_false_start = usage.status and usage.seconds < _SECONDS_OF_A_FALSE_START
            if is_a_false_start or not 0 <= usage.status < _FIRST_STATUS_OF_THE_SHELL:
                raise command_failed(command, usage.status, run.watched.errors)
            written = [
                file
                for file, stamp in stamps_near(command, folder).items()
                if before.get(file) != stamp
            ]
            files = tuple(file for file in written if not runs or file in workload.files)
            runs.append(replace(run, outputs=run.outputs | {str(f): digest_of(f) for f in files}))
            workload = replace(workload, files=files, usages=(*workload.usages, usage))
            if len(runs) > 1 and usage.seconds > _SECONDS_FOR_REFERENCE_RUNS:
                break
        expected = {
            name: digest
            for name, digest in runs[0].outputs.items()
            if all(run.outputs.get(name) == digest for run in runs)
        }
        return replace(workload, expected=expected)

    @property
    def seconds(self) -> float:
        return min(usage.seconds for usage in self.usages)

    @property
    def is_repeatable(self) -> bool:
        """Whether the plain program prints the same and ends the same each time."""
        return _PRINTED in self.expected and len({usage.status for usage in self.usages}) == 1

    @property
    def unchecked_files(self) -> list[Path]:
        """The files that it writes with other contents each time."""
        return [file for file in self.files if str(file) not in self.expected]

    @property
    def is_silent(self) -> bool:
        """Whether there is nothing but its status to check a program by."""
        return set(self.expected.values()) <= {hashlib.sha256().hexdigest()}

    def run(self, program: bytes, folder: Path, watch: Watch) -> Run:
        """Run the command on a program, which is written to a folder."""
        return self.run_placed(place(program, folder), watch)

    def run_placed(self, path: Path, watch: Watch) -> Run:
        """Run the command on a program that `place` has written."""
        folder, printed = path.parent, path.with_name("printed")
        stamps = [stamp_of(file) for file in self.files]
        command = self.command.replace(PROGRAM, shlex.quote(str(path)))
        if self.launcher:
            command = shlex.join([*self.launcher, "sh", "-c", command])
        watched = watch_command(command, self.sampler, folder, replace(watch, printed=printed))
        streams = {_PRINTED: printed.read_bytes(), _ERRORS: watched.errors.encode()}
        # A program may print its own name.
        outputs = {
            name: hashlib.sha256(text.replace(os.fsencode(folder), b"")).hexdigest()
            for name, text in streams.items()
        }
        for file, stamp in zip(self.files, stamps, strict=True):
            if stamp_of(file) != stamp:
                outputs[str(file)] = digest_of(file)
        return Run(watched, path, outputs)

    def fault_of(self, run: Run) -> str | None:
        """How a run differs from the plain program's, if it does."""
        if not (usage := run.watched.usage):
            return "hung"
        if usage.status not in {each.status for each in self.usages}:
            is_signal = not 0 <= usage.status < _FIRST_STATUS_OF_THE_SHELL
            return "crashed" if is_signal else "gave another status"
        if not self.expected.items() <= run.outputs.items():
            return "gave other output"
        return None
