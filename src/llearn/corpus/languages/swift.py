"""Swift, with swiftc. LLVM rejects much of its text IR, so this goes through bitcode."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from llearn.core import Failure
from llearn.corpus.compile.language import KEEP, Compiler, ask
from llearn.corpus.compile.scan import C_NOISE
from llearn.corpus.compile.scripted import Scripted
from llearn.corpus.compile.workspace import IR_FILES, ScriptWorkspace
from llearn.corpus.layout import SIZE, SPEED

_FOUNDATION = "import Foundation"
_AS_TEXT = "write text IR, as writing bitcode crashes"
_APPLE_IMPORT = re.compile(r"^[ \t]*import[ \t]+(UIKit|Cocoa|AppKit|Darwin(\.\w+)*)\b", re.M)
_DECLARATIONS = (
    r"(import|func|class|struct|enum|protocol|extension|typealias|public|private|final|internal"
    r"|open|fileprivate|indirect|infix|prefix|postfix)\b"
)


class Swift(Scripted):
    name = "Swift"
    programs = ("swiftc",)
    advice = "Install Swift from swift.org (on Debian 13, swiftlang), and put it on the PATH."
    has_shell = True
    drops_libraries = True
    noise = re.compile(rf'""".*?"""|^[ \t]*#if\b.*?#endif|{C_NOISE.pattern}', re.S | re.M)
    function = re.compile(
        r"\bfunc\s+(?P<name>[A-Za-z_]\w*)(?!.*\b(func|var|class|struct|init)\b)", re.S | re.A
    )
    abstract = re.compile(
        r"\b(protocol|var|init|subscript|if|for|while|do)\b(?!.*\b(func|class|struct|enum|extension)\b)|@inline\(__always|[=(]\s*$",
        re.S,
    )

    def complete(self, compiler: Compiler) -> Compiler | None:
        described = ask(compiler.program, "-print-target-info")
        paths = json.loads(described)["paths"] if described.startswith("{") else {}
        prefixes = [Path(paths.get("runtimeResourcePath", "/")).parent.parent]
        prefixes += [Path(paths.get("sdkPath", "/")) / "usr"]
        swift_folders = (
            prefix for prefix in prefixes if prefix not in (Path("/"), Path("/usr"), Path.home())
        )
        # The driver reads its own memory map. Swift has no way to put a file into its output.
        system = (Path("/usr/libexec"), Path("/proc"))
        return replace(compiler, folders=(*compiler.folders, *system, *swift_folders))

    def is_program(self, code: str) -> bool:
        return "@main" in code or bool(re.search(rf"^(?!{_DECLARATIONS})[a-z_]", code, re.M))

    def mangled(self, name: str) -> str:
        """A name's first word, since Swift's mangling may abbreviate the later ones."""
        return re.split(r"(?<=[a-z0-9])(?=[A-Z_])", name)[0]

    def repairs_for(self, failure: Failure, source: str) -> Iterator[str]:
        if failure.reason == "undeclared name" or _APPLE_IMPORT.search(source):
            yield _FOUNDATION
        if failure.reason == "compiler crash":
            yield _AS_TEXT
        yield from super().repairs_for(failure, source)

    def copy_sources(self, work: ScriptWorkspace) -> None:
        work.file = "main.swift"
        work.copy(work.task.module.path, work.file)

    def emit(self, work: ScriptWorkspace) -> None:
        source = work.source
        if KEEP in work.repairs:
            source = re.sub(r"\b(file)?private\b(?!\s*\()", "", source)
        work.patch(_APPLE_IMPORT.sub("", source) if _FOUNDATION in work.repairs else source)
        if _FOUNDATION in work.repairs:
            work.write(work.file, "\nimport Foundation", append=True)
        cache = work.link_cache()
        options = ["-module-name", "main", "-module-cache-path", cache, "-suppress-warnings"]
        if KEEP in work.repairs:
            options.append("-enable-testing")
        if "@main" in source:
            options.append("-parse-as-library")
        for split, level in {SPEED: "-O", SIZE: "-Osize"}.items():
            if _AS_TEXT in work.repairs:
                work.compile(
                    level, *options, "-emit-ir", work.file, "-o", IR_FILES[split], split=split
                )
                continue
            work.compile(level, *options, "-emit-bc", work.file, "-o", "main.bc", split=split)
            work.llvm("llvm-dis", "main.bc", "-o", IR_FILES[split], split=split)
