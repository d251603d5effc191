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
from pathlib import Path

from llearn.core.errors import UserError
from llearn.core.flags.options import parse
from llearn.core.flags.reduce import loads_code
from llearn.core.project.languages import LLVM_IR
from llearn.core.project.module import COMPILER_PROPER, Module
from llearn.core.project.reach import Reach

DESCRIPTION = "corpus_description.json"
# These name one machine's folders or one compile's files. The first kind take the next word too.
_LOCAL_PAIRS = ("-o", "-x", "-main-file-name", "-resource-dir", "-dumpdir", "-split-dwarf-output")
_LOCAL_PREFIXES = ("-fdebug-compilation-dir", "-fcoverage-compilation-dir", "-fthinlto-index")


def read_mlgo_corpus(root: Path) -> list[Module]:
    """Make a module of each entry."""
    try:
        description = json.loads((root / DESCRIPTION).read_bytes())
        shared = description.get("global_command_override")
        return [
            _module(root, name, shared, description.get("has_thinlto"))
            for name in description["modules"]
        ]
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        FileNotFoundError,
        RecursionError,
    ) as error:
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


def _module(root: Path, name: str, shared: list[str] | None, has_thinlto: bool) -> Module:
    command = (root / f"{name}.cmd").resolve()
    if not (shared or Reach().allows(command, root)):
        raise ValueError(f"{name}.cmd is hidden, or outside it")
    words = without_local_arguments(shared or os.fsdecode(command.read_bytes()).split("\0"))
    flags: list[str] = []
    repairs: list[str] = []
    for argument in parse(words, "cc1"):
        if loads_code(argument) or any(word.startswith("@") for word in argument.words):
            repairs.append(f"drop {' '.join(argument.words)}")
        elif any("\n" in word for word in argument.words):
            raise ValueError(f"an argument for {name} holds a line break")
        elif argument.words[0] not in (COMPILER_PROPER, "-emit-obj"):
            flags += argument.words
    if has_thinlto:
        flags.append(f"-fthinlto-index={name}.thinlto.bc")
    return Module(root, f"{name}.bc", name, LLVM_IR, (COMPILER_PROPER, *flags), tuple(repairs))
