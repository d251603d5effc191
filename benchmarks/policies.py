"""Judge speed policies on real programs, and run projects' own tests under size policies.

    python benchmarks/policies.py BENCHMARK PROJECTS

BENCHMARK is tests, speed, shipped-speed, profile or overheads. PROJECTS holds the sources of lua,
leveldb, zlib, zstd and tinyxml2. The shipped `speed` policy saw none of them.
"""

import argparse
import itertools
import os
import resource
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from programs import LINKED, PROGRAMS, Checkout
from timing import LLEARN, median_cost, run

from llearn.core import Project, find_toolchain
from llearn.policy import Budget, drive, evaluate_policy, policy_flags, tune_policy
from llearn.policy.evaluate.comparison import Comparison, means_of
from llearn.workflows.cycles import Cycles

TOOLCHAIN = find_toolchain()
CLANG = [TOOLCHAIN.tool("clang"), *TOOLCHAIN.host_flags]
LLEARN_CC = LLEARN.with_name("llearn-cc")
VERIFIED = "-O2 -mllvm -verify-machineinstrs"
# The shell commands that build a project, and that run its own tests.
OWN_TESTS = {
    "zlib": ("./configure --static && make -j2", "make test"),
    "tinyxml2": ("cmake . && make -j2", "ctest"),
    "zstd": (
        "make -C tests -j2 fuzzer DEBUGLEVEL=0 DEBUGFLAGS=",
        "tests/fuzzer -s1 -i100 --no-big-tests",
    ),
}


def processor_seconds() -> float:
    """The processor time of this process and its children so far."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def require_success(name: str, *problems: object) -> None:
    """End the benchmark if llearn reported any. A figure for part of a program would mislead."""
    if problems:
        sys.exit("\n".join([f"{name} failed:", *map(str, problems)]))


def tune(checkout: Checkout, flags: str, goal: str, **options) -> tuple[Path, Comparison]:
    """Tune a program, and print what that cost in plain builds."""
    project, policy = checkout.project(flags), checkout.scratch / "policy.json"
    start = processor_seconds()
    summary = tune_policy(project, goal, policy, TOOLCHAIN, **options)
    tuned = processor_seconds()
    require_success(checkout.name, *summary.failures)
    checkout.compile(CLANG, flags)
    builds = (tuned - start) / (processor_seconds() - tuned)
    policy_bytes = policy.stat().st_size
    print(f"{checkout.name} {flags}: {builds:.1f} builds, {policy_bytes:,} bytes of policy")
    return policy, summary.comparison


def judge(checkout: Checkout, flags: str, policy: Path | str) -> None:
    """Link a program with and without a policy, and print how the two differ."""
    command = checkout.run_command(checkout.program.judged_run)
    project = checkout.project(flags)
    summary = evaluate_policy([project], policy, TOOLCHAIN, link=checkout.link, run=command)
    require_success(checkout.name, *summary.failures, *summary.problems)
    [comparison] = summary.projects
    allocated, text = comparison.total.allocated, comparison.total.text
    print(f"  {checkout.name}: allocated {allocated.saving:.2%} of {allocated.before:,}")
    print(f"  .text {text.saving:.2%}, {comparison.grown} modules grew")
    print(f"  compile time {1 - summary.compile_seconds.saving:.2f} times plain")
    if runs := summary.runs:
        low, high = runs.saving
        print(f"  same output {runs.same_output}; saved time {low:.1%} to {high:.1%}")
        if not runs.instructions:
            sys.exit(f"Instructions were not counted. {runs.why_not_counted}")
        print(f"  saved instructions {runs.instructions.saving:.2%}")
        print(f"  saved data references {runs.data_references.saving:.2%}")


def tests(projects: Path, scratch: Path) -> None:
    """Record each project's build, tune it, build it again and run its own tests."""
    environment = os.environ | {
        "CC": str(LLEARN_CC),
        "CXX": str(LLEARN.with_name("llearn-c++")),
        "CFLAGS": "-Oz",
        "CXXFLAGS": "-Oz",
    }
    for name, (build, test) in OWN_TESTS.items():
        plain = shutil.copytree(projects / name, scratch / f"{name}-plain")
        database, policy = plain / "db.json", scratch / f"{name}.json"
        run(["sh", "-c", build], cwd=plain, env=environment | {"LLEARN_RECORD": str(database)})
        project = Project.open(database)
        summary = tune_policy(project, "size", policy, TOOLCHAIN, budget=Budget(builds=5))
        require_success(name, *summary.failures)

        tuned = shutil.copytree(projects / name, scratch / f"{name}-tuned")
        with_policy = environment | {"LLEARN_POLICY": str(policy)}
        warnings = run(["sh", "-c", build], cwd=tuned, env=with_policy).stderr.count(b"llearn")
        run(["sh", "-c", test], cwd=tuned)
        saving = summary.comparison.total.allocated.saving
        print(f"{name}: objects {saving:.1%} smaller, tests pass, warnings {warnings}")


def speed(projects: Path, scratch: Path) -> None:
    comparisons = []
    for name in LINKED:
        checkout = Checkout(name, projects, scratch)
        policy, comparison = tune(checkout, "-O2", "speed")
        comparisons.append(comparison)
        print(" ", comparison.means())
        judge(checkout, VERIFIED, policy)
    print(means_of(comparisons))


def shipped_speed(projects: Path, scratch: Path) -> None:
    checkouts = {name: Checkout(name, projects, scratch) for name in PROGRAMS}
    opened = [checkout.project("-O2") for checkout in checkouts.values()]
    summary = evaluate_policy(opened, "speed", TOOLCHAIN)
    require_success("speed", *summary.failures, *summary.problems)
    if summary.seen:
        sys.exit(f"The policy was trained on {', '.join(summary.seen)}.")
    for comparison in summary.projects:
        print(comparison.project, comparison.means())
    print(summary.means, f"compile time {1 - summary.compile_seconds.saving:.3f}")
    for name in ("lua", "zlib"):
        judge(checkouts[name], VERIFIED, "speed")


def record_profile(checkout: Checkout) -> Path:
    """Build the program with instrumentation, and make its training run."""
    program = checkout.build(CLANG, [*CLANG, "--driver-mode=g++"], "-O2 -fprofile-generate")
    raw, merged = checkout.scratch / "run.profraw", checkout.scratch / "run.profdata"
    checkout.train(program, env={"LLVM_PROFILE_FILE": str(raw)})
    run([TOOLCHAIN.tool("llvm-profdata"), "merge", raw, "-o", merged])
    return merged


def profile(projects: Path, scratch: Path) -> None:
    """Tune with a profile, for each objective, and judge on other input."""
    for name in LINKED:
        checkout = Checkout(name, projects, scratch)
        flags = f"-O2 -fprofile-use={record_profile(checkout)}"
        objectives = {"score": None}
        if name != "leveldb":
            objectives["cycles"] = Cycles(TOOLCHAIN)
        for label, objective in objectives.items():
            print(label, end=": ")
            policy, _ = tune(checkout, flags, "speed", objective=objective)
            judge(checkout, flags, policy)


def overheads(projects: Path, scratch: Path) -> None:
    """Time the start of `llearn-cc`, and the round trip of a decision that Python makes."""
    source = scratch / "empty.c"
    source.write_text("int x;")
    compilers = {
        "clang": CLANG,
        "clang with the flags": [*CLANG, *policy_flags("size", TOOLCHAIN)],
        "llearn-cc": [LLEARN_CC],
        "llearn-cc with a policy": ["env", "LLEARN_POLICY=size", LLEARN_CC],
    }
    for name, compiler in compilers.items():
        cost = median_cost([*compiler, "-Oz", "-c", source, "-o", os.devnull], runs=21)
        print(f"{name}: {1000 * cost.seconds:.0f} ms")

    moments = []

    def by_size(observation):
        moments.append(time.perf_counter())
        return observation["li_size"]

    modules = Checkout("lua", projects, scratch).project("-O2").modules
    [interpreter] = [module for module in modules if module.path.endswith("lvm.c")]
    drive(interpreter, "priority", by_size, TOOLCHAIN)
    median_gap = statistics.median_high(b - a for a, b in itertools.pairwise(moments))
    overall_rate = len(moments) / (moments[-1] - moments[0])
    print(f"driver: {len(moments):,} decisions, {1 / median_gap:,.0f} a second at the median gap")
    print(f"driver: {overall_rate:,.0f} a second with LLVM's own work")


BENCHMARKS = {
    "tests": tests,
    "speed": speed,
    "shipped-speed": shipped_speed,
    "profile": profile,
    "overheads": overheads,
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("projects", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        BENCHMARKS[arguments.benchmark](arguments.projects.resolve(), Path(scratch).resolve())


if __name__ == "__main__":
    main()
