"""The real programs that speed policies are judged on, and how to build and run each.

The shipped `speed` policy was not trained on them.
"""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from timing import Command, run, run_all

from llearn.core import Project

WORKLOADS = Path(__file__).resolve().with_name("workloads")
# The sources' patterns also match tests, other programs and code for other systems.
_SKIPPED = ("luac.c", "_test.cc", "testutil.cc", "env_windows.cc", "leveldbutil.cc")


@dataclass(frozen=True)
class Program:
    """One program. In its two runs, WORKLOADS and SCRATCH stand for those folders."""

    folder: str
    patterns: str
    flags: str = ""
    is_cxx: bool = False
    main: str | None = None
    """For a library, the file in workloads/ that makes it a program."""
    link_flags: str = ""
    training_run: str = ""
    """The run that gives a profile."""
    judged_run: str = ""
    """A run on other input, by which the program is judged."""


PROGRAMS = {
    "lua": Program(
        folder="lua/src",
        patterns="l*.c",
        flags="-DLUA_USE_LINUX",
        link_flags="-Wl,-E -lm -ldl",
        training_run="{program} WORKLOADS/objects.lua 3",
        judged_run="{program} WORKLOADS/text.lua 12",
    ),
    "leveldb": Program(
        folder="leveldb",
        patterns="db/*.cc table/*.cc util/*.cc",
        flags="-I. -Iinclude -DLEVELDB_PLATFORM_POSIX -DLEVELDB_HAS_PORT_CONFIG_H=0"
        " -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections",
        is_cxx=True,
        main="leveldb.cc",
        link_flags="-Wl,--gc-sections -pthread",
        training_run="{program} SCRATCH/db 9000 1",
        judged_run="{program} SCRATCH/db 25000 2",
    ),
    "zlib": Program(
        folder="zlib",
        patterns="*.c test/minigzip.c",
        flags="-I. -DHAVE_UNISTD_H",
        training_run="{program} -c /usr/bin/make",
        judged_run="{program} -c /usr/bin/perl",
    ),
    "zstd": Program(folder="zstd", patterns="lib/common/*.c lib/compress/zstd_compress*.c"),
}
LINKED = ("lua", "leveldb", "zlib")


def write_database(root: Path, sources: Sequence[Path], flags: Sequence[str], path: Path) -> Path:
    """Write a compile_commands.json in which every source has the same flags."""
    entries = [
        {
            "directory": str(root),
            "file": str(source),
            "arguments": ["cc", *flags, "-c", str(source)],
        }
        for source in sources
    ]
    path.write_text(json.dumps(entries))
    return path


class Checkout:
    """A program's sources, with a scratch folder to build and run it in."""

    def __init__(self, name: str, projects: Path, scratch: Path) -> None:
        self.name, self.program = name, PROGRAMS[name]
        self.root = projects.resolve() / self.program.folder
        self.scratch = scratch / name
        self.scratch.mkdir(exist_ok=True)
        self.sources = [
            source
            for pattern in self.program.patterns.split()
            for source in sorted(self.root.glob(pattern))
            if not source.name.endswith(_SKIPPED)
        ]
        if not self.sources:
            raise SystemExit(f"{self.root} does not hold the sources of {name}.")
        if self.program.main:
            self.sources.append(Path(shutil.copy(WORKLOADS / self.program.main, self.scratch)))

    @property
    def gcc(self) -> str:
        """GCC's driver for the program's language."""
        return "g++" if self.program.is_cxx else "gcc"

    @property
    def link(self) -> str:
        """The command for llearn's `--link`."""
        return f"{self.gcc} {self.program.link_flags}"

    def flags(self, extra: str) -> list[str]:
        """The flags of every source."""
        return ["-DNDEBUG", *self.program.flags.split(), *extra.split()]

    def project(self, flags: str) -> Project:
        """Open the program as llearn would open its compilation database."""
        database = self.scratch / "compile_commands.json"
        return Project.open(write_database(self.root, self.sources, self.flags(flags), database))

    def compile(self, compiler: Command, flags: str) -> list[Path]:
        """Compile every source without llearn, and give the objects."""
        objects = [self.scratch / f"{number}.o" for number in range(len(self.sources))]
        commands = [
            [*compiler, *self.flags(flags), "-w", "-c", source, "-o", output]
            for source, output in zip(self.sources, objects, strict=True)
        ]
        run_all(commands, cwd=self.root)
        return objects

    def build(self, compiler: Command, linker: Command, flags: str) -> Path:
        """Compile and link without llearn. The link gets the flags too, which LTO needs."""
        objects = self.compile(compiler, flags)
        output = self.scratch / "program"
        run([*linker, *flags.split(), *objects, *self.program.link_flags.split(), "-o", output])
        return output

    def run_command(self, template: str) -> str:
        """One of the program's runs with its folders filled in, as llearn's `--run` takes it."""
        return template.replace("WORKLOADS", str(WORKLOADS)).replace("SCRATCH", str(self.scratch))

    def train(self, program: Path, **options) -> bytes:
        """Make the training run, and give what it printed."""
        command = self.run_command(self.program.training_run).format(program=program)
        return run(command.split(), **options).stdout
