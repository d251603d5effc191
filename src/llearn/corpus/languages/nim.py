"""Nim, through the C that its compiler writes for the file's own module."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from llearn.core import Failure
from llearn.corpus.compile.clang import EMIT_IR, LEVELS
from llearn.corpus.compile.language import KEEP, LOCAL_PATH, Compiler, ask
from llearn.corpus.compile.scan import Definition
from llearn.corpus.compile.scripted import Scripted
from llearn.corpus.compile.workspace import IR_FILES, ScriptWorkspace

_IMPORTED = "compile as an imported module, without its tests"
_PRINT_LIBRARY_FOLDER = (
    r"nim dump --dump.format:json - 2>/dev/null" r""" | sed 's/.*"libpath":"\([^"]*\)".*/\1/'"""
)
_PROCEDURE = re.compile(
    r"^(?:proc|func|method|converter)\s+(\w+)\*?(\s*\[)?((?:[^\n=(]|\((?:[^()]|\([^()]*\))*\))*)=",
    re.M,
)
_GENERIC_OR_EXTERNAL = re.compile(
    r"\b(Some[A-Z]\w*|auto|typedesc|static|importc|compileTime|Ordinal|type|or)\b|\||\b(seq|openArray|array|tuple|object|enum|set)\s*[,;)]"
)
_STATEMENT = re.compile(
    r"^(?!(proc|func|method|converter|iterator|template|macro|type|const|import|from|export"
    r"|runnableExamples)\b)[A-Za-z]",
    re.M,
)
# Nim only emits a procedure that something uses, and a name may stand for several.
_KEEP_MACRO = """
import std/macros as llearnMacros
macro llearnKeep(name: typed): untyped =
  result = newStmtList()
  for one in (if name.kind in {nnkOpenSymChoice, nnkClosedSymChoice}: name[0 .. ^1] else: @[name]):
    if one.kind == nnkSym and one.symKind in {nskProc, nskFunc, nskMethod, nskConverter}:
      let body = one.getImpl
      if body.lineInfoObj.filename == currentSourcePath() and body[2].kind == nnkEmpty:
        result.add quote do:
          when compiles((let address = `one`)):
            block:
              let address = `one`
              {.emit: ["asm volatile(\\"\\" :: \\"m\\"(", address, "));"].}
"""


class Nim(Scripted):
    name = "Nim"
    programs = ("nim",)
    packages = ("nim 2.*",)
    noise = re.compile(
        r'#\[.*?\]#|#[^\n]*|""".*?"""|"(?:\\.|[^"\\\n])*"' r"|'(?:\\.|[^'\\\n])'", re.S
    )

    def complete(self, compiler: Compiler) -> Compiler | None:
        described = ask(compiler.program, "dump", "--dump.format:json", "-")
        if not described.startswith("{"):
            return None
        library = Path(json.loads(described)["libpath"])
        parts = (library, library.parent / "config", Path("/etc/nim"))
        return replace(compiler, library=library, folders=(*compiler.folders, *parts))

    def definitions(self, code: str) -> list[Definition]:
        return [
            Definition(name, is_concrete=not generic and not _GENERIC_OR_EXTERNAL.search(signature))
            for name, generic, signature in _PROCEDURE.findall(code)
        ]

    def is_program(self, code: str) -> bool:
        """Whether the file has a statement at the top level, which runs when it starts."""
        return bool(_STATEMENT.search(code))

    def imports(self, source: str) -> Iterator[str]:
        for names in re.findall(r"^(?:import|from|include)\b(.*(?:\n[ \t]+.*)*)", source, re.M):
            yield from (f"{name}.nim" for name in re.findall(r"[\w./]+", names))

    def repairs_for(self, failure: Failure, source: str) -> Iterator[str]:
        yield from super().repairs_for(failure, source)
        # The checks of std/unittest hold their file's absolute path.
        if failure.reason == LOCAL_PATH and "isMainModule" in source:
            yield _IMPORTED

    def emit(self, work: ScriptWorkspace) -> None:
        if _IMPORTED in work.repairs:
            work.patch(work.source.replace("isMainModule", "false"))
        if KEEP in work.repairs or _IMPORTED in work.repairs:
            names = dict.fromkeys(function.name for function in self.concrete(work))
            calls = "".join(f"  llearnKeep({name})\n" for name in names)
            work.write(
                work.file,
                f"{_KEEP_MACRO}proc llearnKeepAll() {{.exportc.}} =\n{calls}  discard",
                append=True,
            )
        library = work.link_library(_PRINT_LIBRARY_FOLDER)
        options = ["--compileOnly", "-d:release", "--nimcache:out", "--hints:off", "--warnings:off"]
        options += ["--skipUserCfg", "--skipParentCfg", "--skipProjCfg", "--filenames:canonical"]
        options += [f"--path:{folder}" for folder in self.search_path(work)]
        work.compile("c", *options, "--excessiveStackTrace:off", "--cc:clang", work.file)
        c_file = f"out/@m{PurePosixPath(work.file).name}.c"
        for split, level in LEVELS.items():
            flags = (level, *EMIT_IR, "-w", "-fno-strict-aliasing", f"-I{library}")
            work.llvm("clang", *flags, c_file, "-o", IR_FILES[split], split=split)
