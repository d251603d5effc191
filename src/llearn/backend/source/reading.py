"""Read a backend, or the compiler's own code, into classes and functions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from llearn.backend.comback.masks import NUMBER, STRING, masker_for
from llearn.backend.source import gcc
from llearn.backend.source.hooks import GCC_HOOKS, Catalogue, Class, Method, classes_of
from llearn.backend.source.lexer import lex, lex_file
from llearn.backend.source.outline import Outline, outline, split_parameters
from llearn.backend.source.targets import Compiler, Target
from llearn.core import Failure, UserError, find_toolchain
from llearn.core.text import read_text

LARGEST_FILE_BYTES = 16 << 20
_HEADERS = ("CodeGen/**/*", "MC/**/*", "Target/*", "Analysis/TargetTransformInfo*", "Pass")
_OWN_FILES = {
    "LLVM": (*(f"include/llvm/{stem}.h" for stem in _HEADERS), "lib/CodeGen/**/*.cpp"),
    "GCC": ("target.def",),
}
_LANDMARKS = {"LLVM": "include/llvm/CodeGen/TargetInstrInfo.h", "GCC": "target.def"}


class Function(NamedTuple):
    """A function's definition."""

    compiler: Compiler
    target: str
    """Empty for the compiler's own code."""
    path: str
    line: int
    name: str
    owner: str
    hook: str
    description: str
    text: str
    masked: list[str]
    literals: list[str]
    """What its masked numbers and strings were, with the target's name still masked."""

    def tokens(self) -> list[str]:
        """Its tokens as they are written."""
        return lex(self.text).tokens


@dataclass
class Reading:
    """The files of a backend, or of the compiler."""

    files: dict[str, Outline] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)

    def add(self, folder: Path, path: str, shown: str) -> None:
        """Read one file, or note why it does not parse."""
        try:
            source = lex_file(read_text(folder / path, LARGEST_FILE_BYTES))
        except UserError as error:
            self.failures.append(Failure(shown, "backend", "unreadable", str(error)))
            return
        if source.unmatched:
            at = source.unmatched[0]
            message = f"The {source.tokens[at]} on line {source.line(at)} has no partner."
            self.failures.append(Failure(shown, "backend", "does not parse", message))
        else:
            self.files[path] = outline(source)

    def classes(self, compiler: Compiler) -> dict[str, Class]:
        """A backend's classes. One of GCC's has one, whose methods are the hooks that it sets."""
        if compiler == "LLVM":
            return classes_of(self.files.items())
        methods = [Method(hook, "", []) for hook, _ in self._macros()]
        return {"targetm": Class("targetm", [GCC_HOOKS], "", methods)}

    def _macros(self) -> list[tuple[str, str]]:
        return [pair for f in self.files.values() for pair in gcc.defined_hooks(f.source.text)]

    def functions(self, compiler: Compiler, target: str, known: Catalogue) -> Iterator[Function]:
        """Every function that is defined, with the hook that it implements."""
        own = self.classes(compiler) if target else {}
        inherited = {name: known.inherited(name, own) for name in own}
        set_by_macro = {f: known.hooks.get(hook) for hook, f in reversed(self._macros())}
        for path, found in self.files.items():
            source = found.source
            for f in (f for f in found.functions if f.defined):
                hook = inherited.get(f.owner, {}).get(f.name) or set_by_macro.get(f.name)
                between = source.tokens[f.opening + 1 : source.partners[f.opening]]
                doc = known.doc_for(f.name, len(split_parameters(between)), hook) if target else ""
                yield Function(
                    *(compiler, target, path, source.line(f.first), f.name, f.owner),
                    hook.name if hook else "",
                    first_sentence(doc),
                    source.span(f.first, f.stop) if target else "",
                    *masked_with_literals(source.tokens[f.first : f.stop], target),
                )


def masked_with_literals(tokens: Sequence[str], target: str) -> tuple[list[str], list[str]]:
    """Mask tokens, and list the numbers and strings that went."""
    masker = masker_for(target)
    masked, plain = masker.mask(tokens)
    pairs = zip(masked, plain, strict=True)
    return masked, [masker.without_name(value) for m, value in pairs if m in (NUMBER, STRING)]


def first_sentence(doc: str) -> str:
    """The start of a comment, on one line."""
    paragraph = " ".join(doc.partition("\n\n")[0].split())
    return re.split(r"(?<=\.) ", paragraph, maxsplit=1)[0]


def read_target(target: Target) -> Reading:
    """Read a backend's files."""
    reading = Reading()
    for path in target.files():
        reading.add(target.folder, path, f"{target.name}/{path}")
    return reading


def compiler_of(compiler: Compiler, targets: Sequence[Target]) -> Target:
    """The tree that some targets lie in, or the installed LLVM, as a target with no name."""
    own = [target.folder for target in targets if target.compiler == compiler]
    folders = (up for folder in own for up in folder.parents[:3])
    root = next((folder for folder in folders if (folder / _LANDMARKS[compiler]).is_file()), None)
    return Target("", compiler, root or (find_toolchain().prefix if compiler == "LLVM" else own[0]))


def compiler_files(tree: Target) -> list[Path]:
    """The files that declare a compiler's hooks, and its own code that backends resemble."""
    return [path for glob in _OWN_FILES[tree.compiler] for path in sorted(tree.folder.glob(glob))]


def read_compiler(tree: Target) -> tuple[Catalogue, list[Function]]:
    """Read those files."""
    compiler, reading = tree.compiler, Reading()
    if compiler == "GCC":
        text = "".join(read_text(path, LARGEST_FILE_BYTES) for path in compiler_files(tree))
        return Catalogue({GCC_HOOKS: gcc.read_target_def(text)}), []
    for path in compiler_files(tree):
        folder = tree.folder / "include" if path.suffix == ".h" else tree.folder
        reading.add(folder, str(path.relative_to(folder)), path.name)
    catalogue = Catalogue(classes_of(f for f in reading.files.items() if f[0].endswith(".h")))
    own = [f for f in reading.functions(compiler, "", catalogue) if "virtual" not in f.masked[:2]]
    return catalogue, [*own, *_defaults(catalogue)]


def _defaults(catalogue: Catalogue) -> Iterator[Function]:
    """Each hook as a backend would write it, with the default's body if the header has one."""
    for name, hook in catalogue.hooks.items():
        for m in hook.declarations:
            head = f"{m.returns} {m.name} ( {' , '.join(m.parameters)} ) {'const ' * m.const}"
            text = head + (m.body or "{")
            masked = masked_with_literals(lex(text).tokens, "")
            where = hook.header, m.line, m.name, name.partition("::")[0]
            yield Function("LLVM", "", *where, name, first_sentence(hook.doc), text, *masked)
