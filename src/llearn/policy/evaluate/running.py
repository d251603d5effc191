"""Run two builds of a program, and say whether they differ by more than noise."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
lazy from scipy.stats import t as student

from llearn.core import UserError
from llearn.core.process.run import Finished, run
from llearn.policy.evaluate.comparison import Pair

_FEWEST_RUNS, _MOST_RUNS, _SECONDS = 5, 31, 10
_LINES_OF_A_REASON = 6
_EXAMPLE = "Give a command such as --run '{program} input.txt'."


@dataclass(frozen=True)
class Runs:
    """One command, with each build."""

    same_output: bool | None
    """None if the plain program's own output varies."""
    seconds: Pair
    """The medians."""
    saving: tuple[float, float]
    """A 95% interval for the share of time saved."""
    within_noise: bool
    instructions: Pair | None = None
    """Counted by cachegrind, if valgrind is installed."""
    data_references: Pair | None = None
    why_not_counted: str = ""


def check_command(command: str) -> list[str]:
    """Split a command in which `{program}` stands for the program."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UserError(f"Cannot read --run: {error}.", _EXAMPLE) from None
    if "{program}" not in command:
        raise UserError("--run does not say where the program goes.", _EXAMPLE)
    return words


def compare_runs(command: str, plain: Path, other: Path) -> Runs:
    """Run two programs in turn, so that a change in the machine's load falls on both."""
    programs = [
        _Program(check_command(command), p, plain.parent / "run" / p.name) for p in (plain, other)
    ]
    first, again, tuned = (programs[index].run() for index in (0, 0, 1))
    if not first.ok:
        raise UserError(f"{command} failed without the policy:\n{first.stderr[-2000:]}", _EXAMPLE)
    same_output = tuned.ok and (
        tuned.stdout == first.stdout if again.stdout == first.stdout else None
    )
    times: list[list[float]] = []
    while len(times) < _FEWEST_RUNS or (len(times) < _MOST_RUNS and np.sum(times) < _SECONDS):
        order = 1 if len(times) % 2 else -1
        times.append([program.seconds() for program in programs[::order]][::order])
    low, high = saving_interval(times)
    seconds = Pair(*np.median(times, axis=0).tolist())
    runs = Runs(same_output, seconds, (low, high), low <= 0 <= high)
    try:
        before, after = (program.counts() for program in programs)
    except _NotCountedError as error:
        return replace(runs, why_not_counted=str(error))
    return replace(
        runs, instructions=Pair(before[0], after[0]), data_references=Pair(before[1], after[1])
    )


def saving_interval(times: Sequence[Sequence[float]]) -> tuple[float, float]:
    """A 95% interval for the share of time saved, from pairs of seconds before and after."""
    log_ratios = np.diff(np.log(times))[:, 0]
    count, mean = len(log_ratios), log_ratios.mean()
    margin = student.ppf(0.975, count - 1) * log_ratios.std(ddof=1) / np.sqrt(count)
    return float(-np.expm1(mean + margin)), float(-np.expm1(mean - margin))


class _NotCountedError(Exception):
    pass


@dataclass(frozen=True)
class _Program:
    """One build. Each runs from the same `place`, since a program may print its own name."""

    command: list[str]
    file: Path
    place: Path

    def run(self, *launcher: str) -> Finished:
        return self._start(launcher, self._placed())

    def seconds(self) -> float:
        words = self._placed()
        start = time.perf_counter()
        self._start((), words)
        return time.perf_counter() - start

    def counts(self) -> list[int]:
        """Its instructions and its data references."""
        if not shutil.which("valgrind"):
            raise _NotCountedError("That needs valgrind.")
        options = ["--tool=cachegrind", "--cache-sim=yes", "--trace-children=yes"]
        told = self.run("valgrind", *options, f"--cachegrind-out-file={self.place}.counts").stderr
        found = (re.findall(rf"== {kind} +refs: +([\d,]+)", told) for kind in "ID")
        counts = [sum(int(count.replace(",", "")) for count in own) for own in found]
        if not all(counts):
            lines = re.sub(r"(?m)^(==|--)\d+(==|--) ?", "", told).strip().splitlines()
            raise _NotCountedError(f"valgrind said: {' '.join(lines[-_LINES_OF_A_REASON:])}")
        return counts

    def _placed(self) -> list[str]:
        self.place.parent.mkdir(exist_ok=True)
        self.place.unlink(missing_ok=True)
        self.place.hardlink_to(self.file)
        return [word.replace("{program}", str(self.place)) for word in self.command]

    @staticmethod
    def _start(launcher: tuple[str, ...], words: list[str]) -> Finished:
        try:
            return run([*launcher, *words], env=os.environ)
        except OSError as error:
            raise UserError(f"Cannot run {words[0]}: {error.strerror}.", _EXAMPLE) from None
