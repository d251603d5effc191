"""Tune the held-out programs of speed/ against the clock, and time them on other input.

    python benchmarks/speedups.py o3|profile SOURCES [--minutes N] [--programs NAME ...]
    python benchmarks/speedups.py no-choice [--runs N]

SOURCES has the libraries' sources, under projects/ and libraries/. The baseline `o3` is -O3, and
`profile` is -O3 -flto with a profile of the input for tuning. The tuner never sees the other input.
Each policy is judged apart from llearn's own timing: llearn-cc builds the program from clean, and
the two builds run in turn, against the wall clock.

`no-choice` counts how often `tune` claims a gain for a program whose time no compiler can change.
"""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

from speed_programs import SpeedProgram, speed_programs
from timing import LLEARN, run

from llearn.policy.evaluate.gain import gain_of

PAIRS = 40
# Each multiply and add waits for the last, and takes as long however the loop is arranged.
NO_CHOICE = """
#include <stdio.h>
int main(int count, char **words) {
  double x = 0.3 * count;
  for (int i = 0; i < 10000000; i++) x = x * x - 1.7;
  printf("%a\\n", x);
}
"""


def tune(path: Path, policy: Path, *options: object) -> dict:
    command = [LLEARN, "policy", "tune", path, "--goal=speed", "-o", policy, "--json", *options]
    return json.loads(run(command).stdout)["speed"]


def time_in_turn(plain: Path, tuned: Path, arguments: list[str]) -> list[tuple[float, float]]:
    """Pairs of wall times. Each build runs from a new file at the same path, and first as often."""
    path, outputs = plain.with_name("timed"), set()

    def seconds_of(program: Path) -> float:
        path.unlink(missing_ok=True)
        program.copy(path, preserve_metadata=True)
        start = time.perf_counter()
        outputs.add(run([path, *arguments]).stdout)
        return time.perf_counter() - start

    pairs = []
    for turn in range(PAIRS):
        seconds = {each: seconds_of(each) for each in (plain, tuned)[:: 1 if turn % 2 else -1]}
        pairs.append((seconds[plain], seconds[tuned]))
    if len(outputs) > 1:
        sys.exit(f"{tuned} prints something else than {plain}.")
    return pairs


def judge(program: SpeedProgram, baseline: str, minutes: float, scratch: Path) -> float:
    """Tune one program, print how it did, and give the ratio of its times."""
    flags = program.flags_with_profile(scratch) if baseline == "profile" else ["-O3"]
    policy, start = scratch / "policy.json", time.perf_counter()
    options = ["--link", program.link(flags), "--run", f"{{program}} {program.tuning}"]
    # The libraries' programs are not in the folders of their sources.
    options += ["--minutes", minutes, "--unconfined"]
    found = tune(program.database(flags, scratch), policy, *options)
    line = f"{program.name:14}{time.perf_counter() - start:4.0f} s{found['timed']:5} trials  "
    stock = "".join(f"  {each['flags']}: {each['gain']['speedup']:.1%}" for each in found["stock"])
    if not found["is_faster"]:
        print(f"{line}no gain claimed{stock}", flush=True)
        return 1
    plain = program.build(flags, scratch / "plain")
    tuned = program.build(flags, scratch / "tuned", policy)
    gain = gain_of(time_in_turn(plain, tuned, shlex.split(program.judging)))
    claim = f"claimed {found['gain']['speedup']:6.1%}"
    print(f"{line}{claim}, measured {gain.speedup:6.1%} ({gain.interval}){stock}", flush=True)
    return 1 + gain.speedup


def count_claims(runs: int, scratch: Path) -> None:
    (source := scratch / "chain.c").write_text(NO_CHOICE)
    claims = 0
    for seed in range(runs):
        options = ["--flags=-O3", "--link=llearn-cc", "--run={program}", "--minutes=0.25"]
        found = tune(source, scratch / "policy.json", *options, f"--seed={seed}")
        claims += found["is_faster"]
        print(f"{found['timed']} trials. {found['reason'] or found['gain']}", flush=True)
    print(f"A gain was claimed in {claims} of {runs} runs.")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("benchmark", choices=("o3", "profile", "no-choice"))
    parser.add_argument("sources", type=Path, nargs="?", default=Path())
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--programs", nargs="+")
    parser.add_argument("--runs", type=int, default=20)
    arguments = parser.parse_args()
    if arguments.benchmark == "no-choice":
        with tempfile.TemporaryDirectory() as scratch:
            return count_claims(arguments.runs, Path(scratch))
    ratios = {}
    for program in speed_programs(arguments.sources):
        if program.name in arguments.programs if arguments.programs else program.held_out:
            with tempfile.TemporaryDirectory() as scratch:
                ratio = judge(program, arguments.benchmark, arguments.minutes, Path(scratch))
            ratios[program.name] = ratio, program.is_library
    for label, kinds in (("All", (False, True)), ("Kernels", (False,)), ("Libraries", (True,))):
        if chosen := [ratio for ratio, is_library in ratios.values() if is_library in kinds]:
            print(f"{label}: {statistics.geometric_mean(chosen) - 1:.1%} faster, of {len(chosen)}")
    return None


if __name__ == "__main__":
    main()
