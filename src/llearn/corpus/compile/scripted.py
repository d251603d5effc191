"""The languages that clang does not compile: each is a short script, and the repairs to try."""

import posixpath
import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from llearn.core import Failure
from llearn.core.llvm.reasons import NEWER_LLVM, TRANSIENT_REASONS
from llearn.core.llvm.toolchain import LLVM_MAJOR
from llearn.core.process.run import scratch_folder
from llearn.corpus.compile.language import (
    KEEP,
    NO_CODE,
    Compiler,
    Language,
    Level,
    Outcome,
    Task,
    local_path,
    no_code,
)
from llearn.corpus.compile.scan import (
    C_NOISE,
    Definition,
    Symbols,
    blank,
    braced_functions,
    uncalled,
)
from llearn.corpus.compile.workspace import StepError, Workspace

_MOST_IMPORTS = 200


class Scripted(Language):
    """Compiles a copy of a file and of what it imports, and checks that its code is in the IR."""

    noise = C_NOISE
    function = re.compile("(?!)")
    """Finds a function's `name` in the text before a brace."""
    abstract = re.compile("(?!)")
    """Marks such a text as generic, or as compiled only under some condition."""
    has_shell = False
    """Whether the compiler starts the system's programs. Without, a source file cannot either."""
    drops_libraries = False
    """Whether a file without `main` always needs its functions kept."""

    @abstractmethod
    def emit(self, work: Workspace) -> None:
        """Write the files of `IR_FILES`, given `work.repairs`."""

    def repairs_for(self, failure: Failure, source: str) -> Iterator[str]:
        """Name the repairs that might cure a failure, the likeliest first."""
        if failure.reason == NO_CODE:
            yield KEEP

    def imports(self, source: str) -> Iterator[str]:
        """The files that a source may import, from its own folder or one above."""
        return iter(())

    def definitions(self, code: str) -> list[Definition]:
        """The functions of a source whose comments and strings are blanked."""
        return list(braced_functions(code, self.function, self.abstract))

    def is_program(self, code: str) -> bool:
        """Whether it has an entry point, from which the optimiser may inline and drop the rest."""
        return any(d.name == "main" and not d.scopes for d in self.definitions(code))

    def mangled(self, name: str) -> str:
        """The part of a function's name that its symbol holds."""
        return name

    def concrete(self, work: Workspace) -> list[Definition]:
        """The functions that a repair can ask the compiler to keep."""
        return [d for d in self.definitions(blank(self.noise, work.source)) if d.is_concrete]

    def translate(self, task: Task) -> Outcome:
        outcome = self._with_repairs(task)
        return replace(outcome, repairs=task.module.repairs + outcome.repairs)

    def _with_repairs(self, task: Task) -> Outcome:
        code = blank(self.noise, task.source)
        kept = self.drops_libraries and not self.is_program(code)
        outcome = first = self._attempt(task, code, (KEEP,) * kept)
        tried = set(outcome.repairs)
        while isinstance(failure := outcome.levels, Failure) and not failure.met_a_limit:
            repair = next(
                (r for r in self.repairs_for(failure, task.source) if r not in tried), None
            )
            if repair is None:
                # A guess that failed in its own way says less than the error that led to it.
                return outcome if failure.reason == NO_CODE else first
            tried.add(repair)
            outcome = self._attempt(task, code, (*outcome.repairs, repair))
        return outcome

    def _attempt(self, task: Task, code: str, repairs: tuple[str, ...]) -> Outcome:
        with scratch_folder() as folder:
            work = Workspace(task, folder, repairs, self.has_shell)
            self.bring_in(work)
            result: dict[str, Level] | Failure
            try:
                self.emit(work)
                result = work.levels()
                if missing := self._missing(code, [level.ir for level in result.values()]):
                    result = no_code(task.module, set(missing) - {""})
                elif any(str(folder) in level.ir for level in result.values()):
                    result = local_path(task.module)
            except StepError as error:
                result = error.failure
                if (
                    result.command.startswith(("llvm-", "opt "))
                    and result.reason not in TRANSIENT_REASONS
                ):
                    result = _rejected(result, task.compiler)
            return Outcome(result, repairs, tuple(work.includes))

    def bring_in(self, work: Workspace) -> None:
        """Copy the file, under a name that is an identifier, and all that it imports."""
        module = work.task.module
        path = PurePosixPath(module.path)
        stem = re.sub(r"^(?=\d)|[\W_]+", "_", path.stem, flags=re.ASCII)
        name = path.stem if path.stem.isidentifier() else f"m{stem}".rstrip("_")
        work.file = posixpath.normpath(f"src/{path.parent}/{name}{path.suffix}")
        work.copy(module.path, work.file)
        waiting = [(path, work.source)]
        while module.tree and waiting and len(work.includes) < _MOST_IMPORTS:
            importer, source = waiting.pop()
            for imported in self.imports(source):
                places = (posixpath.normpath(folder / imported) for folder in importer.parents)
                found = next((place for place in places if place in module.tree), module.path)
                if found != module.path and found not in work.includes and module.can_read(found):
                    work.copy(found, f"src/{found}")
                    waiting.append(
                        (PurePosixPath(found), module.read(found).decode(errors="replace"))
                    )

    def search_path(self, work: Workspace) -> list[str]:
        """The folders in which the compiler should look for those imports."""
        return list(map(str, PurePosixPath(work.file).parents))[:-1] if work.includes else []

    def _missing(self, code: str, irs: list[str]) -> list[str]:
        """The functions that should be in each level's IR, and are not."""
        definitions, is_program = self.definitions(code), self.is_program(code)
        concrete = [d for d in definitions if d.is_concrete]
        needed = uncalled(definitions, code) if is_program else concrete
        missing = []
        for symbols in map(Symbols, irs):
            missing += [
                d.name for d in needed if d.name != "main" and self.mangled(d.name) not in symbols
            ]
            some = is_program or any(self.mangled(d.name) in symbols for d in definitions)
            if not symbols or (definitions and not some):
                missing += [d.name for d in definitions] or [""]
        return missing


def _rejected(failure: Failure, compiler: Compiler) -> Failure:
    """The failure of IR that one of LLVM's tools could not read."""
    if (compiler.llvm_major or 0) <= LLVM_MAJOR:
        return replace(failure, reason="IR that LLVM rejects")
    message = (
        f"error: {compiler.version} writes IR for LLVM {compiler.llvm_major}, which is newer than"
        f" llearn's LLVM {LLVM_MAJOR}. Use an older release of it.\n{failure.message}"
    )
    return replace(failure, reason=NEWER_LLVM, message=message)
