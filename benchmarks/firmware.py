"""Build and run small programs of real libraries, the way that people who count bytes do.

    python benchmarks/firmware.py SOURCES [--programs NAME ...] [--targets NAME ...]

prints the flash bytes of each program's stock builds, and fails if their outputs differ. SOURCES
holds the libraries' sources, in the folders that firmware_programs.py names.
"""

import argparse
import json
import os
import resource
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from firmware_programs import JUDGED, PROGRAMS, TARGETS, TRAINING
from timing import run

from llearn.core import find_toolchain
from llearn.policy.compile.objects import Elf

__all__ = ["JUDGED", "PROGRAMS", "TARGETS", "TRAINING", "Built", "Firmware", "flash_bytes"]

DRIVERS = Path(__file__).resolve().with_suffix("")
RUNTIME = DRIVERS / "runtime"
LLEARN_CC = Path(sys.executable).with_name("llearn-cc")
_SIZE_FLAGS = (
    "-fno-asynchronous-unwind-tables",
    "-fno-unwind-tables",
    "-ffunction-sections",
    "-fdata-sections",
)
_RUN_SECONDS = 60


class Built(NamedTuple):
    """A linked program."""

    path: Path
    seconds: float
    """The processor time of all its compiles and its link."""


def flash_bytes(program: Path) -> int:
    """The bytes of all allocated sections with contents: what `size` calls text and data."""
    return Elf(program.read_bytes()).size().allocated


class Firmware:
    """One program for one target. The `flags` of its methods give the level, `-flto` and such."""

    def __init__(self, name: str, target: str, sources: Path, scratch: Path) -> None:
        self.name, self.library, self.target = name, PROGRAMS[name], TARGETS[target]
        self.root = sources.resolve() / self.library.folder
        self.scratch = scratch.resolve() / f"{name}-{target}"
        self.scratch.mkdir(parents=True, exist_ok=True)
        self._linker_script = RUNTIME / f"{target}.ld"

    @cached_property
    def sources(self) -> list[Path]:
        """The library's files, the driver and the runtime."""
        found = []
        for pattern in self.library.files.split():
            if not (matches := sorted(self.root.glob(pattern))):
                sys.exit(f"{self.root} has no {pattern}. docs/benchmarks.md says what goes there.")
            found += matches
        found += [*(DRIVERS / self.name).glob("main.*"), RUNTIME / "runtime.c"]
        if self.target.bare_metal_libraries:
            found.append(RUNTIME / "board.c")
        return found

    @property
    def compile_flags(self) -> list[str]:
        """Clang's flags, without the level and `-flto`."""
        headers = [word for path in self.target.headers.split() for word in ("-isystem", path)]
        return [*self._clang_flags, *headers, *self._source_flags]

    def write_database(self, flags: Sequence[str], name: str = "compile_commands.json") -> Path:
        """Write a compilation database for clang into the scratch folder."""
        entries = [
            {
                "directory": str(self.root),
                "file": str(source),
                "arguments": ["clang", *self.compile_flags, *flags, "-c", str(source)],
            }
            for source in self.sources
        ]
        path = self.scratch / name
        path.write_text(json.dumps(entries, indent=1))
        return path

    def link_command(self, flags: Sequence[str] = ()) -> str:
        """The value of llearn's `--link`."""
        before = shlex.join([str(LLEARN_CC), *self._lld_flags, *flags])
        return f"{before} {{objects}} {shlex.join(self._libraries)} -o {{output}}"

    def build(
        self,
        flags: Sequence[str],
        *,
        compiler: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Built:
        """Build with lld and clang, or a `compiler` such as `LLEARN_CC`. `env` adds variables."""
        toolchain = find_toolchain()
        clang = [compiler] if compiler else [toolchain.tool("clang"), *toolchain.host_flags]
        return self._build(
            [*clang, *self.compile_flags, *flags], [*clang, *self._lld_flags, *flags], env
        )

    def build_with_gcc(
        self, flags: Sequence[str] = ("-Os", "-flto"), *, env: Mapping[str, str] | None = None
    ) -> Built:
        """Build with the target's GCC and its own linker."""
        gcc = [self.target.gcc, *self.target.gcc_flags.split(), *self._code_flags, *flags]
        return self._build([*gcc, *self._source_flags], [*gcc, *self._link_flags], env)

    def run(self, program: Path) -> bytes:
        """Run a built program and return its output. A failed check ends the benchmark."""
        return run([*self._emulator, program], env={}, timeout=_RUN_SECONDS).stdout

    def count_instructions(self, program: Path) -> int:
        """The instructions that a run executes, with those of the C library and the loader."""
        command = [*self._emulator, "-plugin", self._counting_plugin, f"./{program.name}"]
        return int(run(command, cwd=program.parent, env={}, timeout=_RUN_SECONDS).stderr)

    def _build(
        self, compiler: Sequence[object], linker: Sequence[object], env: Mapping[str, str] | None
    ) -> Built:
        folder = Path(tempfile.mkdtemp(prefix="build-", dir=self.scratch))
        options = {"cwd": self.root, "env": {**os.environ, **(env or {})}}
        objects = [folder / f"{number}.o" for number in range(len(self.sources))]
        program, libraries = folder / "program", self._libraries
        start = _seconds_of_children()
        for source, output in zip(self.sources, objects, strict=True):
            run([*compiler, "-c", source, "-o", output], **options)
        run([*linker, *objects, *libraries, "-o", program], **options)
        return Built(program, _seconds_of_children() - start)

    @property
    def _code_flags(self) -> list[str]:
        return [*self.target.cpu_flags.split(), *_SIZE_FLAGS]

    @property
    def _clang_flags(self) -> list[str]:
        return [f"--target={self.target.triple}", *self._code_flags]

    @property
    def _source_flags(self) -> list[str]:
        folders = [DRIVERS / self.name, RUNTIME]
        folders += [(self.root / folder).resolve() for folder in self.library.includes.split()]
        return ["-DNDEBUG", *self.library.flags.split(), *(f"-I{folder}" for folder in folders)]

    @property
    def _link_flags(self) -> list[str]:
        if self.target.bare_metal_libraries:
            return ["-Wl,--gc-sections", "-nostdlib", "-T", str(self._linker_script)]
        return ["-Wl,--gc-sections"]

    @property
    def _lld_flags(self) -> list[str]:
        return [*self._clang_flags, "-fuse-ld=lld", "-Wl,--icf=all", *self._link_flags]

    @cached_property
    def _libraries(self) -> list[str]:
        if not self.target.bare_metal_libraries:
            return self.library.linux_libraries.split()
        query = [self.target.gcc, *self.target.cpu_flags.split(), "-print-libgcc-file-name"]
        libgcc = run(query, text=True).stdout.strip()
        archives = [*self.target.bare_metal_libraries.split(), libgcc]
        return ["-Wl,--start-group", *archives, "-Wl,--end-group"]

    @property
    def _emulator(self) -> list[str]:
        name, *options = self.target.emulator.split()
        return [shutil.which(name) or sys.exit(f"{name} is missing. Install qemu-user."), *options]

    @cached_property
    def _counting_plugin(self) -> Path:
        plugin = self.scratch / "count_instructions.so"
        run(["gcc", "-shared", "-fPIC", RUNTIME / "count_instructions.c", "-o", plugin])
        return plugin


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _own_bytes(built: Built) -> int:
    """The bytes of the functions that a build without LTO keeps from the program's own objects."""
    objects = built.path.parent.glob("*.o")
    own = {name for path in objects for name in Elf(path.read_bytes()).function_sizes()}
    symbols = Elf(built.path.read_bytes()).symbols()
    # By address, because functions that the linker folded count once.
    return sum({symbol.value: symbol.size for symbol in symbols if symbol.name in own}.values())


def _stock_row(firmware: Firmware) -> list[str]:
    plain, lto = firmware.build(["-Oz"]), firmware.build(["-Oz", "-flto"])
    builds = [plain, lto, firmware.build_with_gcc()]
    outputs = [firmware.run(built.path) for built in builds]
    if len(set(outputs)) != 1:
        sys.exit(f"The builds of {firmware.scratch.name} print different results: {outputs}")
    return [
        *(f"{flash_bytes(built.path):,}" for built in builds),
        " / ".join(f"{built.seconds:.1f}" for built in builds),
        f"{_own_bytes(plain) / flash_bytes(plain.path):.0%}",
        f"{firmware.count_instructions(lto.path):,}",
    ]


def main() -> None:
    """Print the table of stock builds, in Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    arguments = parser.parse_args()
    print(
        "| Program | Target | -Oz | -Oz -flto | GCC -Os -flto | Build seconds"
        " | Own code at -Oz | Instructions at -Oz -flto |\n" + "|---" * 8 + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.programs:
            for target in arguments.targets:
                if target in PROGRAMS[name].targets:
                    row = _stock_row(Firmware(name, target, arguments.sources, Path(scratch)))
                    print("|", " | ".join([name, target, *row]), "|", flush=True)


if __name__ == "__main__":
    main()
