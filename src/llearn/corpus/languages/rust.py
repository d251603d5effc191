"""Rust, with rustc."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from llearn.core import Failure
from llearn.core.process.confine import installed_parts
from llearn.corpus.compile.language import KEEP, NO_CODE, Compiler, ask, llvm_major_in
from llearn.corpus.compile.scan import C_NOISE, blank
from llearn.corpus.compile.scripted import Scripted
from llearn.corpus.compile.workspace import IR_FILES, ScriptWorkspace
from llearn.corpus.layout import SIZE, SPEED

_TESTS = "compile its tests, which instantiate its generics"
_EDITIONS = ("use edition 2015", "use edition 2024")


class Rust(Scripted):
    name = "Rust"
    programs = ("rustc",)
    packages = ("rust 1.96.*",)
    noise = re.compile(rf'\br(#+)".*?"\1|{C_NOISE.pattern}|"(?:\\.|[^"\\])*"', re.S)
    function = re.compile(r"\bfn\s+(?P<name>\w+)")
    abstract = re.compile(
        r"\b(impl|fn\s+\w+)\s*<\s*('\w+[^,>]*,\s*)*[A-Za-z]|\(.*\bimpl\b|\b(trait|macro_rules|async)\b"
        r"|#\[(cfg|test|bench|inline\(always)|!\s*$",
        re.S,
    )

    def complete(self, compiler: Compiler) -> Compiler | None:
        """Find the real rustc, since rustup's proxy cannot run without the user's home."""
        sysroot = Path(ask(compiler.program, "--print", "sysroot"))
        program = sysroot / "bin/rustc"
        llvm = llvm_major_in(ask(program, "-vV"))
        folders = (program, *installed_parts(sysroot))
        return replace(compiler, program=program, folders=folders, llvm_major=llvm)

    def imports(self, source: str) -> Iterator[str]:
        for name in re.findall(r"\bmod\s+(\w+)\s*;", source):
            yield from (f"{name}.rs", f"{name}/mod.rs")
        yield from re.findall(r'\binclude(?:_str|_bytes)?!\s*\(\s*"([^"]+)"', source)

    def repairs_for(self, failure: Failure, source: str) -> Iterator[str]:
        if failure.reason == NO_CODE:
            yield KEEP
            if "#[test]" in source:
                yield _TESTS
        elif failure.reason != "missing module":
            yield from _EDITIONS

    def emit(self, work: ScriptWorkspace) -> None:
        editions = ["2021", *(repair[-4:] for repair in work.repairs if repair in _EDITIONS)]
        if _TESTS in work.repairs:
            kind = "--test"
        elif self.is_program(blank(self.noise, work.source)):
            kind = "--crate-type=bin"
        else:
            kind = "--crate-type=lib"
        options = [kind, f"--edition={editions[-1]}", "--cap-lints=allow", "--emit=llvm-ir"]
        if KEEP in work.repairs:
            options.append("-Clink-dead-code")
        for split, level in {SPEED: "3", SIZE: "z"}.items():
            work.compile(
                f"-Copt-level={level}", *options, work.file, "-o", IR_FILES[split], split=split
            )
