"""Fortran, with flang, which has no size level of its own."""

import functools
import os
import platform
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from llearn.core import Failure
from llearn.core.project.languages import SUFFIXES
from llearn.core.project.tree import SourceTree
from llearn.corpus.compile.language import NO_CODE, Compiler
from llearn.corpus.compile.scan import Definition
from llearn.corpus.compile.scripted import Scripted
from llearn.corpus.compile.workspace import IR_FILES, ScriptWorkspace
from llearn.corpus.layout import SIZE, SPEED

_FORMS = {"read as free form": "-ffree-form", "read as fixed form": "-ffixed-form"}
# The flags that flang's driver would pass to its front end.
_PIE = ("-mrelocation-model", "pic", "-pic-level", "2", "-pic-is-pie", "-mframe-pointer=none")
_SPEED = ("-O3", "-vectorize-loops", "-vectorize-slp", "-fversion-loops-for-stride")
_LONG_LINES = "read past column 72"
_MODULE = re.compile(rb"^[ \t]*module[ \t]+(\w+)[ \t\r]*(?:!.*)?$", re.M | re.I)
_USE = re.compile(rb"^[ \t]*use\b[ \t:]*(\w+)", re.M | re.I)
_PROCEDURE = re.compile(r"^(?![ \t]*end)[^\n!]*?\b(?:subroutine|function)[ \t]+(\w+)", re.M | re.I)


class Fortran(Scripted):
    name = "Fortran"
    programs = ("flang-22", "flang")
    packages = ("flang 22.*",)
    noise = re.compile(
        r"""![^\n]*|^[c*][^\na-z][^\n]*|'[^'\n]*'|"[^"\n]*"|"""
        r"^[ \t]*(?:abstract )?interface\b.*?end\s*interface",
        re.M | re.I | re.S,
    )

    def complete(self, compiler: Compiler) -> Compiler | None:
        folders = (*compiler.folders, compiler.program.resolve().parent)
        return replace(compiler, folders=folders)

    def definitions(self, code: str) -> list[Definition]:
        # flang emits them all, but those that a program or a procedure contains may be inlined.
        return [Definition(name, is_concrete=False) for name in _PROCEDURE.findall(code)]

    def is_program(self, code: str) -> bool:
        return bool(re.search(r"^[ \t]*program\b", code, re.M | re.I))

    def imports(self, source: str) -> Iterator[str]:
        return iter(re.findall(r"""^[ \t#]*include[ \t]*["']([^"']+)""", source, re.M | re.I))

    def repairs_for(self, failure: Failure, source: str) -> Iterator[str]:
        if failure.reason not in (NO_CODE, "missing module"):
            is_fixed = PurePosixPath(failure.path).suffix.lower() in (".f", ".for")
            yield from (_LONG_LINES, "read as free form") if is_fixed else ("read as fixed form",)

    def emit(self, work: ScriptWorkspace) -> None:
        # The front end on its own saves starting a second process, which is a third of the time.
        options = ["-fc1", "-triple", f"{platform.machine()}-unknown-linux-gnu", "-w", *_PIE]
        options += [flag for flag in work.task.module.flags if flag.startswith(("-D", "-U"))]
        for path in _used_modules(work):
            work.copy(path, f"src/{path}")
            work.compile(*options, "-fsyntax-only", f"src/{path}")
        options += [flag for repair, flag in _FORMS.items() if repair in work.repairs]
        if _LONG_LINES in work.repairs:
            options.append("-ffixed-line-length=none")
        # flang writes the file's absolute path into the IR, and this one is the same everywhere.
        options += ["-emit-llvm", f"/proc/self/cwd/{work.file}"]
        work.compile(*options, *_SPEED, "-o", IR_FILES[SPEED], split=SPEED)
        work.compile(*options, "-O0", "-o", "plain.ll", split=SIZE)
        work.optimise("plain.ll", (SIZE,))


def _used_modules(work: ScriptWorkspace) -> list[str]:
    """The files that define the modules which this one uses, each after those that it uses."""
    module = work.task.module
    ordered: list[str] = []
    seen = {module.path}

    def visit(path: str, tree: SourceTree) -> None:
        text = tree.read(path)
        defined_here = {name.lower() for name in _MODULE.findall(text)}
        for name in dict.fromkeys(name.lower() for name in _USE.findall(text)):
            files = [] if name in defined_here else _module_files(tree).get(name, [])
            nearest = max(
                files, key=lambda file: len(os.path.commonpath([file, path])), default=None
            )
            if nearest and nearest not in seen and module.can_read(nearest):
                seen.add(nearest)
                visit(nearest, tree)
                ordered.append(nearest)

    if module.tree:
        visit(module.path, module.tree)
    return ordered


@functools.lru_cache(maxsize=4)
def _module_files(tree: SourceTree) -> dict[bytes, list[str]]:
    """Map the name of each Fortran module in a tree to the files that define it."""
    files: dict[bytes, list[str]] = {}
    for path in tree.files:
        for name in _MODULE.findall(tree.read(path)) if path.endswith(SUFFIXES["Fortran"]) else ():
            files.setdefault(name.lower(), []).append(path)
    return files
