"""The languages that LLVM's own clang compiles, in place and with the project's flags."""

import itertools
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from llearn.core import Failure, Module, Toolchain
from llearn.core.llvm.compiler import X_OF_LANGUAGE, Action, Compiled, compile_module
from llearn.core.process.run import scratch_folder
from llearn.corpus.compile import headers
from llearn.corpus.compile.language import KEEP, Compiler, Language, Level, Outcome, Task, no_code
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
_MAY_VANISH = re.compile(r"\b(static|inline|constexpr)\b")
_IN_A_VTABLE = re.compile(r"\b(virtual|override|final)\b")
_TYPE = re.compile(r"\b(class|struct|union)\b|\bnamespace\s*$")


@dataclass(frozen=True)
class Addition:
    """A repair that takes flags and files. In its flags, `$work` is the files' folder."""

    name: str
    flags: tuple[str, ...]
    files: dict[str, str] = field(default_factory=dict)


class ClangLanguage(Language):
    """C and its relatives."""

    def find_compiler(self, toolchain: Toolchain) -> Compiler | None:
        return self.complete(Compiler(toolchain.tool("clang"), f"clang {toolchain.version}"))

    def base_flags(self, compiler: Compiler) -> tuple[str, ...]:
        """What every file needs."""
        return ()

    def additions_for(self, failure: Failure | None, source: str) -> Iterator[Addition]:
        """Repairs that might cure a loose file's failure. Given None, all that there are."""
        return iter(())

    def translate(self, task: Task) -> Outcome:
        redact = task.redact
        own = (redact.definition(flag) for flag in task.module.flags if not _DEBUG_FLAG.match(flag))
        module = replace(task.module, flags=(*self.base_flags(task.compiler), *own))
        return self._loose(task, module) if module.is_loose else _pair(task, module, [])

    def _loose(self, task: Task, module: Module) -> Outcome:
        """Compile a file that no build vouches for, and make sure that its code is in the IR."""
        definitions, vanishing = _functions(task.source)
        keeping = [_keeping(module, task.source, vanishing)] if vanishing else []
        outcome = _pair(task, module, keeping)
        if isinstance(failure := outcome.levels, Failure) and not failure.met_a_limit:
            outcome = self._retried(task, module, keeping, failure) or outcome
        if isinstance(levels := outcome.levels, Failure):
            return outcome
        ir = levels[SPEED].ir
        # What is left out now is a template that nothing uses, or lies behind an #if.
        has_code = "\ndefine " in ir.replace("\ndefine internal void @_GLOBAL__", "")
        if not (has_code if definitions else Symbols(ir)):
            return replace(outcome, levels=no_code(module, [d.name for d in definitions]))
        return outcome

    def _retried(
        self, task: Task, module: Module, keeping: list[Addition], failure: Failure
    ) -> Outcome | None:
        """Try each addition. Last, rule out that our marks on the kept functions are the fault."""
        for addition in self.additions_for(failure, task.source):
            outcome = _pair(task, module, [*keeping, addition])
            if not isinstance(outcome.levels, Failure):
                return outcome
        return _pair(task, module, []) if keeping else None

    def replay(self, module: Module, source: str, repairs: list[str]) -> list[Addition]:
        """The additions that a row's repairs name."""
        keeping = _keeping(module, source, _functions(source)[1])
        return [a for a in (keeping, *self.additions_for(None, source)) if a.name in repairs]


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


def _functions(source: str) -> tuple[list[Definition], list[Definition]]:
    """A file's functions, and those to keep because the optimiser would drop one unseen."""
    with_macros = C_NOISE.sub("", source)
    if re.search(r"\bmain\s*\(", with_macros):
        return [], []  # What a whole program does not use is dead.
    code = blank(_NOISE, source)
    definitions = list(braced_functions(code, _FUNCTION, _TEMPLATE))
    vanishing = [
        d
        for d in definitions
        if d.is_concrete and (_MAY_VANISH.search(d.header) or any(map(_TYPE.search, d.scopes)))
    ]
    # A macro may be what calls a function. A method may be called by nothing but its fellows.
    unseen = set(uncalled(definitions, with_macros)) & set(vanishing)
    unseen = {d for d in unseen if not _IN_A_VTABLE.search(d.header)}
    all_vanish = len(vanishing) == sum(d.is_concrete for d in definitions)
    is_alone = not re.search(r"\b[A-Z_]{4,}\s*\(|=\s*\{", code)
    return definitions, vanishing if unseen or (all_vanish and is_alone) else []


def _keeping(module: Module, source: str, functions: list[Definition]) -> Addition:
    cuts = [0, *(function.position for function in functions), len(source)]
    patched = "__attribute__((used)) ".join(source[a:b] for a, b in itertools.pairwise(cuts))
    remap = ("-Xclang", "-remap-file", "-Xclang", f"{module.path};$work/kept")
    return Addition(KEEP, remap, {"kept": patched.removesuffix("\n") + "\n"})


def _pair(task: Task, module: Module, additions: list[Addition]) -> Outcome:
    levels: dict[str, Level] = {}
    includes: dict[str, None] = {}
    system: dict[str, None] = {}
    for split, level in LEVELS.items():
        with scratch_folder() as scratch:
            compiled = _compile(task, module.at_level(level), additions, scratch)
            module = compiled.module
            includes |= dict.fromkeys(compiled.includes)
            system |= dict.fromkeys(compiled.system_headers)
            if compiled.failure:
                return Outcome(compiled.failure, (), tuple(includes), tuple(system))
            ir = compiled.output.read_bytes().decode(errors="backslashreplace")
        flags = [task.redact(word) for word in (*module.arguments, *EMIT_IR)]
        levels[split] = Level(ir, flags, _script(module, flags, additions, task.toolchain))
    repairs = (*module.repairs, *(addition.name for addition in additions))
    return Outcome(levels, repairs, tuple(includes), tuple(system))


def _compile(task: Task, module: Module, additions: list[Addition], scratch: Path) -> Compiled:
    """Use a precompiled header if one serves, and otherwise compile plainly."""
    action = Action("corpus", EMIT_IR)
    prelude = next((a.files["prelude.h"] for a in additions if "prelude.h" in a.files), None)
    runs = headers.leading_includes(module, prelude or task.source)
    text = next((run for run in reversed(runs) if prelude or run in task.common_headers), "")
    may_instantiate = "string" not in task.source.partition("namespace")[2]
    for instantiate in [True] * may_instantiate + [False] if text else []:
        if not (header := headers.precompiled(text, module.arguments, instantiate, task)):
            break
        with_header = action + header.action(scratch)
        found = compile_with(module, additions, with_header, task.toolchain, scratch, guess=False)
        if found.failure and not found.failure.met_a_limit:
            break
        if found.failure or header.left_no_mark(scratch):
            own = (p for p in found.includes if not p.startswith(str(task.shared.path)))
            return replace(found, includes=tuple(own))
    return compile_with(module, additions, action, task.toolchain, scratch)


def _script(
    module: Module, flags: list[str], additions: list[Addition], toolchain: Toolchain
) -> str:
    lines = ["work=$(mktemp -d)"] * any(addition.files for addition in additions)
    words = [*flags, "-w", "-ffile-prefix-map=$HOME=~"]
    for addition in additions:
        words += addition.flags
        for name, text in addition.files.items():
            lines += [f'mkdir -p "$work"/{Path(name).parent}'] * ("/" in name)
            lines.append(here_document(f'"$work"/{name}', text))
    words += ["-x", X_OF_LANGUAGE[module.language], module.argument, "-o", "-"]
    command = " ".join(map(_for_the_shell, words))
    return "\n".join([*lines, f"SOURCE_DATE_EPOCH=0 {clang_in_a_script(toolchain)} {command}\n"])


def _for_the_shell(word: str) -> str:
    """Quote a flag, but for our variables and the home folder. A macro's text stays as it is."""
    if word.startswith("-D"):
        return shlex.quote(word)
    word = re.sub(r"^(-[\w-]+=?)?~(?=/|$)", r"\1$HOME", word)
    pieces = re.split(r"(\$work|\$HOME)", word)
    return (
        "".join(f'"{p}"' if p in ("$work", "$HOME") else shlex.quote(p) for p in pieces if p)
        or "''"
    )
