"""Go, with the user's TinyGo.

TinyGo only builds whole programs, with their runtime, and drops what they do not reach. So we build
one that takes the address of each of the file's functions, and extract those from its IR.
"""

import re
import shutil
from dataclasses import replace
from pathlib import Path

from llearn.core.process.confine import installed_parts
from llearn.corpus.compile.language import Compiler, ask
from llearn.corpus.compile.scan import C_NOISE, blank
from llearn.corpus.compile.scripted import Scripted
from llearn.corpus.compile.workspace import ScriptWorkspace

_RECEIVER = re.compile(r"func\s*\(\s*(?:\w+\b\s*(?=[\w*]))?(\*?)\s*(\w+)")


class Go(Scripted):
    name = "Go"
    programs = ("tinygo",)
    version_flag = "version"
    advice = "Install TinyGo from tinygo.org, and put it and its Go on the PATH."
    noise = re.compile(rf"{C_NOISE.pattern}|`[^`]*`|\b(?:interface|struct)\s*\{{\s*\}}", re.S)
    function = re.compile(
        r"^func\s*(\([^)]*\)\s*)?(?P<name>\w+)\s*[(\[](?!.*^(func|type|var)\b)", re.M | re.S
    )
    abstract = re.compile(r"^func\s*(\([^)]*\[|(\w+\s*\[|(init|_)\())(?!.*^func\b)", re.M | re.S)

    def complete(self, compiler: Compiler) -> Compiler | None:
        roots = [Path(ask(compiler.program, "env", name)) for name in ("TINYGOROOT", "GOROOT")]
        if not (go := shutil.which("go")) or not all(root.is_absolute() for root in roots):
            return None
        real = Path(go).resolve()
        env = {
            "PATH": str(real.parent),
            "GOROOT": str(roots[1]),
            "XDG_CACHE_HOME": "/proc/self/cwd/cache",
            "GOPROXY": "off",
            "GOTOOLCHAIN": "local",
            "GOTELEMETRY": "off",
        }
        folders = (*compiler.folders, *roots, real, *installed_parts(real.parent.parent))
        return replace(compiler, folders=folders, env=env)

    def copy_sources(self, work: ScriptWorkspace) -> None:
        work.file = "file.go"
        work.copy(work.task.module.path, work.file)

    def emit(self, work: ScriptWorkspace) -> None:
        code = blank(self.noise, work.source)
        package = (re.findall(r"^\s*package\s+(\w+)", code, re.M) or ["main"])[0]
        functions = []
        for function in self.concrete(work):
            receiver = _RECEIVER.match(function.header[function.header.rfind("\nfunc") + 1 :])
            functions.append(
                f"({receiver[1]}{receiver[2]}).{function.name}" if receiver else function.name
            )
        body = f"*all = []any{{{', '.join(functions)}}}"
        keep_function = f"//export llearnKeep\nfunc llearnKeep(all *[]any) {{ {body} }}"
        work.write("go.mod", f"module file/{package}\n\ngo 1.22")
        work.write("keep.go", f"package {package}\n\n{keep_function}")
        if package != "main":
            work.write(
                "cmd/main.go", f'package main\n\nimport _ "file/{package}"\n\nfunc main() {{}}'
            )
        elif not self.is_program(code):
            work.write("keep.go", "func main() {}", append=True)
        work.link_cache()
        work.compile(
            "build", "-opt=0", "-no-debug", "-o", "whole.bc", "." if package == "main" else "./cmd"
        )
        own_functions = rf"^\(?\*?(file/)?{package}[.$]"
        work.llvm(
            "llvm-extract",
            f"--rfunc={own_functions}",
            "--keep-const-init",
            "whole.bc",
            "-o",
            "plain.bc",
        )
        work.optimise("plain.bc")
