"""Judge size and speed policies on real programs.

    python benchmarks/policies.py size|shipped-size|tests|speed|shipped-speed|profile|overheads PROJECTS

PROJECTS holds the sources of lua, leveldb, zlib, zstd and tinyxml2. No shipped policy saw them.
"""

import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from timing import LLEARN, cost_of, median

from llearn.blocks import Predictor, find_model
from llearn.core import Project, find_toolchain
from llearn.core.jobs import ALL_CORES
from llearn.core.process.run import scratch_folder
from llearn.policy import Budget, drive, evaluate_policy, policy_flags, tune_policy
from llearn.policy.compile.link import Linker
from llearn.policy.compile.units import Builder
from llearn.policy.evaluate.comparison import means_of
from llearn.policy.plugin import load_plugin
from llearn.workflows.cycles import Cycles

WORKLOADS = Path(__file__).resolve().with_name("workloads")
CC, TOOLCHAIN = LLEARN.with_name("llearn-cc"), find_toolchain()


@dataclass(frozen=True)
class Program:
    folder: str
    sources: str
    flags: str
    link: str
    runs: tuple[str, str]
    """One for a profile, and one on other input to judge by."""


PROGRAMS = {
    "lua": Program("lua/src", "l*.c", "-DLUA_USE_LINUX", "gcc -Wl,-E -lm -ldl",
        ("{program} WORK/objects.lua 3", "{program} WORK/text.lua 12")),
    "leveldb": Program("leveldb", "db/*.cc table/*.cc util/*.cc",
        "-I. -Iinclude -DLEVELDB_PLATFORM_POSIX -DLEVELDB_HAS_PORT_CONFIG_H=0 -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections",
        "g++ -Wl,--gc-sections -pthread", ("{program} SCRATCH/db 9000 1", "{program} SCRATCH/db 25000 2")),
    "zlib": Program("zlib", "*.c test/minigzip.c", "-I. -DHAVE_UNISTD_H", "gcc",
        ("{program} -c /usr/bin/make", "{program} -c /usr/bin/perl")),
    "zstd": Program("zstd", "lib/common/*.c lib/compress/zstd_compress*.c", "", "", ("", "")),
}  # fmt: skip
SKIPPED = ("luac.c", "_test.cc", "testutil.cc", "env_windows.cc", "leveldbutil.cc")


def project_of(name: str, flags: str) -> Project:
    program, scratch = PROGRAMS[name], SCRATCH / name
    root = PROJECTS / program.folder
    files = [f for each in program.sources.split() for f in sorted(root.glob(each))]
    files = [f for f in files if not f.name.endswith(SKIPPED)]
    scratch.mkdir(exist_ok=True)
    if name == "leveldb":
        files.append(Path(shutil.copy(WORKLOADS / "leveldb.cc", scratch)))
    words = ["-DNDEBUG", *filled(program.flags, name).split(), *flags.split()]
    entries = [
        {"directory": str(root), "file": str(f), "arguments": ["cc", *words, "-c", str(f)]}
        for f in files
    ]
    (scratch / "compile_commands.json").write_text(json.dumps(entries))
    return Project.open(scratch / "compile_commands.json")


def filled(text: str, name: str) -> str:
    return text.replace("WORK", str(WORKLOADS)).replace("SCRATCH", str(SCRATCH / name))


def processor_seconds(work: Callable[[], object]) -> tuple[float, object]:
    def used() -> float:
        return sum(
            sum(resource.getrusage(who)[:2])
            for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )

    before, result = used(), work()
    return used() - before, result


def plain_seconds(project: Project) -> float:
    clang = [TOOLCHAIN.tool("clang"), *TOOLCHAIN.host_flags, "-w", "-c", "-o", os.devnull]
    commands = [([*clang, *m.arguments, m.path], m.root) for m in project.modules]
    return processor_seconds(
        lambda: ALL_CORES.run(lambda c: subprocess.run(c[0], cwd=c[1], check=True), commands)
    )[0]


def tuned(name: str, flags: str, goal: str, **options: object) -> tuple[Project, Path, object]:
    project, policy = project_of(name, flags), SCRATCH / f"{name}.json"
    seconds, summary = processor_seconds(
        lambda: tune_policy(project, goal, policy, TOOLCHAIN, **options)
    )
    print(
        f"{name} {flags}: {seconds / plain_seconds(project):.1f} builds, {policy.stat().st_size:,} bytes of policy"
    )
    return project, policy, summary.comparison


def judged(name: str, project: Project, policy: Path | str, run: bool = True) -> None:
    command = filled(PROGRAMS[name].runs[1], name) if run else None
    found = evaluate_policy([project], policy, TOOLCHAIN, link=PROGRAMS[name].link, run=command)
    total = found.projects[0].total
    print(f"  {name}: allocated {total.allocated.saving:.2%} of {total.allocated.before:,}, .text {total.text.saving:.2%},",
          f"{found.projects[0].grown} modules grew, compile time {1 - found.compile_seconds.saving:.2f}")  # fmt: skip
    print(f"  lost: {found.projects[0].lost}")
    if runs := found.runs:
        print(f"  same output {runs.same_output}; saved time {runs.saving[0]:.1%} to {runs.saving[1]:.1%},",
              f"instructions {runs.instructions.saving:.2%}, data {runs.data_references.saving:.2%}")  # fmt: skip


def size() -> None:
    for name, level in (("lua", "-Oz"), ("leveldb", "-Oz"), ("zlib", "-Oz"), ("lua", "-Os")):
        project, policy, _ = tuned(name, level, "size", link=PROGRAMS[name].link)
        judged(name, project, policy)


def shipped_size() -> None:
    for name in ("lua", "leveldb", "zlib"):
        judged(name, project_of(name, "-Oz"), "size", run=False)


def tests() -> None:
    """Record a build, tune it, build again and run the project's own tests."""
    builds = {
        "zlib": ("./configure --static && make -j2", "make test"),
        "tinyxml2": ("cmake . && make -j2", "ctest"),
        "zstd": (
            "make -C tests -j2 fuzzer DEBUGLEVEL=0 DEBUGFLAGS=",
            "tests/fuzzer -s1 -i100 --no-big-tests",
        ),
    }
    for name, (build, test) in builds.items():
        env = os.environ | {
            "CC": str(CC),
            "CXX": str(CC.with_name("llearn-c++")),
            "CFLAGS": "-Oz",
            "CXXFLAGS": "-Oz",
        }
        first, second = (shutil.copytree(PROJECTS / name, SCRATCH / f"{name}{n}") for n in (1, 2))
        quiet = {"shell": True, "capture_output": True, "check": True}
        subprocess.run(
            build, cwd=first, env=env | {"LLEARN_RECORD": str(first / "db.json")}, **quiet
        )
        policy = SCRATCH / "policy.json"
        summary = tune_policy(
            Project.open(first / "db.json"), "size", policy, TOOLCHAIN, budget=Budget(builds=5)
        )
        warned = subprocess.run(
            build, cwd=second, env=env | {"LLEARN_POLICY": str(policy)}, **quiet
        ).stderr
        subprocess.run(test, cwd=second, **quiet)
        print(
            f"{name}: objects {summary.comparison.total.allocated.saving:.1%} smaller, tests pass, warnings {warned.count(b'llearn')}"
        )


def speed() -> None:
    found = []
    for name in ("lua", "leveldb", "zlib"):
        _, policy, comparison = tuned(name, "-O2", "speed")
        found.append(comparison)
        print(" ", comparison.means())
        judged(name, project_of(name, "-O2 -mllvm -verify-machineinstrs"), policy)
    print(means_of(found))


def shipped_speed() -> None:
    found = evaluate_policy([project_of(name, "-O2") for name in PROGRAMS], "speed", TOOLCHAIN)
    for comparison in found.projects:
        print(comparison.project, comparison.means())
    print(found.means, f"compile time {1 - found.compile_seconds.saving:.3f}", found.seen)
    for name in ("lua", "zlib"):
        judged(name, project_of(name, "-O2 -mllvm -verify-machineinstrs"), "speed")


def profile() -> None:
    for name in ("lua", "leveldb", "zlib"):
        project = project_of(name, "-O2 -fprofile-generate")
        builder = Builder(TOOLCHAIN, load_plugin(TOOLCHAIN))
        objects = ALL_CORES.run(
            lambda module, builder=builder: builder.build(module, None).output, project.modules
        )
        link = PROGRAMS[name].link.replace(
            PROGRAMS[name].link.split()[0], f"{CC} --driver-mode=g++ -fprofile-generate"
        )
        program, raw = Linker(link).link(objects, SCRATCH / "link"), SCRATCH / f"{name}.raw"
        command = filled(PROGRAMS[name].runs[0], name).format(program=program)
        subprocess.run(
            command.split(), env={"LLVM_PROFILE_FILE": raw}, check=True, capture_output=True
        )
        TOOLCHAIN.ask("llvm-profdata", "merge", raw, "-o", raw.with_suffix(".profdata"))
        for objective in (None, Cycles(Predictor(find_model()), TOOLCHAIN))[
            : 1 + (name != "leveldb")
        ]:
            flags = f"-O2 -fprofile-use={raw.with_suffix('.profdata')}"
            print("cycles" if objective else "score", end=": ")
            judged(name, *tuned(name, flags, "speed", objective=objective)[:2])


def overheads() -> None:
    (source := SCRATCH / "empty.c").write_text("int x;")
    words = ["-Oz", "-c", source, "-o", os.devnull]
    clang = [TOOLCHAIN.tool("clang"), *TOOLCHAIN.host_flags]
    commands = {
        "clang": clang,
        "clang with the flags": [*clang, *policy_flags("size", TOOLCHAIN)],
        "llearn-cc": [CC],
    }
    for name, command in {
        **commands,
        "llearn-cc with a policy": ["env", "LLEARN_POLICY=size", CC],
    }.items():
        print(
            f"{name}: {1000 * median(cost_of([*command, *words]) for _ in range(21)).seconds:.0f} ms"
        )
    module = next(m for m in project_of("lua", "-O2").modules if m.path.endswith("lvm.c"))
    moments = []
    drive(
        module,
        "priority",
        lambda seen: moments.append(time.perf_counter()) or seen["li_size"],
        TOOLCHAIN,
    )
    gaps = sorted(b - a for a, b in itertools.pairwise(moments))
    print(f"driver: {len(moments):,} decisions, {1 / gaps[len(gaps) // 2]:,.0f} a second at the median gap,",
          f"{len(moments) / (moments[-1] - moments[0]):,.0f} with LLVM's own work")  # fmt: skip


if __name__ == "__main__":
    PROJECTS = Path(sys.argv[2]).resolve()
    with scratch_folder() as SCRATCH:
        globals()[sys.argv[1].replace("-", "_")]()
