"""Run two builds of a program, and say whether they differ by more than noise."""

import os
import re
import shlex
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from llearn.core import UserError
from llearn.core.process import Finished, run
from llearn.policy.comparison import Pair

_FEWEST_RUNS, _MOST_RUNS, _SECONDS = 5, 31, 10
_EXAMPLE = "Give a command such as --run '{program} input.txt'."


@dataclass(frozen=True)
class Runs:
    """One command, with each build."""

    same_output: bool
    seconds: Pair
    """The medians."""
    saving: tuple[float, float]
    """A 95% interval for the share of time saved."""
    within_noise: bool
    instructions: Pair | None
    """Counted by cachegrind, if valgrind is installed."""
    data_references: Pair | None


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
    """Take turns, so that a change in the machine's load falls on both."""
    from scipy.stats import t as student

    commands = [
        [w.replace("{program}", str(p)) for w in check_command(command)] for p in (plain, other)
    ]
    outputs = [_run(words).stdout for words in commands]
    times: list[list[float]] = []
    while len(times) < _FEWEST_RUNS or (len(times) < _MOST_RUNS and np.sum(times) < _SECONDS):
        order = 1 if len(times) % 2 else -1
        times.append([_seconds(words) for words in commands[::order]][::order])
    logs = np.diff(np.log(times))[:, 0]
    margin = student.ppf(0.975, len(logs) - 1) * logs.std(ddof=1) / np.sqrt(len(logs))
    low, high = (-np.expm1(logs.mean() + np.array([margin, -margin]))).tolist()
    counts = (
        [_counts(words, plain.parent) for words in commands] if shutil.which("valgrind") else []
    )
    instructions, references = [Pair(*pair) for pair in zip(*counts, strict=False)] or (None, None)
    seconds, is_noise = Pair(*np.median(times, axis=0).tolist()), low <= 0 <= high
    return Runs(outputs[0] == outputs[1], seconds, (low, high), is_noise, instructions, references)


def _run(words: list[str]) -> Finished:
    try:
        finished = run(words, env=os.environ)
    except OSError as error:
        raise UserError(f"Cannot run {words[0]}: {error.strerror}.", _EXAMPLE) from None
    if not finished.ok:
        raise UserError(f"{shlex.join(words)} failed:\n{finished.stderr[-2000:]}", _EXAMPLE)
    return finished


def _seconds(words: list[str]) -> float:
    start = time.perf_counter()
    _run(words)
    return time.perf_counter() - start


def _counts(words: list[str], folder: Path) -> list[int]:
    options = ["--tool=cachegrind", "--cache-sim=yes", "--trace-children=yes"]
    options.append(f"--cachegrind-out-file={folder}/counts")
    told = run(["valgrind", *options, *words], env=os.environ).stderr.replace(",", "")
    counts = [sum(map(int, re.findall(rf"== {kind} +refs: +(\d+)", told))) for kind in "ID"]
    return counts if all(counts) else []
