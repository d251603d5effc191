"""A policy, and its file: JSON with one line for each plan, which `plan` describes.

    {"format": 2, "goal": "size", "llvm": "22.1.0", "provenance": {...}, "features": {...},
     "plans": [PLAN...]}

A tuned policy has a plan for each module or, under LTO, one for the link. A trained one has a plan
for each family of targets. Format 1 is the same, with fewer keys.
"""

import hashlib
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self, get_args

import msgspec

from llearn.core import Module, UserError
from llearn.core.llvm.toolchain import LLVM_MAJOR
from llearn.core.store.files import write_atomically
from llearn.core.text import read_text
from llearn.policy.choices import OMISSIONS, is_known
from llearn.policy.plan import Plan
from llearn.policy.plugin.report import ModuleContents
from llearn.policy.plugin.schema import FEATURES
from llearn.policy.speed.moves.steps import is_known_step

Goal = Literal["size", "speed"]

FORMAT = 2
SHIPPED = Path(__file__).with_name("shipped")
LEVELS = frozendict(size="-Oz", speed="-O2")
"""For each goal, the level of a file whose flags name none."""
_LARGEST_BYTES = 256 << 20
_REMEDY = "Make it again with `llearn policy tune` or `train`."


class _Version(msgspec.Struct):
    format: int


class Policy(msgspec.Struct, frozen=True):
    """Decisions for some code, or models that make them for any."""

    goal: Goal
    llvm: str
    plans: list[Plan]
    provenance: dict[str, Any] = {}
    features: dict[str, list[str]] = msgspec.field(default_factory=lambda: dict(FEATURES))
    """The names of the inputs of each kind of model in its plans, in order."""

    def save(self, path: Path) -> None:
        """Write one plan on each line, so that a change to a module is a change to a line."""
        head = {"format": FORMAT, "goal": self.goal, "llvm": self.llvm}
        tail = {"provenance": self.provenance, "features": self.features}
        plans = ",\n".join(msgspec.json.encode(p, order="sorted").decode() for p in self.plans)
        text = f'{json.dumps(head)[:-1]}, "plans": [\n{plans}\n], {json.dumps(tail)[1:]}\n'
        write_atomically(path, text.encode())

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """Read and check a file, or a shipped policy."""
        path = find_policy(name)
        text = read_text(path, _LARGEST_BYTES)
        try:
            if not 1 <= (version := msgspec.json.decode(text, type=_Version).format) <= FORMAT:
                raise UserError(f"{path} is in format {version}.", "Upgrade llearn.")
            policy = msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, RecursionError) as error:
            raise UserError(f"{path} is not a whole llearn policy ({error}).", _REMEDY) from None
        if policy.llvm.partition(".")[0] != str(LLVM_MAJOR):
            raise UserError(f"{path} is for LLVM {policy.llvm}, and not {LLVM_MAJOR}.", _REMEDY)
        for kind, names in policy.features.items():
            if unknown := set(names) - set(FEATURES.get(kind, ())):
                raise UserError(f"{path} needs the feature {min(unknown)}.", "Upgrade llearn.")
        for plan in policy.plans:
            omitted = {name for names in plan.omit.values() for name in names} - set(OMISSIONS)
            steps = itertools.filterfalse(is_known_step, plan.steps())
            for choice in (*omitted, *steps, *itertools.filterfalse(is_known, plan.choices())):
                raise UserError(f"{path} makes the unknown choice {choice!r}.", "Upgrade llearn.")
        return policy


def find_policy(name: str | Path) -> Path:
    """Locate a policy. `size` and `speed` are the shipped ones, and anything else is a file."""
    path = SHIPPED / f"{name}.json" if name in get_args(Goal) else Path(name)
    if not path.is_file():
        remedy = "Name a policy's file by its full path, or a shipped one: size or speed."
        raise UserError(f"There is no policy {path.absolute()}.", remedy)
    return path.resolve()


def source_digests(modules: Iterable[Module]) -> list[str]:
    """Short hashes of source files, by which `eval` knows the code that a policy has seen."""
    sources = (module.read() for module in modules if module.can_read(module.path))
    return sorted({hashlib.sha256(source).hexdigest()[:8] for source in sources})


def function_digests(modules: Iterable[ModuleContents]) -> dict[str, str]:
    """A hash of each function's unoptimised IR, by which `check` knows what has been edited."""
    hashes = defaultdict(set)
    for module in modules:
        for name, digest in module.hashes.items():
            hashes[name].add(digest)
    return {name: " ".join(sorted(hashes[name])) for name in sorted(hashes)}
