"""The base of the languages that clang does not compile: a few commands, and repairs to try."""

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
    Level,
    SourceLanguage,
    Task,
    Translation,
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
from llearn.corpus.compile.workspace import ScriptWorkspace, StepError

_MOST_IMPORTS = 200


class Scripted(SourceLanguage):
    """Compiles a copy of a file and of what it imports, and checks that its code is in the IR."""

    noise = C_NOISE
    """Matches comments and strings, which are blanked before the source is scanned."""
    function = re.compile("(?!)")
    """Matches the text before a brace if it declares a function, whose name is `name`."""
    abstract = re.compile("(?!)")
    """Matches such a text if it is generic, or is compiled only under some condition."""
    has_shell = False
    """Whether the compiler must be allowed to run the system's programs."""
    drops_libraries = False
    """Whether the compiler drops all functions of a file without `main`, unless they are kept."""

    @abstractmethod
    def emit(self, work: ScriptWorkspace) -> None:
        """Run the commands that write the `IR_FILES`, applying `work.repairs`."""

    def repairs_for(self, failure: Failure, source: str) -> Iterator[str]:
        """Name the repairs that might fix a failure, the likeliest first."""
        if failure.reason == NO_CODE:
            yield KEEP

    def imports(self, source: str) -> Iterator[str]:
        """The paths that a source may import, relative to its own folder or one above."""
        return iter(())

    def definitions(self, code: str) -> list[Definition]:
        """The functions of a source whose comments and strings are blanked."""
        return list(braced_functions(code, self.function, self.abstract))

    def is_program(self, code: str) -> bool:
        """Whether the code has an entry point, so that other functions may be inlined away."""
        return any(d.name == "main" and not d.scopes for d in self.definitions(code))

    def mangled(self, name: str) -> str:
        """The part of a function's name that its symbol holds."""
        return name

    def concrete(self, work: ScriptWorkspace) -> list[Definition]:
        """The functions that a repair can ask the compiler to keep."""
        return [d for d in self.definitions(blank(self.noise, work.source)) if d.is_concrete]

    def translate(self, task: Task) -> Translation:
        outcome = self._with_repairs(task)
        return replace(outcome, repairs=task.module.repairs + outcome.repairs)

    def _with_repairs(self, task: Task) -> Translation:
        code = blank(self.noise, task.source)
        must_keep = self.drops_libraries and not self.is_program(code)
        outcome = first = self._attempt(task, code, (KEEP,) if must_keep else ())
        tried = set(outcome.repairs)
        while isinstance(failure := outcome.levels, Failure) and not failure.met_a_limit:
            repairs = self.repairs_for(failure, task.source)
            repair = next((name for name in repairs if name not in tried), None)
            if repair is None:
                # The first error tells the user more than one that a wrong repair caused.
                return outcome if failure.reason == NO_CODE else first
            tried.add(repair)
            outcome = self._attempt(task, code, (*outcome.repairs, repair))
        return outcome

    def _attempt(self, task: Task, code: str, repairs: tuple[str, ...]) -> Translation:
        with scratch_folder() as folder:
            work = ScriptWorkspace(task, folder, repairs, self.has_shell)
            self.copy_sources(work)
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
                is_from_llvm = result.command.startswith(("llvm-", "opt "))
                if is_from_llvm and result.reason not in TRANSIENT_REASONS:
                    result = _rejected(result, task.compiler)
            return Translation(result, repairs, tuple(work.includes))

    def copy_sources(self, work: ScriptWorkspace) -> None:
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
                candidates = (posixpath.normpath(folder / imported) for folder in importer.parents)
                file = next((name for name in candidates if name in module.tree), None)
                is_copied = file == module.path or file in work.includes
                if file and not is_copied and module.can_read(file):
                    work.copy(file, f"src/{file}")
                    text = module.read(file).decode(errors="replace")
                    waiting.append((PurePosixPath(file), text))

    def search_path(self, work: ScriptWorkspace) -> list[str]:
        """The folders in which the compiler should look for the copied imports."""
        return list(map(str, PurePosixPath(work.file).parents))[:-1] if work.includes else []

    def _missing(self, code: str, irs: list[str]) -> list[str]:
        """The names of the functions that some level's IR lacks, or "" if it defines nothing."""
        definitions, is_program = self.definitions(code), self.is_program(code)
        concrete = [d for d in definitions if d.is_concrete]
        needed = uncalled(definitions, code) if is_program else concrete
        missing = []
        for symbols in map(Symbols, irs):
            missing += [
                d.name for d in needed if d.name != "main" and self.mangled(d.name) not in symbols
            ]
            has_some_code = is_program or any(self.mangled(d.name) in symbols for d in definitions)
            if not symbols or (definitions and not has_some_code):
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
