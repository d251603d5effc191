"""The programs in speed/, which tuning against the clock is trained and judged on."""

import os
import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path

from programs import write_database
from timing import LLEARN, run, run_all

from llearn.core import find_toolchain

FOLDER = Path(__file__).resolve().with_name("speed")


@dataclass(frozen=True)
class SpeedProgram:
    """A kernel, or a library with a program that uses it."""

    name: str
    is_library: bool
    held_out: bool
    root: Path
    sources: list[Path]
    flags: list[str]
    libraries: str
    tuning: str
    judging: str
    """Its arguments for tuning, and for the other input that it is judged on."""

    @property
    def compiler(self) -> Path:
        is_cxx = self.sources[0].suffix == ".cpp"
        return LLEARN.with_name("llearn-c++" if is_cxx else "llearn-cc")

    def link(self, flags: list[str]) -> str:
        """The command for `--link`."""
        return f"{shlex.join([self.compiler.name, *flags])} {{objects}} {self.libraries}"

    def database(self, flags: list[str], scratch: Path) -> Path:
        path = scratch / "compile_commands.json"
        return write_database(self.root, self.sources, [*self.flags, *flags], path)

    def build(self, flags: list[str], output: Path, policy: Path | None = None) -> Path:
        """Build it as a user would. Without a policy, llearn-cc is plain clang."""
        env = os.environ | ({"LLEARN_POLICY": str(policy)} if policy else {})
        objects = [output.with_name(f"{number}.o") for number in range(len(self.sources))]
        commands = [
            [self.compiler, *self.flags, *flags, "-w", "-c", source, "-o", path]
            for source, path in zip(self.sources, objects, strict=True)
        ]
        run_all(commands, cwd=self.root, env=env)
        run([self.compiler, *flags, *objects, *self.libraries.split(), "-o", output], env=env)
        return output

    def flags_with_profile(self, scratch: Path) -> list[str]:
        """The best stock flags, with a profile of the input for tuning."""
        program = self.build(["-O3", "-fprofile-generate"], scratch / "instrumented")
        raw, merged = scratch / "run.profraw", scratch / "run.profdata"
        run([program, *shlex.split(self.tuning)], env={"LLVM_PROFILE_FILE": str(raw)})
        run([find_toolchain().tool("llvm-profdata"), "merge", raw, "-o", merged])
        return ["-O3", "-flto", f"-fprofile-use={merged}"]


def speed_programs(sources: Path) -> list[SpeedProgram]:
    """All the programs, given the folder with the libraries' sources."""
    tables = tomllib.loads((FOLDER / "programs.toml").read_text())
    programs = []
    for name, table in tables["kernels"].items():
        root, runs = FOLDER / "kernels", (table["tuning"], table["judging"])
        files = [root / table["source"]]
        programs.append(SpeedProgram(name, False, table["held_out"], root, files, [], "-lm", *runs))
    for name, table in tables["libraries"].items():
        root, own = sources.resolve() / table["folder"], FOLDER / "libraries" / name
        files = [file for pattern in table["sources"] for file in sorted(root.glob(pattern))]
        files += own.glob("main.c")
        flags = [*table["flags"].split(), f"-I{own}", f"-I{own.parent}"]
        runs = (table[key].replace("HERE", shlex.quote(str(own))) for key in ("tuning", "judging"))
        programs.append(
            SpeedProgram(name, True, table["held_out"], root, files, flags, table["link"], *runs)
        )
    return programs
