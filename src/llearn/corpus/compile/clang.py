"""The languages that LLVM's own clang compiles, in place and with the project's flags."""

import itertools
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from llearn.core import Failure, Module, Toolchain
from llearn.core.llvm.compiler import Action, Compiled, compile_module
from llearn.core.process.run import scratch_folder
from llearn.core.project.languages import X_OF_LANGUAGE
from llearn.corpus.compile import headers
from llearn.corpus.compile.language import (
    KEEP,
    Compiler,
    Level,
    SourceLanguage,
    Task,
    Translation,
    no_code,
)
from llearn.corpus.compile.scan import (
    C_NOISE,
    Definition,
    Symbols,
    blank,
    braced_functions,
    uncalled,
)
from llearn.corpus.compile.workspace import clang_in_a_script, here_document
from llearn.corpus.layout import SIZE, SPEED
from llearn.corpus.rows.privacy import home_folders

LEVELS = {SPEED: "-O3", SIZE: "-Oz"}
EMIT_IR = ("-S", "-emit-llvm", "-fno-discard-value-names")
# A fixed __DATE__ and __TIME__, so that the same input gives the same rows.
ENVIRONMENT = {"SOURCE_DATE_EPOCH": "0"}
# Debug information would dwarf the code and record the local folder.
_DEBUG_FLAG = re.compile(r"-g(?!cc-)|-f(debug|file|macro)-prefix-map=|-frecord-")
_NOISE = re.compile(rf"{C_NOISE.pattern}|^[ \t]*#(?:\\\n|[^\n])*", re.S | re.M)
_FUNCTION = re.compile(
    r"(?<![\w:~])(?!(?:if|for|while|switch|catch|__attribute__|alignas|decltype|operator)\b)"
    r"(?P<name>(?![A-Z0-9_]{2,}\b)[A-Za-z_]\w*)\s*\((?:[^()]|\([^()]*\))*\)[^=]*$"
)
_TEMPLATE = re.compile(r"\btemplate\b|\(.*\bauto\b|=|\bconsteval\b|^\s*@", re.S)
_DISCARDABLE = re.compile(r"\b(static|inline|constexpr)\b")
_IN_A_VTABLE = re.compile(r"\b(virtual|override|final)\b")
_TYPE = re.compile(r"\b(class|struct|union)\b|\bnamespace\s*$")


@dataclass(frozen=True)
class Addition:
    """A repair that adds flags and files. In its flags, `$work` stands for the files' folder."""

    name: str
    flags: tuple[str, ...]
    files: dict[str, str] = field(default_factory=dict)


class ClangLanguage(SourceLanguage):
    """A language that clang compiles: C, C++ or Objective-C."""

    def find_compiler(self, toolchain: Toolchain) -> Compiler | None:
        return self.complete(Compiler(toolchain.tool("clang"), f"clang {toolchain.version}"))

    def base_flags(self, compiler: Compiler) -> tuple[str, ...]:
        """The flags that every file of this language needs."""
        return ()

    def additions_for(self, failure: Failure | None, source: str) -> Iterator[Addition]:
        """The repairs that might fix a loose file's failure or, given None, all repairs."""
        return iter(())

    def translate(self, task: Task) -> Translation:
        redact = task.redact
        flags = (
            redact.definition(flag) for flag in task.module.flags if not _DEBUG_FLAG.match(flag)
        )
        module = replace(task.module, flags=(*self.base_flags(task.compiler), *flags))
        return (
            self._translate_loose(task, module)
            if module.is_loose
            else _compile_pair(task, module, [])
        )

    def _translate_loose(self, task: Task, module: Module) -> Translation:
        """Compile a file that has no build system, and check that its code is in the IR."""
        definitions, discardable = _scan_functions(task.source)
        keep_repairs = [_keep_functions(module, task.source, discardable)] if discardable else []
        outcome = _compile_pair(task, module, keep_repairs)
        if isinstance(failure := outcome.levels, Failure) and not failure.met_a_limit:
            outcome = self._retried(task, module, keep_repairs, failure) or outcome
        if isinstance(levels := outcome.levels, Failure):
            return outcome
        ir = levels[SPEED].ir
        # A function that is still missing is an unused template, or lies behind an #if.
        if definitions:
            has_code = "\ndefine " in ir.replace("\ndefine internal void @_GLOBAL__", "")
        else:
            has_code = bool(Symbols(ir))
        if not has_code:
            return replace(outcome, levels=no_code(module, [d.name for d in definitions]))
        return outcome

    def _retried(
        self, task: Task, module: Module, keep_repairs: list[Addition], failure: Failure
    ) -> Translation | None:
        """Try each repair, and last of all no repair, in case keeping functions was the fault."""
        for addition in self.additions_for(failure, task.source):
            outcome = _compile_pair(task, module, [*keep_repairs, addition])
            if not isinstance(outcome.levels, Failure):
                return outcome
        return _compile_pair(task, module, []) if keep_repairs else None

    def replay(self, module: Module, source: str, repairs: list[str]) -> list[Addition]:
        """The additions that a row's repairs name."""
        _, discardable = _scan_functions(source)
        additions = (
            _keep_functions(module, source, discardable),
            *self.additions_for(None, source),
        )
        return [addition for addition in additions if addition.name in repairs]


def compile_with(
    module: Module,
    additions: list[Addition],
    action: Action,
    toolchain: Toolchain,
    scratch: Path,
    *,
    guess: bool = True,
) -> Compiled:
    """Compile with some additions, and without this machine's home folder in the output."""
    flags = [f"-ffile-prefix-map={home}=~" for home in home_folders()]
    for addition in additions:
        flags += [flag.replace("$work", str(scratch)) for flag in addition.flags]
        for name, text in addition.files.items():
            (scratch / name).parent.mkdir(exist_ok=True)
            (scratch / name).write_text(text, errors="surrogateescape")
    action += Action(action.stage, tuple(flags))
    return compile_module(module, toolchain, action, scratch, ENVIRONMENT, guess=guess)


def _scan_functions(source: str) -> tuple[list[Definition], list[Definition]]:
    """Find a file's functions, and those to mark as used lest the optimiser discard them."""
    with_macros = C_NOISE.sub("", source)
    if re.search(r"\bmain\s*\(", with_macros):
        return [], []  # What a whole program does not use is dead.
    code = blank(_NOISE, source)
    definitions = list(braced_functions(code, _FUNCTION, _TEMPLATE))
    discardable = [
        function
        for function in definitions
        if function.is_concrete
        and (_DISCARDABLE.search(function.header) or any(map(_TYPE.search, function.scopes)))
    ]
    # A macro may be what calls a function. Methods may only call each other.
    unused = set(uncalled(definitions, with_macros)) & set(discardable)
    unused = {function for function in unused if not _IN_A_VTABLE.search(function.header)}
    all_discardable = len(discardable) == sum(function.is_concrete for function in definitions)
    has_no_macro_or_table = not re.search(r"\b[A-Z_]{4,}\s*\(|=\s*\{", code)
    return definitions, discardable if unused or (all_discardable and has_no_macro_or_table) else []


def _keep_functions(module: Module, source: str, functions: list[Definition]) -> Addition:
    """The repair that compiles a copy of the source in which some functions are marked used."""
    cuts = [0, *(function.position for function in functions), len(source)]
    patched = "__attribute__((used)) ".join(source[a:b] for a, b in itertools.pairwise(cuts))
    remap = ("-Xclang", "-remap-file", "-Xclang", f"{module.path};$work/kept")
    return Addition(KEEP, remap, {"kept": patched.removesuffix("\n") + "\n"})


def _compile_pair(task: Task, module: Module, additions: list[Addition]) -> Translation:
    levels: dict[str, Level] = {}
    includes: dict[str, None] = {}
    system_headers: dict[str, None] = {}
    for split, level in LEVELS.items():
        with scratch_folder() as scratch:
            compiled = _compile(task, module.at_level(level), additions, scratch)
            module = compiled.module
            includes |= dict.fromkeys(compiled.includes)
            system_headers |= dict.fromkeys(compiled.system_headers)
            if compiled.failure:
                return Translation(compiled.failure, (), tuple(includes), tuple(system_headers))
            ir = compiled.output.read_bytes().decode(errors="backslashreplace")
        flags = [task.redact(word) for word in (*module.arguments, *EMIT_IR)]
        levels[split] = Level(ir, flags, _script(module, flags, additions, task.toolchain))
    repairs = (*module.repairs, *(addition.name for addition in additions))
    return Translation(levels, repairs, tuple(includes), tuple(system_headers))


def _compile(task: Task, module: Module, additions: list[Addition], scratch: Path) -> Compiled:
    """Compile at one level, with a precompiled header if one gives the same IR."""
    action = Action("corpus", EMIT_IR)
    compiled = _compile_with_header(task, module, additions, action, scratch)
    return compiled or compile_with(module, additions, action, task.toolchain, scratch)


def _compile_with_header(
    task: Task, module: Module, additions: list[Addition], action: Action, scratch: Path
) -> Compiled | None:
    prelude = next((a.files["prelude.h"] for a in additions if "prelude.h" in a.files), None)
    runs = headers.leading_includes(module, prelude or task.source)
    text = next((run for run in reversed(runs) if prelude or run in task.common_headers), None)
    if text is None:
        return None
    # Nearly every use of std::string rules out the header with instantiated templates.
    uses_string = "string" in task.source.partition("namespace")[2]
    for instantiate in (False,) if uses_string else (True, False):
        header = headers.precompiled(text, module.arguments, instantiate, task)
        if header is None:
            return None
        with_header = action + header.action(scratch)
        compiled = compile_with(
            module, additions, with_header, task.toolchain, scratch, guess=False
        )
        if compiled.failure and not compiled.failure.met_a_limit:
            return None
        if compiled.failure or header.gave_the_plain_ir(scratch):
            shared = str(task.shared.path)
            includes = tuple(path for path in compiled.includes if not path.startswith(shared))
            return replace(compiled, includes=includes)
    return None


def _script(
    module: Module, flags: list[str], additions: list[Addition], toolchain: Toolchain
) -> str:
    """The shell script that prints a row's IR again."""
    lines = ["work=$(mktemp -d)"] if any(addition.files for addition in additions) else []
    words = [*flags, "-w", "-ffile-prefix-map=$HOME=~"]
    for addition in additions:
        words += addition.flags
        for name, text in addition.files.items():
            if "/" in name:
                lines.append(f'mkdir -p "$work"/{Path(name).parent}')
            lines.append(here_document(f'"$work"/{name}', text))
    words += ["-x", X_OF_LANGUAGE[module.language], module.argument, "-o", "-"]
    command = " ".join(map(_for_the_shell, words))
    return "\n".join([*lines, f"SOURCE_DATE_EPOCH=0 {clang_in_a_script(toolchain)} {command}\n"])


def _for_the_shell(word: str) -> str:
    """Quote a flag so that only `$work` and the home folder expand, and nothing in a macro."""
    if word.startswith("-D"):
        return shlex.quote(word)
    word = re.sub(r"^(-[\w-]+=?)?~(?=/|$)", r"\1$HOME", word)
    pieces = filter(None, re.split(r"(\$work|\$HOME)", word))
    quoted = (
        f'"{piece}"' if piece in ("$work", "$HOME") else shlex.quote(piece) for piece in pieces
    )
    return "".join(quoted) or "''"
