"""Parse the files of a backend, or of the compiler itself, into classes and functions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from llearn.backend.source import gcc
from llearn.backend.source.catalogue import GCC_HOOKS, GCC_TARGET, Catalogue, Classes
from llearn.backend.source.declarations import ClassDeclaration, Method, classes_of
from llearn.backend.source.lexer import lex, lex_file
from llearn.backend.source.masking import mask_with_literals
from llearn.backend.source.outline import Outline, outline, split_parameters
from llearn.backend.source.targets import CompilerName, Target
from llearn.core import Failure, UserError, find_toolchain
from llearn.core.text import read_text

LARGEST_FILE_BYTES = 16 << 20
_HEADERS = ("CodeGen/**/*", "MC/**/*", "Target/*", "Analysis/TargetTransformInfo*", "Pass")
_COMPILER_FILES = {
    "LLVM": (*(f"include/llvm/{stem}.h" for stem in _HEADERS), "lib/CodeGen/**/*.cpp"),
    "GCC": ("target.def",),
}
# A folder is the root of a compiler's tree if it has this file.
_LANDMARKS = {"LLVM": "include/llvm/CodeGen/TargetInstrInfo.h", "GCC": "target.def"}


class FunctionDefinition(NamedTuple):
    """A function of a backend or of the compiler. The fields are columns of a stored index."""

    compiler: CompilerName
    target: str
    """Empty for the compiler's own code."""
    path: str
    line: int
    name: str
    owner: str
    """The function's class, if it has one."""
    hook: str
    """The full name of the hook that the function implements, if any."""
    description: str
    text: str
    masked: list[str]
    literals: list[str]
    """The value behind each NUMBER and STRING in `masked`. The target's name stays masked."""

    def tokens(self) -> list[str]:
        """The function's tokens, unmasked."""
        return lex(self.text).tokens


@dataclass
class ParsedFiles:
    """The outlines of a backend's files or the compiler's, and the files that failed to parse."""

    files: dict[str, Outline] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)

    def add(self, folder: Path, path: str, shown_path: str) -> None:
        """Parse one file, or record a failure for `shown_path`."""
        try:
            source = lex_file(read_text(folder / path, LARGEST_FILE_BYTES))
        except UserError as error:
            self.failures.append(Failure(shown_path, "backend", "unreadable", str(error)))
            return
        if source.unmatched:
            at = source.unmatched[0]
            message = f"The {source.tokens[at]} on line {source.line(at)} has no partner."
            self.failures.append(Failure(shown_path, "backend", "does not parse", message))
        else:
            self.files[path] = outline(source)

    def classes(self, compiler: CompilerName) -> Classes:
        """A backend's classes. A GCC backend counts as one class, with a method for each hook."""
        if compiler == "LLVM":
            return classes_of(self.files.items())
        methods = [Method(hook, "", []) for hook, _ in self._gcc_hooks()]
        return {GCC_TARGET: ClassDeclaration(GCC_TARGET, [GCC_HOOKS], "", methods)}

    def _gcc_hooks(self) -> list[tuple[str, str]]:
        texts = (file.source.text for file in self.files.values())
        return [pair for text in texts for pair in gcc.defined_hooks(text)]

    def functions(
        self, compiler: CompilerName, target: str, catalogue: Catalogue
    ) -> Iterator[FunctionDefinition]:
        """Every function that the files define. `target` is empty for the compiler's own files."""
        classes = self.classes(compiler) if target else {}
        inherited = {name: catalogue.inherited(name, classes) for name in classes}
        gcc_hooks = {name: catalogue.hooks.get(hook) for hook, name in reversed(self._gcc_hooks())}
        for path, file in self.files.items():
            source = file.source
            for function in file.definitions:
                name, owner = function.name, function.owner
                hook = inherited.get(owner, {}).get(name) or gcc_hooks.get(name)
                parameters = source.tokens[function.opening + 1 : source.closing[function.opening]]
                parameter_count = len(split_parameters(parameters))
                doc = catalogue.doc_for(name, parameter_count, hook) if target else ""
                tokens = source.tokens[function.first : function.stop]
                masked, literals = mask_with_literals(tokens, target)
                yield FunctionDefinition(
                    compiler=compiler,
                    target=target,
                    path=path,
                    line=source.line(function.first),
                    name=name,
                    owner=owner,
                    hook=hook.name if hook else "",
                    description=first_sentence(doc),
                    text=source.span(function.first, function.stop) if target else "",
                    masked=masked,
                    literals=literals,
                )


def first_sentence(doc: str) -> str:
    """The first sentence of a comment, on one line."""
    paragraph = " ".join(doc.partition("\n\n")[0].split())
    return re.split(r"(?<=\.) ", paragraph, maxsplit=1)[0]


def read_target(target: Target) -> ParsedFiles:
    """Parse a backend's files."""
    parsed = ParsedFiles()
    for path in target.files():
        parsed.add(target.folder, path, f"{target.name}/{path}")
    return parsed


def compiler_tree(compiler: CompilerName, targets: Sequence[Target]) -> Target:
    """The compiler's tree around some targets, as a target with no name.

    For LLVM backends outside any tree, it is the installed LLVM.
    """
    folders = [target.folder for target in targets if target.compiler == compiler]
    for folder in folders:
        for parent in folder.parents[:3]:
            if (parent / _LANDMARKS[compiler]).is_file():
                return Target("", compiler, parent)
    return Target("", compiler, find_toolchain().prefix if compiler == "LLVM" else folders[0])


def compiler_files(tree: Target) -> list[Path]:
    """The files that declare a compiler's hooks, and its own code that backends resemble."""
    patterns = _COMPILER_FILES[tree.compiler]
    return [path for pattern in patterns for path in sorted(tree.folder.glob(pattern))]


def read_compiler(tree: Target) -> tuple[Catalogue, list[FunctionDefinition]]:
    """Give a compiler's hooks, and its own functions, which include the hooks' defaults."""
    if tree.compiler == "GCC":
        text = "".join(read_text(path, LARGEST_FILE_BYTES) for path in compiler_files(tree))
        return Catalogue({GCC_HOOKS: gcc.read_target_def(text)}), []
    parsed = ParsedFiles()
    for path in compiler_files(tree):
        # A header is known by the path that an `#include` would give.
        folder = tree.folder / "include" if path.suffix == ".h" else tree.folder
        parsed.add(folder, str(path.relative_to(folder)), path.name)
    headers = ((path, file) for path, file in parsed.files.items() if path.endswith(".h"))
    catalogue = Catalogue(classes_of(headers))
    functions = parsed.functions("LLVM", "", catalogue)
    non_virtual = [function for function in functions if "virtual" not in function.masked[:2]]
    return catalogue, [*non_virtual, *_hook_defaults(catalogue)]


def _hook_defaults(catalogue: Catalogue) -> Iterator[FunctionDefinition]:
    """Each hook as a backend would start to write it, with the header's body if it has one."""
    for hook in catalogue.hooks.values():
        for method in hook.declarations:
            text = f"{method.returns} {method.name} ( {' , '.join(method.parameters)} ) "
            if method.const:
                text += "const "
            text += method.body or "{"
            masked, literals = mask_with_literals(lex(text).tokens, "")
            yield FunctionDefinition(
                compiler="LLVM",
                target="",
                path=hook.header,
                line=method.line,
                name=method.name,
                owner=hook.name.partition("::")[0],
                hook=hook.name,
                description=first_sentence(hook.doc),
                text=text,
                masked=masked,
                literals=literals,
            )
