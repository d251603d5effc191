"""D, with LDC."""

import platform
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from llearn.core import Failure
from llearn.corpus.compile.language import NO_CODE, Compiler, ask
from llearn.corpus.compile.scan import C_NOISE
from llearn.corpus.compile.scripted import Scripted
from llearn.corpus.compile.workspace import IR_FILES, ScriptWorkspace
from llearn.corpus.layout import SIZE, SPEED

_TESTS = "compile its unit tests, which instantiate its templates"
_PRINT_LIBRARY_FOLDER = (
    r"ldc2 -v -o- - </dev/null | sed -n 's|^import *object.(\(.*\)/object.d)$|\1|p'"
)


class D(Scripted):
    name = "D"
    programs = ("ldc2",)
    packages = ("ldc 1.42.*",)
    noise = re.compile(rf"{C_NOISE.pattern}|/\+.*?\+/|`[^`]*`", re.S)
    function = re.compile(
        r"^(?![^(]*\b(class|struct|interface|union|template|enum)\b)[^=(]*[\w\])*]\s+"
        r"(?!(if|foreach|version|debug|this|extern|align|invariant)\b)(?P<name>[A-Za-z_]\w*)\s*\("
    )
    abstract = re.compile(
        r"\)\s*\(|\b(class|struct|interface|union)\s+\w+\s*\(|\b(template|version|debug|unittest|if|else)\b"
    )

    def complete(self, compiler: Compiler) -> Compiler | None:
        log = ask(compiler.program, "-v", "-o-", "-")
        runtime_import = re.search(r"^import +object\s\((.*)/object.d\)", log, re.M)
        if not runtime_import:
            return None
        library = Path(runtime_import[1])
        return replace(compiler, library=library, folders=(*compiler.folders, library))

    def imports(self, source: str) -> Iterator[str]:
        for names in re.findall(r"\bimport\s+([\w.,\s]+)", source):
            for path in re.findall(r"[\w/]+", names.replace(".", "/")):
                yield from (f"{path}.d", f"{path}/package.d")

    def repairs_for(self, failure: Failure, source: str) -> Iterator[str]:
        if failure.reason == NO_CODE and "unittest" in source:
            yield _TESTS

    def emit(self, work: ScriptWorkspace) -> None:
        # The library's path goes into assertions' messages, so it must not be the configured one.
        folders = [work.link_library(_PRINT_LIBRARY_FOLDER), *self.search_path(work)]
        options = ["-conf=", f"-mtriple={platform.machine()}-linux-gnu", "-c", "--output-ll"]
        options += [f"-I{folder}" for folder in folders]
        if _TESTS in work.repairs:
            options.append("-unittest")
        for split, level in {SPEED: "-O3", SIZE: "-Oz"}.items():
            work.compile(level, *options, work.file, f"-of={IR_FILES[split]}", split=split)
