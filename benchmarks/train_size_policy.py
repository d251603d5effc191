"""Train the `size` policy that ships in the package, and the model that proposes moves to `tune`.

    python benchmarks/train_size_policy.py SOURCES -o FOLDER

SOURCES holds the `libraries` and `projects` that firmware.py builds. This uses none of the programs
that sizes.py judges, and writes size.json and proposals.json.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import msgspec
from firmware import PROGRAMS, TARGETS, Firmware
from programs import write_database

from llearn.core import Jobs, Project, find_toolchain
from llearn.policy import Budget, Policy, train_policy

LTO = ("-Oz", "-flto")
PLAIN = ("-Oz",)
UNWIND_TABLES = ("-Oz", "-fasynchronous-unwind-tables", "-funwind-tables")
# Each is built for every target that it has.
BUILDS = [
    ("xz", LTO),
    ("libwebp", LTO),
    ("brotli", PLAIN),
    ("libyaml", PLAIN),
    ("zstd", UNWIND_TABLES),
    ("tinyxml2", UNWIND_TABLES),
    ("tinyxml2", PLAIN),
]
FMT_BUILDS = (PLAIN, (*PLAIN, "-fno-exceptions", "-fno-asynchronous-unwind-tables"))
# This is more than trying every move takes, so the result does not depend on the machine's speed.
BUDGET = Budget(compiles=10**6)


def open_projects(sources: Path, scratch: Path) -> list[tuple[Project, str | None]]:
    """Each project, with its link if it is built with LTO."""
    projects = []
    for target in TARGETS:
        for number, (name, flags) in enumerate(BUILDS):
            if target in PROGRAMS[name].targets:
                firmware = Firmware(name, target, sources, scratch)
                link = firmware.link_command(flags) if flags == LTO else None
                database = firmware.write_database(flags, f"{number}.json")
                projects.append((Project.open(database), link))
    # C++ with many templates, for the host.
    root = sources / "projects/fmt"
    files = [root / "src/format.cc", root / "src/os.cc"]
    for number, flags in enumerate(FMT_BUILDS):
        database = write_database(root, files, ["-Iinclude", *flags], scratch / f"{number}.json")
        projects.append((Project.open(database), None))
    return projects


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sources", type=Path)
    parser.add_argument("--output", "-o", type=Path, required=True)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        projects, links = zip(*open_projects(arguments.sources.resolve(), scratch), strict=True)
        # A policy from only some of the files must not replace the one that ships.
        draft = scratch / "policy.json"
        jobs = Jobs(progress=print_progress)
        summary = train_policy(
            projects, "size", draft, find_toolchain(), jobs, budget=BUDGET, links=links
        )
        if summary.failures:
            sys.exit("\n".join(["Some files did not compile:", *map(str, summary.failures)]))
        policy = Policy.load(draft)
    # A project is named for its root, which here is a folder such as brotli's `c`.
    policy.provenance["trained_on"] = [*dict(BUILDS), "fmt"]
    policy.save(arguments.output / "size.json")
    (arguments.output / "proposals.json").write_bytes(
        msgspec.json.encode(summary.proposals) + b"\n"
    )
    print(f"{summary.examples:,} examples from {summary.modules} modules")


def print_progress(stage: str, done: int, total: int) -> None:
    if stage == "train":
        print(f"Project {done + 1} of {total}", flush=True)


if __name__ == "__main__":
    main()
