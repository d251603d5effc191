"""The flags that the user adds to every module. Each is obeyed, recorded as dropped, or refused."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from llearn.core.errors import Refusal, UserError
from llearn.core.flags.gcc import gcc_flags
from llearn.core.flags.options import INPUT, Argument, parse
from llearn.core.flags.reduce import (
    Flags,
    is_for_the_preprocessor,
    lto_of,
    named_paths,
    reduce_flags,
    selects_target,
)
from llearn.core.flags.response_files import read_arguments
from llearn.core.project.database_modules import UNKNOWN_COMPILER
from llearn.core.project.languages import LLVM_LANGUAGES
from llearn.core.project.module import Module
from llearn.core.project.own_command import OwnCommand
from llearn.core.project.reach import Reach

_EXAMPLE = "Give clang's options, as in --flags='-DNDEBUG -I include'."


@dataclass(frozen=True)
class ExtraFlags:
    """The arguments of `--flags`, as they were given in `folder`."""

    arguments: tuple[Argument, ...]
    folder: Path
    _by_root: dict[Path | None, tuple[Flags, Reach]] = field(default_factory=dict, compare=False)

    @classmethod
    def read(cls, words: Sequence[str]) -> Self:
        """Parse flags that were given in the working folder."""
        try:
            arguments = tuple(read_arguments(words, Path.cwd()))
            reduce_flags(arguments, Path.cwd(), None)
        except ValueError as error:
            raise UserError(f"Cannot read --flags: {error}.", _EXAMPLE) from None
        for argument in arguments:
            if argument.option is INPUT or argument.name == "-x":
                cause = (
                    f"--flags holds {' '.join(argument.words)}, which is no flag for every file."
                )
                raise UserError(cause, _EXAMPLE)
        return cls(arguments, Path.cwd())

    def added_to(self, module: Module) -> Module:
        """The module with these flags appended to its own."""
        if not self.arguments:
            return module
        # A row of a table is compiled in a scratch folder, so its paths must be absolute.
        root = module.root if module.text is None else None
        if root not in self._by_root:
            flags = reduce_flags(self.arguments, self.folder, root)
            self._by_root[root] = flags, Reach.of(named_paths(flags.kept, module.root), module.root)
        flags, reach = self._by_root[root]
        module = replace(module, repairs=module.repairs + flags.repairs)
        if module.language not in LLVM_LANGUAGES:
            return _for_another_compiler(module, flags.kept)
        names_target = any(argument.name == "--target=" for argument in self.arguments)
        if names_target and module.refusal and module.refusal.reason == UNKNOWN_COMPILER:
            module = replace(module, refusal=None)
        if module.own:
            module = replace(module, own=_shared_with(module.own, flags.kept, module.root))
        return replace(
            module,
            flags=module.flags + flags.kept,
            reach=module.reach + reach,
            lto=lto_of(self.arguments, module.lto),
        )


def _shared_with(own: OwnCommand, flags: tuple[str, ...], root: Path) -> OwnCommand:
    """Give the build's own compiler the flags that decide the source text and the CPU.

    Flags that name a target take the place of what a cross compiler would say of its own.
    """
    shared = [flag for flag in flags if is_for_the_preprocessor(flag)]
    if any(flag.startswith("--target=") for flag in flags):
        own = replace(own, is_cross=False)
    else:
        shared += filter(selects_target, flags)
    added = gcc_flags(parse(word for flag in shared for word in flag.split("\n", 1)), root, root)
    return replace(own, gcc_flags=own.gcc_flags + added, clang_flags=own.clang_flags + added)


def _for_another_compiler(module: Module, flags: tuple[str, ...]) -> Module:
    """Apply flags to a module that clang does not compile.

    An optimisation level applies to its machine code, which llc makes, and Fortran takes macros.
    Other preprocessor flags are dropped. Anything else would change the code, so it is refused.
    """
    obeyed = ("-O", "-D", "-U") if module.language == "Fortran" else ("-O",)
    ignored = [flag for flag in flags if not flag.startswith(obeyed)]
    refused = [flag.replace("\n", " ") for flag in ignored if not is_for_the_preprocessor(flag)]
    if refused:
        cause = f"The {module.language} compiler is not given {' '.join(refused)}."
        refusal = Refusal("rejected flag", f"{cause} Drop that from --flags.")
        return replace(module, refusal=refusal)
    kept = tuple(flag for flag in flags if flag.startswith(obeyed))
    dropped = tuple(f"drop {flag}" for flag in ignored)
    return replace(module, flags=kept, repairs=module.repairs + dropped)
