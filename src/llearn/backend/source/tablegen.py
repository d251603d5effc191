"""Run TableGen for a backend, as its CMakeLists.txt says."""

import hashlib
import re
import shlex
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from llearn.backend.source.reading import LARGEST_FILE_BYTES
from llearn.backend.source.targets import Target
from llearn.core import Toolchain, UserError
from llearn.core.process.run import run
from llearn.core.store.cache import cache_home, cached
from llearn.core.text import read_text

_COMMAND = re.compile(
    r"^\s*(?:set\(LLVM_TARGET_DEFINITIONS\s+([^)\s]+)|tablegen\(LLVM\s+([^)]*))", re.M
)
_MEMBER = re.compile(r"^\s+(\w+)\s*= *(?:\d+|ISD::BUILTIN_OP_END)?,|^\s+(\w+),$", re.M)


class Rule(NamedTuple):
    """How one `.inc` file is made."""

    definitions: str
    options: list[str]


def rules_of(target: Target) -> dict[str, Rule]:
    """The backend's generated files, by name."""
    rules, definitions, build = {}, "", target.folder / "CMakeLists.txt"
    for named, words in _COMMAND.findall(
        read_text(build, LARGEST_FILE_BYTES) if build.exists() else ""
    ):
        definitions = named or definitions
        if words:
            output, *options = shlex.split(words)
            # Any other option could make TableGen write where the backend's author chose.
            known = [
                o
                for o in options
                if re.match("--?(gen-|combiners|asm|specialize|ignore|sdnode|instr-info)", o)
            ]
            rules[Path(output).name] = Rule(definitions, known)
    return rules


class Tables:
    """A backend's generated files, made as they are needed and kept in the cache."""

    def __init__(self, target: Target, toolchain: Toolchain) -> None:
        self._target, self._toolchain, self.rules = target, toolchain, rules_of(target)
        sources = b"".join(map(Path.read_bytes, sorted(target.folder.rglob("*.td"))))
        recipe = sources + repr((self.rules, toolchain.fingerprint)).encode()
        self.folder = cache_home() / "tablegen" / hashlib.sha256(recipe).hexdigest()[:16]

    def make(self, name: str) -> Path:
        """Give one file."""
        definitions, options = self.rules[name]
        folders = (f"-I{self._target.folder}", f"-I{self._toolchain.prefix / 'include'}")

        def generate(partial: Path) -> None:
            command = [str(self._toolchain.tool("llvm-tblgen")), *folders, *options]
            done = run([*command, "-o", partial, self._target.folder / definitions])
            if not done.ok:
                raise UserError(
                    f"TableGen cannot make {name}:\n{done.stderr[:2000]}",
                    f"Mend {definitions} for this LLVM, or pass --no-check.",
                )

        return cached(self.folder / name, generate)

    def _members(self, option: str) -> list[str]:
        """The members of the first enumeration in what one of TableGen's generators writes."""
        made = (self.make(name) for name, rule in self.rules.items() if option in rule.options)
        text = next((path.read_text() for path in made), "")
        return [a or b for a, b in _MEMBER.findall(text.partition("enum ")[2].partition("};")[0])]

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The names of its registers, register classes and instructions."""
        made = (
            self.make(n) for n, rule in self.rules.items() if "-gen-register-info" in rule.options
        )
        classes = [c for path in made for c in re.findall(r"(\w+RegClass)ID =", path.read_text())]
        instructions = [name for name in self._members("-gen-instr-info") if name[:2] != "G_"]
        return {
            "register": self._members("-gen-register-info"),
            "class": classes,
            "instruction": instructions,
        }
