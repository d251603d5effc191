"""Link objects as the project does, to see what the program keeps."""

import contextlib
import functools
import os
import shlex
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from llearn.core import Toolchain, UserError, find_toolchain
from llearn.core.cross.installed import InstalledCompiler
from llearn.core.cross.link import gnu_ld_arguments, lld_arguments
from llearn.core.flags.command import split_command
from llearn.core.process.run import Finished, run, scratch_folder
from llearn.policy.compile.launch import quietly
from llearn.policy.compile.like import find_gcc
from llearn.policy.compile.link_job import USE_LLD, LinkJob, plan_link

OBJECTS, OUTPUT = "{objects}", "{output}"
_EXAMPLE = "Give a command such as --link 'clang++ -Wl,--gc-sections {objects} -lm -o {output}'."
_MODE_OF_STAND_IN = frozendict({"llearn-cc": (), "llearn-c++": ("--driver-mode=g++",)})
_OWN_VARIABLES = ("LLEARN_POLICY", "LLEARN_RECORD")


class LinkError(UserError):
    """The link command ran, and failed."""


@dataclass(frozen=True)
class Linker:
    """A link command of the user's. Where it lacks `{objects}` or `{output}`, they are added.

    A command for GCC that asks for LTO or for lld is given to clang and lld, with GCC's libraries.
    """

    command: str
    toolchain: Toolchain = field(default_factory=find_toolchain)

    def __post_init__(self) -> None:
        try:
            if not shlex.split(self.command):
                raise ValueError("it is empty")
        except ValueError as error:
            raise UserError(f"Cannot read --link: {error}.", _EXAMPLE) from None

    @property
    def lto(self) -> Literal["full", "thin"] | None:
        """The kind of link-time optimisation that the command's flags ask for."""
        for word in reversed(self._words):
            if word == "-fno-lto":
                return None
            if word == "-flto" or word.startswith("-flto="):
                return "thin" if word == "-flto=thin" else "full"
        return None

    @property
    def arguments(self) -> list[str]:
        """The words after the compiler's name, with `{objects}` and `{output}` among them."""
        return list(split_command(self._words, Path.cwd())[1])

    @property
    def runs_a_compiler(self) -> bool:
        """Whether the command is for GCC or clang, and not for a script or a linker itself."""
        return split_command(self._words, Path.cwd())[0].is_known

    @functools.cached_property
    def gcc(self) -> InstalledCompiler | None:
        """The GCC that the command is for, if it is for one."""
        driver = split_command(self._words, Path.cwd())[0]
        name = driver.word if driver.is_known else None
        if driver.name in _MODE_OF_STAND_IN:
            name = os.environ.get("LLEARN_LIKE")
        if name and "clang" not in driver.name:
            with contextlib.suppress(UserError):
                return find_gcc(name, for_cxx=driver.is_for_cxx)
        return None

    @property
    def makes_archives(self) -> bool:
        """Whether some objects go into an archive, whose index needs their symbols."""
        return False

    def with_lld(self) -> Linker:
        """The same link, by lld."""
        return replace(self, command=f"{self.command} {USE_LLD}")

    @property
    def uses_lld(self) -> bool:
        """Whether the command has clang run the toolchain's lld, which can load the plugin."""
        job = self._plan[1]
        return job is not None and job.runs_lld_beside(self.toolchain.tool("clang"))

    def link(
        self,
        objects: Sequence[bytes],
        folder: Path,
        flags: Sequence[str] = (),
        *,
        writable: Sequence[Path] = (),
    ) -> Path:
        """Make the program in a folder, with further flags for the compiler's driver.

        A link that is confined may write only to the folder and to those in `writable`.
        """
        folder = folder.absolute()
        folder.mkdir(exist_ok=True)
        output = folder / "program"
        output.unlink(missing_ok=True)
        words = self._with_objects(self._plan[0], objects, folder)
        command = [*(word.replace(OUTPUT, str(output)) for word in words), *flags]
        finished = self._run(command, (folder, *writable), flags)
        if not (finished.ok and output.is_file()):
            raise LinkError(f"The link made no program:\n{finished.stderr[:2000]}", self._remedy)
        output.chmod(0o755)  # A confined linker cannot change a file's mode.
        return output

    def link_with(
        self, objects: Sequence[bytes], more: Sequence[Path], folder: Path, flags: Sequence[str]
    ) -> Path:
        """Make the program with more objects than its modules have."""
        return self.link([*objects, *map(Path.read_bytes, more)], folder, flags)

    @property
    def _remedy(self) -> str:
        return _EXAMPLE

    @functools.cached_property
    def _words(self) -> list[str]:
        """The command, with a place for the objects and for the output."""
        words = shlex.split(self.command)
        if OUTPUT not in self.command:
            words += ["-o", OUTPUT]
        if OBJECTS not in words:
            # Libraries have to follow the objects that use them.
            libraries = (i for i, w in enumerate(words) if w.startswith("-l") or w.endswith(".a"))
            words.insert(next(libraries, len(words)), OBJECTS)
        return words

    @functools.cached_property
    def _plan(self) -> tuple[list[str], LinkJob | None]:
        """The words to run, with clang in place of `llearn-cc`, and the job that they make."""
        program, *words = self._words
        clang = [str(self.toolchain.tool("clang")), *quietly(self.toolchain.host_flags)]
        if self.gcc and (self.lto or USE_LLD in words):
            # GCC cannot link clang's bitcode.
            return plan_link([*clang, *lld_arguments(self.gcc, self.arguments)], self._list_jobs)
        if (mode := _MODE_OF_STAND_IN.get(Path(program).name)) is not None:
            if self.gcc:
                words = gnu_ld_arguments(self.gcc, words)
            return plan_link([clang[0], *mode, *clang[1:], *words], self._list_jobs)
        if not self.runs_a_compiler:
            return self._words, None
        return self._words, LinkJob.parse(self._list_jobs([*self._words, "-###"]))

    def _list_jobs(self, words: list[str]) -> str:
        with scratch_folder() as scratch:
            # clang wants its inputs to exist.
            words = [os.devnull if word == OBJECTS else word for word in words]
            output = str(scratch / "program")
            return self._run([word.replace(OUTPUT, output) for word in words], [scratch]).stderr

    def _with_objects(self, words: list[str], objects: Sequence[bytes], folder: Path) -> list[str]:
        """Write the objects into a folder, and put their paths in the command."""
        paths = [folder / f"{number}.o" for number in range(len(objects))]
        for path, content in zip(paths, objects, strict=True):
            path.write_bytes(content)
        place = words.index(OBJECTS)
        return [*words[:place], *map(str, paths), *words[place + 1 :]]

    def _run(
        self, command: list[str], writable: Sequence[Path] = (), flags: Sequence[str] = ()
    ) -> Finished:
        """Run the command. It is the user's own, so it is not confined."""
        env = {name: value for name, value in os.environ.items() if name not in _OWN_VARIABLES}
        # A script may call llearn-cc, though the user has not activated its virtual environment.
        env["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
        try:
            return run(command, env=env)
        except OSError as error:
            raise UserError(f"Cannot run {command[0]}: {error.strerror}.", _EXAMPLE) from None
