"""Read a corpus of ml-compiler-opt's.

    corpus_description.json   {"modules": [NAME...], "has_thinlto": false}
    NAME.bc                   the module before optimisation
    NAME.cmd                  the arguments of `clang -cc1` that compile it, separated by NULs

So `clang $(tr '\\0' ' ' < NAME.cmd) -x ir NAME.bc -o NAME.o` makes the object. The description's
`global_command_override`, if it has one, stands in for every .cmd file.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

lazy import msgspec

from llearn.core.errors import UserError
from llearn.core.flags.options import parse
from llearn.core.flags.reduce import loads_code
from llearn.core.project.languages import LLVM_IR
from llearn.core.project.module import COMPILER_PROPER, Module
from llearn.core.project.reach import Reach

DESCRIPTION = "corpus_description.json"
# These options name one machine's folders or one compile's files. A pair's value is the next word.
_LOCAL_PAIRS = ("-o", "-x", "-main-file-name", "-resource-dir", "-dumpdir", "-split-dwarf-output")
_LOCAL_PREFIXES = ("-fdebug-compilation-dir", "-fcoverage-compilation-dir", "-fthinlto-index")


@dataclass(frozen=True)
class _Description:
    modules: list[str]
    has_thinlto: bool | None = False
    global_command_override: list[str] | None = None


def read_mlgo_corpus(root: Path) -> list[Module]:
    """Make a module of each entry in a corpus's description."""
    try:
        description = msgspec.convert(json.loads((root / DESCRIPTION).read_bytes()), _Description)
        return [_module(root, name, description) for name in description.modules]
    except (ValueError, msgspec.ValidationError, FileNotFoundError, RecursionError) as error:
        cause = f"{root} is not a whole ml-compiler-opt corpus ({error})."
        raise UserError(cause, "Extract it again.") from None


def without_local_arguments(words: Iterable[str]) -> list[str]:
    """Keep the arguments of `clang -cc1` that hold on any machine."""
    stream, kept = iter(words), []
    for word in stream:
        if word in _LOCAL_PAIRS:
            next(stream, None)
        elif word and not word.startswith(_LOCAL_PREFIXES):
            kept.append(word)
    return kept


def _module(root: Path, name: str, description: _Description) -> Module:
    override = description.global_command_override
    command = (root / f"{name}.cmd").resolve()
    if not (override or Reach().allows(command, root)):
        raise ValueError(f"{name}.cmd is hidden, or outside it")
    words = without_local_arguments(override or os.fsdecode(command.read_bytes()).split("\0"))
    flags: list[str] = []
    repairs: list[str] = []
    for argument in parse(words, "cc1"):
        if loads_code(argument) or any(word.startswith("@") for word in argument.words):
            repairs.append(f"drop {' '.join(argument.words)}")
        elif any("\n" in word for word in argument.words):
            raise ValueError(f"an argument for {name} holds a line break")
        elif argument.words[0] not in (COMPILER_PROPER, "-emit-obj"):
            flags += argument.words
    if description.has_thinlto:
        flags.append(f"-fthinlto-index={name}.thinlto.bc")
    return Module(root, f"{name}.bc", name, LLVM_IR, (COMPILER_PROPER, *flags), tuple(repairs))
