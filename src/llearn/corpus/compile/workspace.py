"""A scratch folder in which a file is compiled, which records each step as a shell script.

The script goes into the row. Run in the project's root, it prints the same IR again.
"""

import posixpath
import shlex
from pathlib import Path

from llearn.core import Failure, Toolchain
from llearn.core.llvm.reasons import failure_of
from llearn.core.llvm.toolchain import LLVM_MAJOR
from llearn.core.process.confine import Access
from llearn.core.process.run import Finished, run
from llearn.corpus.compile.language import Level, Task
from llearn.corpus.layout import SIZE, SPEED

IR_FILES = {SPEED: "speed.ll", SIZE: "size.ll"}
_OPTIMISE = {
    SPEED: ["-passes=default<O3>"],
    SIZE: [
        "-passes=forceattrs,default<Oz>",
        "-force-attribute=optsize",
        "-force-attribute=minsize",
    ],
}
_SHELL = (Path("/usr/bin"), Path("/bin"))


class StepError(Exception):
    """A command of the script failed."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


def here_document(name: str, text: str, redirection: str = ">") -> str:
    """A shell command that writes a text to a file."""
    end = "END"
    while end in text:
        end += "_"
    return f"cat {redirection}{name} <<'{end}'\n{text.removesuffix('\n')}\n{end}"


def clang_in_a_script(toolchain: Toolchain) -> str:
    """The start of a script's command that runs the clang on the PATH with the host flags."""
    prefix = '"$(realpath "$(clang -print-resource-dir)/../../..")"'
    pieces = (flag.split(str(toolchain.prefix)) for flag in toolchain.host_flags)
    return " ".join(["clang", *(prefix.join(map(shlex.quote, flag)) for flag in pieces)])


class ScriptWorkspace:
    """One attempt at one file. Commands run in its folder, where the file's copy is `file`."""

    def __init__(self, task: Task, folder: Path, repairs: tuple[str, ...], has_shell: bool) -> None:
        self.task, self.folder, self.repairs = task, folder, repairs
        self.source = task.source
        self.file = ""
        self.includes: list[str] = []
        self._programs = (*task.compiler.folders, *task.toolchain.folders)
        if has_shell:
            self._programs += _SHELL
        self._cache = folder
        (folder / "tmp").mkdir()
        self._steps: list[tuple[str | None, str]] = []
        self._flags: dict[str | None, list[str]] = {}
        self._parsed: set[str] = set()

    def copy(self, path: str, name: str) -> None:
        """Copy the project's file `path` into the folder as `name`."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(self.task.module.read(path))
        self.record(f'install -D "$root"/{shlex.quote(path)} {shlex.quote(name)}')
        if path != self.task.module.path:
            self.includes.append(path)

    def write(self, name: str, text: str, *, append: bool = False) -> None:
        """Write a generated file into the folder, or append to a file there."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / name).open("a" if append else "w", errors="surrogateescape") as file:
            file.write(text.removesuffix("\n") + "\n")
        if not append and (parent := posixpath.dirname(name)):
            self.record(f"mkdir -p {shlex.quote(parent)}")
        self.record(here_document(shlex.quote(name), text, ">>" if append else ">"))

    def patch(self, source: str) -> None:
        """Replace the copy of the source with a changed text."""
        if source != self.source:
            self.source = source
            self.write(self.file, source)

    def link_library(self, command: str) -> str:
        """Link the standard library into the folder, so that no local path reaches the IR.

        `command` is the shell command with which the script finds that library.
        """
        (self.folder / "library").symlink_to(self.task.compiler.library or "")
        self.record(f'ln -s "$({command})" library')
        return "library"

    def link_cache(self) -> str:
        """Give the compiler a cache that outlasts this file. The script calls it `cache`."""
        self._cache = self.task.shared.folder(self.task.module.language)
        (self.folder / "cache").symlink_to(self._cache)
        return str(self._cache)

    def record(self, line: str, split: str | None = None) -> None:
        """Add a line to the script of one level, or of both."""
        self._steps.append((split, line))

    def compile(self, *arguments: str, split: str | None = None, leaves: str = "") -> None:
        """Run the language's compiler, for one split or for both.

        If `leaves` names a file, the step succeeds if that file is written, whatever the exit
        status.
        """
        self._flags[split] = self._as_recorded(arguments)
        name = self.task.compiler.version.split()[0]
        self._run([str(self.task.compiler.program)], name, arguments, split, leaves)

    def llvm(self, tool: str, *arguments: str, split: str | None = None) -> None:
        """Run one of LLVM's tools. IR that one of them wrote needs no further check."""
        toolchain = self.task.toolchain
        command = [str(toolchain.tool(tool)), *(toolchain.host_flags if tool == "clang" else ())]
        self._run(command, tool, arguments, split, "")
        self._parsed.update(arguments[-1:])

    def optimise(self, unoptimised: str, splits: tuple[str, ...] = (SPEED, SIZE)) -> None:
        """Optimise IR with `opt`, for a compiler that lacks a level for speed or for size."""
        for split in splits:
            options = ("-S", "-strip-debug", *_OPTIMISE[split])
            self.llvm("opt", *options, unoptimised, "-o", IR_FILES[split], split=split)

    def levels(self) -> dict[str, Level]:
        """Collect each level's IR, once LLVM has parsed it."""
        steps = list(self._steps)
        is_sure_to_parse = self.task.compiler.llvm_major == LLVM_MAJOR
        if not is_sure_to_parse and not self._parsed.issuperset(IR_FILES.values()):
            # This parses and verifies both in one process, and links nothing.
            self.llvm("llvm-link", "--only-needed", *IR_FILES.values(), "-o", "/dev/null")
        levels = {}
        for split, name in IR_FILES.items():
            lines = [line for step_split, line in steps if step_split in (None, split)]
            script = ['set -e; root=$PWD; cd "$(mktemp -d)"', *lines, f"cat {name}\n"]
            ir = (self.folder / name).read_bytes().decode(errors="backslashreplace")
            levels[split] = Level(
                ir, self._flags.get(split) or self._flags[None], "\n".join(script)
            )
        return levels

    def _as_recorded(self, arguments: tuple[str, ...]) -> list[str]:
        return ["cache" if word == str(self._cache) else word for word in arguments]

    def _run(
        self,
        command: list[str],
        name: str,
        arguments: tuple[str, ...],
        split: str | None,
        leaves: str,
    ) -> None:
        home = str(self.folder)
        env = {"HOME": home, "TMPDIR": f"{home}/tmp", "LC_ALL": "C.UTF-8", "SOURCE_DATE_EPOCH": "0"}
        finished: Finished = run(
            [*command, *arguments],
            cwd=self.folder,
            env=env | self.task.compiler.env,
            limits=self.task.module.limits,
            access=Access(execute=self._programs, write=(self.folder, self._cache)),
        )
        shown = [name, *self._as_recorded(arguments)]
        succeeded = (self.folder / leaves).is_file() if leaves else finished.ok
        if finished.timed_out or not succeeded:
            raise StepError(
                failure_of(self.task.module.path, "corpus", shown, finished, self.folder)
            )
        program = clang_in_a_script(self.task.toolchain) if name == "clang" else name
        ending = ">&2 || true" if leaves else ">&2"
        self.record(f"{program} {shlex.join(shown[1:])} {ending}", split)
