"""Judge a study's first advice on the programs in planted/, each built by GCC and by clang.

    python benchmarks/advice.py [--no-debug-information] [NAME...]

A folder's name starts with the problem that is planted in it, and -DFIXED applies the usual remedy.
"""

import argparse
import json
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from timing import LLEARN, run

PLANTED = Path(__file__).resolve().with_name("planted")
COMPILERS = {"gcc": ("gcc", "g++"), "clang": ("clang-22", "clang++-22")}
PAIRS = 9


@dataclass(frozen=True)
class Verdict:
    """One program under one compiler."""

    is_named: bool
    speedup: float
    """The median over pairs of runs, with and without the remedy."""
    pairs_won: int


def build(folder: Path, compiler: str, flags: list[str], program: Path) -> Path:
    sources = sorted(path for path in folder.iterdir() if path.suffix in (".c", ".cc", ".cpp"))
    c, cxx = COMPILERS[compiler]
    driver = c if all(source.suffix == ".c" for source in sources) else cxx
    run([driver, "-O2", *flags, *sources, "-lm", "-o", program])
    return program


def seconds_of(program: Path) -> float:
    start = time.perf_counter()
    run([program])
    return time.perf_counter() - start


def judge(folder: Path, compiler: str, flags: list[str], scratch: Path) -> Verdict:
    plain = build(folder, compiler, flags, scratch / "plain")
    fixed = build(folder, compiler, [*flags, "-DFIXED"], scratch / "fixed")
    if run([plain]).stdout != run([fixed]).stdout:
        raise SystemExit(f"{folder.name} prints something else when it is fixed.")
    study = [LLEARN, "study", folder, "--run", plain, "-o", scratch / folder.name, "--json"]
    advice = json.loads(run(study).stdout)["hot_spots"]["advice"]
    kind, forecast = (advice[0]["kind"], advice[0]["forecast"]) if advice else ("none", None)
    ratios = [seconds_of(plain) / seconds_of(fixed) for _ in range(PAIRS)]
    is_named = kind == folder.name.partition("-")[0]
    verdict = Verdict(is_named, statistics.median(ratios), sum(ratio > 1 for ratio in ratios))
    predicted = f"{forecast['before'] / forecast['after']:.1f}" if forecast else "-"
    print(
        f"{folder.name:24}{compiler:7}{kind:14}{'' if is_named else 'MISSED':8}"
        f"{predicted:>9}{verdict.speedup:10.2f}{verdict.pairs_won:6} of {PAIRS}",
        flush=True,
    )
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-debug-information", action="store_true")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    folders = [PLANTED / name for name in options.names] or sorted(PLANTED.iterdir())
    flags = [] if options.no_debug_information else ["-g"]
    print(f"{'program':24}{'by':7}{'first advice':22}{'predicted':>9}{'measured':>10}  pairs won")
    with tempfile.TemporaryDirectory() as scratch:
        verdicts = [judge(f, by, flags, Path(scratch)) for f in folders for by in COMPILERS]
    named = [verdict for verdict in verdicts if verdict.is_named]
    # A sign test: at most one loss in nine has a chance of 2% if the two are equally fast.
    faster = [verdict for verdict in named if verdict.pairs_won >= PAIRS - 1]
    print(f"The first advice names the problem in {len(named)} of {len(verdicts)} builds.")
    print(f"The remedy is measurably faster in {len(faster)} of those.")


if __name__ == "__main__":
    main()
