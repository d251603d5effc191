"""Run a link that the user did not give, such as a recorded one, confined and on new objects."""

import functools
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llearn.core import Limits, UserError
from llearn.core.cross.installed import InstalledCompiler
from llearn.core.cross.link import require_own_specs
from llearn.core.flags.options import parse
from llearn.core.process.confine import SYSTEM_LIBRARIES, Access
from llearn.core.process.run import Finished, run
from llearn.policy.compile.link import OUTPUT, Linker, LinkError
from llearn.policy.compile.link_arguments import LinkWord
from llearn.policy.compile.link_inputs import Archive, LinkInput, ObjectFile, module_numbers
from llearn.policy.compile.link_job import USE_LLD, LinkJob

REMEDY = "Build again with LLEARN_RECORD and keep the build's files, or give the link with --link."
_LINKER_NAME = re.compile(r"([\w.]+-)*ld(\.(bfd|gold|lld|mold))?(-[\d.]+)?")
_SYSTEM_FOLDERS = (Path("/usr/bin"), Path("/usr/local/bin"), Path("/bin"), *SYSTEM_LIBRARIES)


def _place_of_input(number: int) -> str:
    return f"{{input{number}}}"


@functools.cache
def _more_system_libraries() -> list[Path]:
    """Where libraries are installed by hand, and where Debian has those for other targets."""
    return [Path("/usr/local/lib"), *Path("/usr").glob("*-*-*/lib*")]


@dataclass(frozen=True, kw_only=True)
class ConfinedLinker(Linker):
    """A link with reduced arguments. It takes one object for each of the modules that it links.

    `command` is the link with its inputs by their names in the build.
    """

    inputs: tuple[LinkInput, ...]
    """The command's arguments."""
    directory: Path
    """The folder that the link ran in."""
    readable: tuple[Path, ...]
    limits: Limits
    compiler: InstalledCompiler | None = None
    """The GCC that the arguments are for, if they are not for clang."""
    runs_gcc: bool = False
    """Whether that GCC links. Otherwise clang does, with its libraries."""

    @functools.cached_property
    def gcc(self) -> InstalledCompiler | None:
        return self.compiler

    @property
    def makes_archives(self) -> bool:
        return any(isinstance(item, Archive) for item in self.inputs)

    def with_lld(self) -> ConfinedLinker:
        inputs = (*self.inputs, LinkWord(USE_LLD, "driver"))
        return replace(self, command=f"{self.command} {USE_LLD}", inputs=inputs)

    def link_with(
        self, objects: Sequence[bytes], more: Sequence[Path], folder: Path, flags: Sequence[str]
    ) -> Path:
        passed = (word for path in more for word in ("-Xlinker", str(path)))
        return self.link(objects, folder, [*flags, *passed])

    @property
    def _remedy(self) -> str:
        return REMEDY

    @functools.cached_property
    def _words(self) -> list[str]:
        is_for_cxx = self.command.startswith("llearn-c++ ") and not self.compiler
        words = ["llearn-c++" if is_for_cxx else "llearn-cc"]
        for number, item in enumerate(self.inputs):
            words += (
                item.spelled()
                if isinstance(item, LinkWord)
                else ["-Xlinker", _place_of_input(number)]
            )
        return [*words, "-o", OUTPUT]

    @functools.cached_property
    def _plan(self) -> tuple[list[str], LinkJob | None]:
        if not (self.runs_gcc and self.compiler):
            return super()._plan
        require_own_specs(self.compiler, list(parse(self.arguments)))
        # avr-gcc would read the specs for an -mmcu that it does not know from the working folder.
        options = (w.text for w in self.inputs if isinstance(w, LinkWord) and w.kind == "driver")
        self.compiler.ask(
            *(word for word in options if word.startswith("-mmcu=")), "-E", "-xc", "-"
        )
        return [str(self.compiler.program), *self.arguments], None

    @property
    def _programs(self) -> tuple[Path, ...]:
        """The files and folders of the compilers that take part."""
        return (*self.toolchain.folders, *(self.compiler.access.execute if self.compiler else ()))

    @functools.cached_property
    def _linker(self) -> Path:
        """The linker that clang chooses, if that may be run."""
        job = self._plan[1]
        if job is None:
            listing = self._list_jobs([*self._plan[0], "-###"])
            raise LinkError(f"clang cannot run the recorded link:\n{listing[:2000]}", REMEDY)
        is_on_the_path = len(job.linker.parts) == 1
        found = shutil.which(job.linker, path=os.defpath) if is_on_the_path else None
        linker = self.directory / (found or job.linker)
        # A link in the project could give any of the system's programs a linker's name.
        places = (linker.parent.resolve(), linker.resolve())
        trusted = [folder.resolve() for folder in (*self._programs, *_SYSTEM_FOLDERS)]
        is_installed = all(any(map(place.is_relative_to, trusted)) for place in places)
        if not (is_installed and _LINKER_NAME.fullmatch(linker.name)):
            raise UserError(
                f"The recorded link runs {job.linker}, which is neither LLVM's linker nor the"
                " system's.",
                "To run it, give the link with --link.",
            )
        return linker

    def _with_objects(self, words: list[str], objects: Sequence[bytes], folder: Path) -> list[str]:
        if len(objects) != (count := len(module_numbers(self.inputs))):
            cause = f"The recorded link takes {count:,} objects, and there are {len(objects):,}."
            raise LinkError(cause, "Make every file compile, or give the link with --link.")
        shutil.rmtree(folder / "inputs", ignore_errors=True)
        # An archive that the command names twice is written once.
        paths: dict[LinkInput, Path] = {}
        places = {}
        for number, item in enumerate(self.inputs):
            if not isinstance(item, LinkWord):
                if item not in paths:
                    paths[item] = self._write(item, objects, folder / "inputs" / str(number))
                places[_place_of_input(number)] = str(paths[item])
        return [places.get(word, word) for word in words]

    def _write(self, item: ObjectFile | Archive, objects: Sequence[bytes], folder: Path) -> Path:
        """Write an input under its name in the build, by which a linker script may select it."""
        path = folder.joinpath(*(part for part in Path(item.name).parts if part not in ("/", "..")))
        path = path if path != folder else folder / "unnamed"
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(item, ObjectFile):
            content = item.content
            path.write_bytes(objects[content] if isinstance(content, int) else content)
            return path
        members = [
            self._write(member, objects, folder.with_name(f"{folder.name}-{number}"))
            for number, member in enumerate(item.members)
        ]
        archiver = str(self.toolchain.tool("llvm-ar"))
        # Appending keeps members that have the same name, as the build's archive may.
        finished = self._confined([archiver, "qcD", str(path), *map(str, members)], [folder.parent])
        if not finished.ok:
            raise LinkError(f"Cannot make {item.name} again: {finished.stderr[:2000]}", REMEDY)
        return path

    def _run(
        self, command: list[str], writable: Sequence[Path] = (), flags: Sequence[str] = ()
    ) -> Finished:
        if command[-1] == "-###":
            return self._confined(command, writable)
        named = (Path(flag.partition("=")[2] or flag) for flag in flags)
        files = [path for path in named if path.is_absolute() and path.is_file()]
        linker = [] if self.runs_gcc else [self._linker]
        return self._confined(command, writable, [*files, *_more_system_libraries()], linker)

    def _confined(
        self,
        command: list[str],
        writable: Sequence[Path],
        files: Sequence[Path] = (),
        programs: Sequence[Path] = (),
    ) -> Finished:
        access = Access((*self.readable, *files), (*self._programs, *programs), tuple(writable))
        env = dict.fromkeys(("TMPDIR", "HOME"), str(writable[0]))
        try:
            return run(command, cwd=self.directory, env=env, limits=self.limits, access=access)
        except OSError as error:
            cause = f"Cannot run the recorded link: {error.strerror}: {error.filename}."
            raise LinkError(cause, REMEDY) from None
