"""Haskell, with GHC, whose IR is unoptimised.

GHC would go on to run an older LLVM's tools. That step is made to fail once the IR is written.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from llearn.core import Failure
from llearn.corpus.compile.language import KEEP, Compiler, ask
from llearn.corpus.compile.scan import Definition, blank
from llearn.corpus.compile.scripted import Scripted
from llearn.corpus.compile.workspace import ScriptWorkspace, StepError

_AS_LIBRARY = "compile as a library"
# Each of these makes GHC run the file's code, or a program that the file names.
_RUNS_CODE = re.compile(
    r"TemplateHaskell\b|QuasiQuotes|\{-#\s*ANN\b"
    r"|\{-#\s*OPTIONS\w*\b(?:(?!#-\}).)*?\s[\"']?-(?:pgm|opt|F\b|fplugin|fth|package|B|.*interpreter)",
    re.S | re.I,
)
# The preprocessor could put such a pragma together out of pieces.
_MAY_BUILD_A_PRAGMA = re.compile(
    r"^\s*#\s*(define|include|import)|-(pgm|opt[A-Za-z]|fplugin)|interpreter", re.M
)
_EXPORTS = re.compile(r"^\s*module\s+[\w.]+\s*(\(.*?\))?\s*where\b", re.M | re.S)
_KEYWORDS = {"data", "type", "newtype", "class", "instance", "import", "module", "pattern", "_"}
_Z_CODES = str.maketrans({"z": "zz", "Z": "ZZ", "_": "zu", "'": "zq"})


class Haskell(Scripted):
    name = "Haskell"
    programs = ("ghc",)
    packages = ("ghc",)
    has_shell = True
    noise = re.compile(r'\{-.*?-\}|--[^\n]*|"(?:\\.|[^"\\\n])*"', re.S)

    def install(self, *, show_progress: bool = False) -> None:
        """conda-forge's GHC only indexes its packages when its environment is activated."""
        super().install(show_progress=show_progress)
        ask(self.prefix / "bin/ghc-pkg", "recache")

    def complete(self, compiler: Compiler) -> Compiler | None:
        library = Path(ask(compiler.program, "--print-libdir"))
        parts = (library, (library / "package.conf.d").resolve(), library.parent / "bin")
        return replace(compiler, folders=(*compiler.folders, *parts))

    def definitions(self, code: str) -> list[Definition]:
        names = re.findall(
            r"^([a-z_][\w']*)[ \t][^\n=]*?(?:(?<![=/<>])=(?![=>])|\n\s+\|)", code, re.M | re.A
        )
        operators = set(re.findall(r"^([a-z_][\w']*)\s+(?!::)[-+*/<>&^.$%?!:`]\S*\s", code, re.M))
        return [
            Definition(name) for name in dict.fromkeys(names) if name not in _KEYWORDS | operators
        ]

    def mangled(self, name: str) -> str:
        return name.translate(_Z_CODES)

    def imports(self, source: str) -> Iterator[str]:
        for name in re.findall(r"^import\s+(?:qualified\s+)?([\w.]+)", source, re.M):
            yield name.replace(".", "/") + ".hs"

    def repairs_for(self, failure: Failure, source: str) -> Iterator[str]:
        if "is not defined in module" in failure.message:
            yield _AS_LIBRARY
        yield from super().repairs_for(failure, source)

    def emit(self, work: ScriptWorkspace) -> None:
        module = work.task.module
        texts = (
            module.read(path).decode(errors="replace") for path in (module.path, *work.includes)
        )
        if module.limits.confined and any(map(_runs_code, texts)):
            message = "GHC would run its code. For code that you trust, pass --unconfined."
            raise StepError(Failure(module.path, "corpus", "runs code when compiled", message))
        if KEEP in work.repairs or _AS_LIBRARY in work.repairs:
            work.patch(self._exporting_all(work.source))
        options = ["-w", "-package-env=-", "-outputdir", "out", "-iout"]
        options += [f"-i{folder}" for folder in self.search_path(work)]
        if _AS_LIBRARY in work.repairs:
            options += ["-main-is", "NoSuchModule.main"]
        if module.limits.confined:
            # Should a splice get past the check above, there is no interpreter to run it.
            options += ["-fexternal-interpreter", "-pgmi", "false"]
        if work.includes:
            imported = [f"src/{path}" for path in work.includes]
            work.compile("--make", *options, "-fno-code", "-fwrite-interface", *imported)
        ir = str(PurePosixPath(work.file).with_suffix(".ll"))
        options += ["-fllvm", "-keep-llvm-files", "-pgmlo", "false", "-pgmlc", "false"]
        work.compile("-O", "-S", "-fforce-recomp", *options, work.file, leaves=ir)
        work.optimise(ir)

    def _exporting_all(self, source: str) -> str:
        code = blank(self.noise, source)
        if header := _EXPORTS.search(code):
            start, end = header.span(1)
            return source[:start] + source[end:] if header[1] else source
        start = len(code) - len(code.lstrip())
        return f"{source[:start]}module Main where\n{source[start:]}"


def _runs_code(source: str) -> bool:
    if _RUNS_CODE.search(source):
        return True
    joined = re.sub(r"/\*.*?\*/", "", re.sub(r"\\\s*\n", "", source), flags=re.S)
    is_preprocessed = re.search(r"CPP|-cpp", source)
    return bool(
        is_preprocessed and (_RUNS_CODE.search(joined) or _MAY_BUILD_A_PRAGMA.search(joined))
    )
