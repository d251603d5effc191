"""Zig, which emits nothing that is not exported. So we export each function's address."""

import itertools
import platform
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from llearn.core import Failure
from llearn.corpus.compile.language import KEEP, NO_CODE, Compiler, ask, llvm_major_in
from llearn.corpus.compile.scan import C_NOISE, Definition
from llearn.corpus.compile.scripted import Scripted
from llearn.corpus.compile.workspace import IR_FILES, ScriptWorkspace
from llearn.corpus.layout import SIZE, SPEED

_UPDATE = "use today's names for what the standard library has renamed"
_TESTS = "compile its tests, which instantiate its generics"
_TEST = re.compile(r'^test\s*(?:"(?:\\.|[^"\\\n])*"|\w+)?\s*\{', re.M)
_STD = '@import("std")'
_STREAM = r"(?<![.\w])(?:std\.)?(?:io\.getStd|fs\.File\.std)(?i:(out|err|in))\(\)"
type _Renames = dict[str, str | Callable[[re.Match[str]], str]]
_RENAMED: _Renames = {
    r"\bstd\.ArrayList\b(?=.*\)\.init\()": "std.array_list.Managed",
    r"\bstd\.rand\b": "std.Random",
    r"\bmem\.split\(": "mem.splitSequence(",
    r"\bmem\.tokenize\(": "mem.tokenizeAny(",
    r"\bmem\.copy\(": "mem.copyForwards(",
    r"\bmem\.trimLeft\(": "mem.trimStart(",
    r"\bmem\.trimRight\(": "mem.trimEnd(",
    r"\bheap\.GeneralPurposeAllocator\b": "heap.DebugAllocator",
}
_RENAMED_IN_15: _Renames = {
    rf"{_STREAM}\.(writer|reader)\(\)": (
        lambda m: f"{_STD}.fs.File.std{m[1].lower()}().deprecated{m[2].title()}()"
    ),
    _STREAM: lambda m: f"{_STD}.fs.File.std{m[1].lower()}()",
}
# From 0.16 on, all input and output takes an `Io`.
_IO = f"{_STD}.Options.debug_io"
_RENAMED_SINCE_16: _Renames = {
    rf"{_STREAM}\.(?:writer|deprecatedWriter)\(\)": (
        lambda m: f"llearnWriter({_STD}.Io.File.std{m[1].lower()}())"
    ),
    rf"{_STREAM}\.writeAll\(": lambda m: (
        f"{_STD}.Io.File.std{m[1].lower()}().writeStreamingAll({_IO}, "
    ),
    rf"{_STREAM}\.(writer|reader|isTty)\(": lambda m: (
        f"{_STD}.Io.File.std{m[1].lower()}().{m[2]}({_IO}, "
    ),
    _STREAM: lambda m: f"{_STD}.Io.File.std{m[1].lower()}()",
    r"\bstd\.(?:fs\.(File|Dir)|io\.(Writer|Reader))\b": lambda m: f"std.Io.{m[1] or m[2]}",
}
_WRITER = f"""
fn llearnWriter(file: {_STD}.Io.File) *{_STD}.Io.Writer {{
    const Held = struct {{ var writers: [3]{_STD}.Io.File.Writer = undefined; }};
    const writer = &Held.writers[@intCast(file.handle)];
    writer.* = file.writerStreaming({_IO}, &.{{}});
    return &writer.interface;
}}
"""
_CONTAINER = re.compile(r"\bconst\s+(\w+)\s*=\s*(\w+\s+)?(struct|union|enum|opaque)\b[^=]*$")


class Zig(Scripted):
    name = "Zig"
    programs = ("python-zig", "zig")
    version_flag = "version"
    packages = ("zig >=0.15,<0.18",)
    drops_libraries = True
    noise = re.compile(rf"\\\\[^\n]*|{C_NOISE.pattern}|\berror\s*\{{[^}}]*\}}", re.S)
    function = re.compile(r"\bfn\s+(?P<name>\w+)(?!.*\bfn\s+\w)", re.S)
    abstract = re.compile(r"\b(comptime|anytype|inline|test|type|comptime_int)\b")

    def complete(self, compiler: Compiler) -> Compiler | None:
        """Find the real zig behind a wrapper, such as the one in Zig's package on PyPI."""
        paths = dict(
            re.findall(r'(zig_exe|lib_dir)"?\s*[=:]\s*"(.*)"', ask(compiler.program, "env"))
        )
        if len(paths) < 2:
            return None
        # zig gives the paths from its working folder, which was the root.
        program, library = Path("/", paths["zig_exe"]), Path("/", paths["lib_dir"])
        return replace(
            compiler,
            program=program,
            folders=(*compiler.folders, program, library),
            env={"ZIG_LIB_DIR": str(library)},
            llvm_major=llvm_major_in(ask(program, "clang", "--version")),
        )

    def definitions(self, code: str) -> list[Definition]:
        functions = super().definitions(code)
        return [
            replace(d, is_concrete=d.is_concrete and all(map(_CONTAINER.search, d.scopes)))
            for d in functions
        ]

    def imports(self, source: str) -> Iterator[str]:
        return iter(re.findall(r'@(?:import|embedFile)\(\s*"([^"]+\.\w+)"', source))

    def repairs_for(self, failure: Failure, source: str) -> Iterator[str]:
        yield from super().repairs_for(failure, source)
        if any(_updated(source, version) != source for version in (15, 16)):
            yield _UPDATE
        if failure.reason == NO_CODE and _TEST.search(source):
            yield _TESTS

    def emit(self, work: ScriptWorkspace) -> None:
        if _UPDATE in work.repairs:
            work.patch(_updated(work.source, int(work.task.compiler.version.split(".")[1])))
        if _TESTS in work.repairs:
            work.patch(_with_tests_as_functions(work.source))
        if KEEP in work.repairs:
            exports = (
                f"export const llearn_{number}: *const anyopaque = @ptrCast(&{_path(function)});\n"
                for number, function in enumerate(self.concrete(work))
            )
            work.write(work.file, "\n" + "".join(exports), append=True)
        target = f"{platform.machine()}-linux-gnu"
        options = ["-target", target, "-mcpu=baseline", "-fstrip", "-fno-emit-bin"]
        options += ["--cache-dir", "out", "--global-cache-dir", work.link_cache()]
        for split, level in {SPEED: "ReleaseFast", SIZE: "ReleaseSmall"}.items():
            emit = f"-femit-llvm-ir={IR_FILES[split]}"
            work.compile("build-obj", f"-O{level}", *options, emit, work.file, split=split)


def _updated(source: str, minor_version: int) -> str:
    renames = _RENAMED | (_RENAMED_IN_15 if minor_version < 16 else _RENAMED_SINCE_16)
    for old, new in renames.items():
        source = re.sub(old, new, source, flags=re.S)
    return source + _WRITER if "llearnWriter" in source else source


def _with_tests_as_functions(source: str) -> str:
    """Turn tests into functions, since Zig's test runner would dwarf the file's own IR.

    The other functions become `noinline`, or they would be folded away inside the tests.
    """
    numbers = itertools.count()
    source = re.sub(
        r"^(\s*(?:pub )?)(fn \w+\((?!.*\) type \{))", r"\1noinline \2", source, flags=re.M
    )
    source = re.sub(r"\b(std\.)?testing\.allocator\b", '@import("std").heap.page_allocator', source)
    return _TEST.sub(lambda _: f"fn llearn_test_{next(numbers)}() anyerror!void {{", source)


def _path(function: Definition) -> str:
    containers = (match[1] for scope in function.scopes if (match := _CONTAINER.search(scope)))
    return ".".join(["@This()", *containers, function.name])
