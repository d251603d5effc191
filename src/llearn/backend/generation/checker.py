"""Compile drafts of a method as if they were appended to their class's source file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from llearn.backend.hooks.backend import Backend
from llearn.backend.source.outline import Outline
from llearn.backend.source.tablegen import TableGenOutput
from llearn.core import Toolchain, UserError
from llearn.core.process.run import Argument, run

# Callers depend on the body of a function with one of these specifiers.
_NEEDS_ITS_BODY = frozenset(["auto", "constexpr"])
_LOCATION = re.compile(r"^draft(\d+):(\d+):(\d+): ", re.M)
_ERROR = re.compile(r"^(?=\S.*: (?:fatal )?error: )", re.M)
# Each draft is compiled as a method of a new subclass, so `final` is defined away.
_FLAGS = ["-std=c++17", "-fno-exceptions", "-Dfinal=", "-ferror-limit=0", "-fno-spell-checking"]
_FLAGS += ["-Wno-everything", "-Werror=return-type", "-fno-caret-diagnostics"]
_FLAGS += ["-Xclang", "-fallow-pch-with-compiler-errors"]


class Diagnostic(NamedTuple):
    """One of clang's errors."""

    offset: int
    """Where the error is, in characters from the start of the draft's body."""
    message: str


class HookChecker:
    """Compiles drafts for one backend. Each source file is precompiled once, into `scratch`."""

    def __init__(self, backend: Backend, toolchain: Toolchain, scratch: Path) -> None:
        self._backend, self._scratch = backend, scratch
        self.tablegen = TableGenOutput(backend.target, toolchain)
        self.llvm_headers = toolchain.prefix / "include"
        include_folders = (backend.target.folder, self.tablegen.folder, self.llvm_headers)
        self._clang: list[Argument] = [toolchain.tool("clang"), *toolchain.plugin_flags, *_FLAGS]
        self._clang += [f"-I{folder}" for folder in include_folders]

    def _clang_for(self, path: str) -> list[Argument]:
        """The command for a copy of one of the backend's files, which finds what that includes."""
        return [*self._clang, f"-iquote{(self._backend.target.folder / path).parent}"]

    def _precompiled(self, path: str) -> Path:
        """Precompile one of the backend's files, after generating the `.inc` files it needs."""
        header = self._scratch / f"{path.replace('/', '--')}.pch"
        if header.exists():
            return header
        copy = header.with_suffix("")
        copy.write_text(_without_bodies(self._backend.parsed.files[path]))
        command = [*self._clang_for(path), "-xc++-header", copy]
        dependencies = run([*command, "-M", "-MG"]).stdout.decode(errors="replace").split()
        for name in self.tablegen.rules.keys() & {Path(word).name for word in dependencies}:
            self.tablegen.make(name)
        done = run([*command, "-fpch-instantiate-templates", "-o", header])
        if not header.exists() or "fatal error" in done.stderr:
            header.unlink(missing_ok=True)
            raise UserError(
                f"clang cannot read {path}:\n{done.stderr[-2000:]}", "Fix it, or pass --no-check."
            )
        return header

    def check(
        self, owner: str, name: str, signature: str, bodies: Sequence[str], includes: Sequence[str]
    ) -> list[list[Diagnostic]]:
        """Compile several bodies for one method in one run of clang, and give each one's errors."""
        path = self._backend.file_for(owner)
        text = "".join(f'#include "{header}"\n' for header in includes) + "using namespace llvm;\n"
        for number, body in enumerate(bodies):
            head = f"struct Draft{number} : {owner} {{ using {owner}::{name}; {signature} override"
            text += f'#line 0 "draft{number}"\n{head}\n{body}\n}};\n'
        command = [*self._clang_for(path), "-include-pch", self._precompiled(path)]
        done = run([*command, "-fsyntax-only", "-xc++", "-"], stdin=text.encode())
        errors = [e for e in _ERROR.split(done.stderr)[1:] if not _is_access_error(e, owner)]
        diagnostics: list[list[Diagnostic]] = [[] for _ in bodies]
        for error in errors:
            if location := _LOCATION.search(error):
                number, line, column = map(int, location.groups())
                message = error.partition("error: ")[2].partition("\n")[0]
                offset = _offset_in(bodies[number], line, column)
                diagnostics[number].append(Diagnostic(offset, message))
        only_access_errors = not errors and "error: " in done.stderr
        if not (done.ok or any(diagnostics) or only_access_errors):
            # clang failed for a reason that lies in no draft, so none can be said to compile.
            return [[Diagnostic(0, done.stderr[:300])] for _ in bodies]
        return diagnostics


def _is_access_error(error: str, owner: str) -> bool:
    """Whether an error arises only because the draft is in a subclass of `owner`."""
    pattern = rf"is a (private|protected) member of '[^']*\b{owner}'"
    return bool(re.search(pattern, error.partition("\n")[0]))


def _offset_in(body: str, line: int, column: int) -> int:
    """Turn clang's line and column into an offset. Line 0 is the signature before the body."""
    if line == 0:
        return 0
    return sum(len(earlier) + 1 for earlier in body.split("\n")[: line - 1]) + column - 1


def _without_bodies(file: Outline) -> str:
    """Strip a file of the bodies that no draft depends on. They take most of clang's time."""
    source, pieces, copied_to = file.source, [], 0
    for function in file.definitions:
        body = source.span(function.body, function.stop)
        specifiers = source.tokens[function.first : function.opening]
        if "#" not in body and _NEEDS_ITS_BODY.isdisjoint(specifiers):
            pieces.append(source.text[copied_to : source.starts[function.body]])
            pieces.append("{ __builtin_trap(); }" + "\n" * body.count("\n"))
            copied_to = source.end(function.stop - 1)
    return "".join(pieces) + source.text[copied_to:]
