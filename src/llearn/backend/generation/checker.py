"""Compile drafts of a method as if they stood at the end of their class's file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from llearn.backend.hooks.backend import Backend
from llearn.backend.source.outline import Outline
from llearn.backend.source.tablegen import Tables
from llearn.core import Toolchain, UserError
from llearn.core.process.run import Argument, run

_NEEDS_ITS_BODY = frozenset(["auto", "constexpr"])
_LOCATION = re.compile(r"^draft(\d+):(\d+):(\d+): ", re.M)
_ERROR = re.compile(r"^(?=\S.*: (?:fatal )?error: )", re.M)
# A draft is a method of a subclass, so `final` has to go.
_FLAGS = ["-std=c++17", "-fno-exceptions", "-Dfinal=", "-ferror-limit=0", "-fno-spell-checking"]
_FLAGS += ["-Wno-everything", "-Werror=return-type", "-fno-caret-diagnostics"]
_FLAGS += ["-Xclang", "-fallow-pch-with-compiler-errors"]


class Complaint(NamedTuple):
    """One of clang's errors."""

    offset: int
    """In the draft's body."""
    message: str


class Checker:
    """Checks drafts for one backend. Each file that it needs is parsed once, into `scratch`."""

    def __init__(self, backend: Backend, toolchain: Toolchain, scratch: Path) -> None:
        self._backend, self._scratch = backend, scratch
        self.tables, self.headers = Tables(backend.target, toolchain), toolchain.prefix / "include"
        self._clang: list[Argument] = [toolchain.tool("clang"), *toolchain.plugin_flags, *_FLAGS]
        self._clang += [
            f"-I{backend.target.folder}",
            f"-I{self.tables.folder}",
            f"-I{self.headers}",
        ]

    def _beside(self, path: str) -> str:
        return f"-iquote{(self._backend.target.folder / path).parent}"

    def _parsed(self, path: str) -> Path:
        header = self._scratch / f"{path.replace('/', '--')}.pch"
        if not header.exists():
            header.with_suffix("").write_text(_declarations(self._backend.reading.files[path]))
            source = [self._beside(path), "-xc++-header", str(header.with_suffix(""))]
            needed = run([*self._clang, "-M", "-MG", *source]).stdout.decode(errors="replace")
            for name in self.tables.rules.keys() & {Path(word).name for word in needed.split()}:
                self.tables.make(name)
            done = run([*self._clang, *source, "-fpch-instantiate-templates", "-o", header])
            if not header.exists() or "fatal error" in done.stderr:
                header.unlink(missing_ok=True)
                raise UserError(
                    f"clang cannot read {path}:\n{done.stderr[-2000:]}",
                    "Mend it, or pass --no-check.",
                )
        return header

    def check(
        self, owner: str, name: str, signature: str, bodies: Sequence[str], includes: Sequence[str]
    ) -> list[list[Complaint]]:
        """Give each body's errors."""
        path = self._backend.file_for(owner)
        text = "".join(f'#include "{header}"\n' for header in includes) + "using namespace llvm;\n"
        for number, body in enumerate(bodies):
            head = f"struct Draft{number} : {owner} {{ using {owner}::{name}; {signature} override"
            text += f'#line 0 "draft{number}"\n{head}\n{body}\n}};\n'
        command = [
            *self._clang,
            self._beside(path),
            "-include-pch",
            self._parsed(path),
            "-fsyntax-only",
            "-xc++",
            "-",
        ]
        done = run(command, stdin=text.encode())
        found: list[list[Complaint]] = [[] for _ in bodies]
        own_members = re.compile(rf"is a (private|protected) member of '[^']*\b{owner}'")
        errors = [
            e for e in _ERROR.split(done.stderr)[1:] if not own_members.search(e.partition("\n")[0])
        ]
        for error in errors:
            message = error.partition("error: ")[2].partition("\n")[0]
            if place := _LOCATION.search(error):
                number, line, column = map(int, place.groups())
                before = bodies[number].split("\n")[: max(line - 1, 0)]
                found[number].append(
                    Complaint(
                        sum(len(each) + 1 for each in before) + (column - 1) * bool(line), message
                    )
                )
        if not done.ok and not any(found) and (errors or "error: " not in done.stderr):
            return [[Complaint(0, done.stderr[:300])] for _ in bodies]
        return found


def _declarations(file: Outline) -> str:
    """A file without the bodies that no draft depends on. They take most of clang's time."""
    source, pieces, since = file.source, [], 0
    for f in file.functions:
        body = source.span(f.body, f.stop)
        if (
            f.defined
            and "#" not in body
            and _NEEDS_ITS_BODY.isdisjoint(source.tokens[f.first : f.opening])
        ):
            pieces += [source.text[since : source.starts[f.body]], "{ __builtin_trap(); }"]
            pieces.append("\n" * body.count("\n"))
            since = source.end(f.stop - 1)
    return "".join(pieces) + source.text[since:]
