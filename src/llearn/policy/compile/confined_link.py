"""Run a recorded link again, confined, on new objects."""

import functools
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llearn.core import Limits, UserError
from llearn.core.process.confine import SYSTEM_LIBRARIES, Access
from llearn.core.process.run import Finished, run
from llearn.policy.compile.link import OBJECTS, OUTPUT, Linker, LinkError
from llearn.policy.compile.link_arguments import LinkWord
from llearn.policy.compile.link_inputs import Archive, LinkInput, ObjectFile, module_numbers

REMEDY = "Build again with LLEARN_RECORD and keep the build's files, or give the link with --link."
_LINKER_NAME = re.compile(r"([\w.]+-)*ld(\.(bfd|gold|lld|mold))?(-[\d.]+)?")
_SYSTEM_FOLDERS = (Path("/usr/bin"), Path("/usr/local/bin"), Path("/bin"), *SYSTEM_LIBRARIES)


@functools.cache
def _more_system_libraries() -> list[Path]:
    """Where libraries are installed by hand, and where Debian has those for other targets."""
    return [Path("/usr/local/lib"), *Path("/usr").glob("*-*-*/lib*")]


@dataclass(frozen=True, kw_only=True)
class RecordedLinker(Linker):
    """A link from a recording. It takes one object for each of the modules that it links.

    `command` is the link with its inputs by their names in the build.
    """

    inputs: tuple[LinkInput, ...]
    """The command's arguments."""
    directory: Path
    """The folder that the link ran in."""
    readable: tuple[Path, ...]
    limits: Limits

    @property
    def _remedy(self) -> str:
        return REMEDY

    @functools.cached_property
    def _words(self) -> list[str]:
        stand_in = self.command.partition(" ")[0]
        # clang is asked for its linker with the options alone, as the inputs may not exist.
        options = (w for w in self.inputs if isinstance(w, LinkWord) and w.kind == "driver")
        return [stand_in, OBJECTS, *(word.text for word in options), "-o", OUTPUT]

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
        trusted = [folder.resolve() for folder in (*self.toolchain.folders, *_SYSTEM_FOLDERS)]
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
        paths: dict[LinkInput, Path] = {}
        command = words[: words.index(OBJECTS)]
        for item in self.inputs:
            if isinstance(item, LinkWord):
                command += item.spelled()
                continue
            if item not in paths:
                paths[item] = self._write(item, objects, folder / "inputs" / str(len(paths)))
            command += ["-Xlinker", str(paths[item])]
        return [*command, "-o", OUTPUT]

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
        return self._confined(
            command, writable, [*files, *_more_system_libraries()], [self._linker]
        )

    def _confined(
        self,
        command: list[str],
        writable: Sequence[Path],
        files: Sequence[Path] = (),
        programs: Sequence[Path] = (),
    ) -> Finished:
        access = Access(
            (*self.readable, *files), (*self.toolchain.folders, *programs), tuple(writable)
        )
        env = dict.fromkeys(("TMPDIR", "HOME"), str(writable[0]))
        try:
            return run(command, cwd=self.directory, env=env, limits=self.limits, access=access)
        except OSError as error:
            cause = f"Cannot run the recorded link: {error.strerror}: {error.filename}."
            raise LinkError(cause, REMEDY) from None
