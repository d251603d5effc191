"""Run TableGen for a backend, following the rules in its CMakeLists.txt."""

import hashlib
import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from llearn.backend.source.reading import LARGEST_FILE_BYTES
from llearn.backend.source.targets import Target
from llearn.core import Toolchain, UserError
from llearn.core.process.run import run
from llearn.core.store.cache import cache_home, cached
from llearn.core.text import read_text

_CMAKE_COMMAND = re.compile(
    r"^\s*(?:set\(LLVM_TARGET_DEFINITIONS\s+([^)\s]+)|tablegen\(LLVM\s+([^)]*))", re.M
)
_ENUMERATOR = re.compile(r"^\s+(\w+)\s*= *(?:\d+|ISD::BUILTIN_OP_END)?,|^\s+(\w+),$", re.M)
# Any other option could make TableGen write to a path that the backend's author chose.
_SAFE_OPTION = re.compile("--?(gen-|combiners|asm|specialize|ignore|sdnode|instr-info)")


class TableGenRule(NamedTuple):
    """How one `.inc` file is generated: from which `.td` file, and with which options."""

    definitions: str
    options: list[str]


def rules_of(target: Target) -> dict[str, TableGenRule]:
    """The rule for each file that a backend generates, by the file's name."""
    cmake_file = target.folder / "CMakeLists.txt"
    text = read_text(cmake_file, LARGEST_FILE_BYTES) if cmake_file.exists() else ""
    rules, definitions = {}, ""
    for new_definitions, arguments in _CMAKE_COMMAND.findall(text):
        definitions = new_definitions or definitions
        if arguments:
            output, *options = shlex.split(arguments)
            safe_options = [option for option in options if _SAFE_OPTION.match(option)]
            rules[Path(output).name] = TableGenRule(definitions, safe_options)
    return rules


class TableGenOutput:
    """A backend's generated files, made on demand and cached in `folder`."""

    def __init__(self, target: Target, toolchain: Toolchain) -> None:
        self._target, self._toolchain = target, toolchain
        self.rules = rules_of(target)
        sources = b"".join(map(Path.read_bytes, sorted(target.folder.rglob("*.td"))))
        recipe = sources + repr((self.rules, toolchain.fingerprint)).encode()
        self.folder = cache_home() / "tablegen" / hashlib.sha256(recipe).hexdigest()[:16]

    def make(self, name: str) -> Path:
        """Give the path of one generated file, running TableGen unless it is cached."""
        definitions, options = self.rules[name]
        folders = (f"-I{self._target.folder}", f"-I{self._toolchain.prefix / 'include'}")

        def generate(partial: Path) -> None:
            command = [str(self._toolchain.tool("llvm-tblgen")), *folders, *options]
            done = run([*command, "-o", partial, self._target.folder / definitions])
            if not done.ok:
                raise UserError(
                    f"TableGen cannot make {name}:\n{done.stderr[:2000]}",
                    f"Fix {definitions} for this LLVM, or pass --no-check.",
                )

        return cached(self.folder / name, generate)

    def _generated_by(self, option: str) -> Iterator[str]:
        """The text of each file whose rule has an option, such as `-gen-instr-info`."""
        for name, rule in self.rules.items():
            if option in rule.options:
                yield self.make(name).read_text()

    def _enumerators(self, option: str) -> list[str]:
        """The members of the first enumeration that TableGen generates for an option."""
        text = next(self._generated_by(option), "")
        enumeration = text.partition("enum ")[2].partition("};")[0]
        return [numbered or plain for numbered, plain in _ENUMERATOR.findall(enumeration)]

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The backend's names of each kind: `register`, register `class` and `instruction`."""
        register_info = "\n".join(self._generated_by("-gen-register-info"))
        opcodes = self._enumerators("-gen-instr-info")
        return {
            "register": self._enumerators("-gen-register-info"),
            "class": re.findall(r"(\w+RegClass)ID =", register_info),
            # GlobalISel's generic opcodes are the same for every target.
            "instruction": [opcode for opcode in opcodes if not opcode.startswith("G_")],
        }
