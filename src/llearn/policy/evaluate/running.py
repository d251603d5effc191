"""Run two builds of a program, and say whether they differ by more than noise."""

import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from llearn.core import Toolchain
from llearn.core.process.run import scratch_folder
from llearn.core.sampling.sampler import Watch, build_sampler
from llearn.policy.evaluate.comparison import Pair
from llearn.policy.evaluate.lane import Lane
from llearn.policy.evaluate.match import Match
from llearn.policy.evaluate.workload import Workload

_SECONDS = 10
_LINES_OF_A_REASON = 6


@dataclass(frozen=True)
class Runs:
    """One command, with each build."""

    same_output: bool | None
    """None if the plain program's own output varies."""
    seconds: Pair | None = None
    """The geometric means, as `Gain` has them. A program that does something else is not timed."""
    saving: tuple[float, float] | None = None
    """A 95% interval for the share of time saved."""
    within_noise: bool = True
    instructions: Pair | None = None
    """Counted by cachegrind, if valgrind is installed."""
    data_references: Pair | None = None
    why_not_counted: str = ""


def compare_runs(command: str, plain: bytes, other: bytes, toolchain: Toolchain) -> Runs:
    """Race two programs, compare their output, and count what they execute."""
    with scratch_folder() as folder:
        workload = Workload.learn(command, plain, build_sampler(toolchain), folder / "0")
        # A policy for size may make a program many times slower.
        match = Match.run(Lane([workload], plain, folder, slowdown=100), [plain, other], _SECONDS)
        if match.fault(1):
            return Runs(same_output=False)
        gain = match.gain(1)
        saving = 1 - 1 / (1 + gain.low), 1 - 1 / (1 + gain.high)
        same_output = workload.is_repeatable or None
        runs = Runs(same_output, Pair(gain.before, gain.after), saving, gain.is_within_noise)
        try:
            before, after = (_counts(workload, program, folder) for program in (plain, other))
        except _NotCountedError as error:
            return replace(runs, why_not_counted=str(error))
    return replace(
        runs, instructions=Pair(before[0], after[0]), data_references=Pair(before[1], after[1])
    )


class _NotCountedError(Exception):
    pass


def _counts(workload: Workload, program: bytes, folder: Path) -> list[int]:
    """A program's instructions and its data references, with those of the rest of its command."""
    if not shutil.which("valgrind"):
        raise _NotCountedError("That needs valgrind.")
    logs = folder / "valgrind"
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir()
    words = ["valgrind", "--tool=cachegrind", "--cache-sim=yes", "--trace-children=yes"]
    words += [f"--cachegrind-out-file={logs}/counts", f"--log-file={logs}/%p.log"]
    run = replace(workload, launcher=tuple(words)).run(program, folder / "0", Watch(period_ns=0))
    told = "".join(log.read_text(errors="replace") for log in sorted(logs.glob("*.log")))
    found = (re.findall(rf"== {kind} +refs: +([\d,]+)", told) for kind in "ID")
    counts = [sum(int(count.replace(",", "")) for count in own) for own in found]
    if not all(counts) or workload.fault_of(run) not in (None, "gave other output"):
        lines = (
            re.sub(r"(?m)^(==|--)\d+(==|--) ?", "", told + run.watched.errors).strip().splitlines()
        )
        raise _NotCountedError(f"valgrind said: {' '.join(lines[-_LINES_OF_A_REASON:])}")
    return counts
