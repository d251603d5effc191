"""Zig, which emits nothing that is not exported. So we export each function's address."""

import itertools
import platform
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from llearn.core import Failure
from llearn.corpus.language import KEEP, NO_CODE, Compiler, ask
from llearn.corpus.layout import SIZE, SPEED
from llearn.corpus.scan import C_NOISE, Definition
from llearn.corpus.scripted import Scripted
from llearn.corpus.workspace import IR_FILES, Workspace

_UPDATE = "use today's names for what the standard library has renamed"
_TESTS = "compile its tests, which instantiate its generics"
_TEST = re.compile(r'^test\s*(?:"(?:\\.|[^"\\\n])*"|\w+)?\s*\{', re.M)
_RENAMED: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"\b(std\.)?io\.getStd(Out|Err|In)\(\)\.(writer|reader)\(\)": (
        lambda m: f'@import("std").fs.File.std{m[2].lower()}().deprecated{m[3].title()}()'
    ),
    r"\b(std\.)?io\.getStd(Out|Err|In)\(\)": lambda m: (
        f'@import("std").fs.File.std{m[2].lower()}()'
    ),
    r"\bstd\.ArrayList\b": "std.array_list.Managed",
    r"\bstd\.rand\b": "std.Random",
    r"\bmem\.split\(": "mem.splitSequence(",
    r"\bmem\.tokenize\(": "mem.tokenizeAny(",
    r"\bmem\.copy\(": "mem.copyForwards(",
}
_CONTAINER = re.compile(r"\bconst\s+(\w+)\s*=\s*(\w+\s+)?(struct|union|enum|opaque)\b[^=]*$")


class Zig(Scripted):
    name = "Zig"
    programs = ("zig",)
    version_flag = "version"
    packages = ("zig 0.15.*",)
    drops_libraries = True
    noise = re.compile(rf"\\\\[^\n]*|{C_NOISE.pattern}|\berror\s*\{{[^}}]*\}}", re.S)
    function = re.compile(r"\bfn\s+(?P<name>\w+)(?!.*\bfn\s+\w)", re.S)
    abstract = re.compile(r"\b(comptime|anytype|inline|test|type|comptime_int)\b")

    def complete(self, compiler: Compiler) -> Compiler | None:
        library = re.search(r'lib_dir"?\s*[=:]\s*"(.*)"', ask(compiler.program, "env"))
        if not library:
            return None
        # zig gives the path from its working folder, which was the root.
        folder = Path("/", library[1])
        return replace(
            compiler, folders=(*compiler.folders, folder), env={"ZIG_LIB_DIR": str(folder)}
        )

    def definitions(self, code: str) -> list[Definition]:
        found = super().definitions(code)
        return [
            replace(d, is_concrete=d.is_concrete and all(map(_CONTAINER.search, d.scopes)))
            for d in found
        ]

    def imports(self, source: str) -> Iterator[str]:
        return iter(re.findall(r'@(?:import|embedFile)\(\s*"([^"]+\.\w+)"', source))

    def repairs_for(self, failure: Failure, source: str) -> Iterator[str]:
        yield from super().repairs_for(failure, source)
        if _updated(source) != source:
            yield _UPDATE
        if failure.reason == NO_CODE and _TEST.search(source):
            yield _TESTS

    def emit(self, work: Workspace) -> None:
        if _UPDATE in work.repairs:
            work.patch(_updated(work.source))
        if _TESTS in work.repairs:
            work.patch(_with_tests_as_functions(work.source))
        if KEEP in work.repairs:
            exports = (
                f"export const llearn_{number}: *const anyopaque = @ptrCast(&{_path(function)});\n"
                for number, function in enumerate(self.concrete(work))
            )
            work.write(work.file, "\n" + "".join(exports), append=True)
        options = [
            "-target",
            f"{platform.machine()}-linux-gnu",
            "-mcpu=baseline",
            "-fstrip",
            "-fno-emit-bin",
        ]
        options += ["--cache-dir", "out", "--global-cache-dir", work.link_cache()]
        for split, level in {SPEED: "ReleaseFast", SIZE: "ReleaseSmall"}.items():
            emit = f"-femit-llvm-ir={IR_FILES[split]}"
            work.compile("build-obj", f"-O{level}", *options, emit, work.file, split=split)


def _updated(source: str) -> str:
    for old, new in _RENAMED.items():
        source = re.sub(old, new, source)
    return source


def _with_tests_as_functions(source: str) -> str:
    """Zig's test runner would dwarf the file. Inlined into a test, a function would fold away."""
    numbers = itertools.count()
    source = re.sub(
        r"^(\s*(?:pub )?)(fn \w+\((?!.*\) type \{))", r"\1noinline \2", source, flags=re.M
    )
    source = re.sub(r"\b(std\.)?testing\.allocator\b", '@import("std").heap.page_allocator', source)
    return _TEST.sub(lambda _: f"fn llearn_test_{next(numbers)}() anyerror!void {{", source)


def _path(function: Definition) -> str:
    containers = (found[1] for scope in function.scopes if (found := _CONTAINER.search(scope)))
    return ".".join(["@This()", *containers, function.name])
