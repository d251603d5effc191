"""A policy, and its file. The file is JSON, which the plugin reads for itself.

    {"format": 1, "goal": "size" or "speed", "llvm": VERSION, "provenance": {...}, "plans": [PLAN]}

A tuned policy has a plan for each module. A trained one has one plan, which names no file.

    file, signature, mode   the source's name without its folder, a hash of its unoptimised IR, and
                            the architecture and level, as in "x86_64 -Oz"
    inline                  {CALLEE: {CALLER or "*": RULE}}. A rule has a character for each call in
                            turn, and its last stands for the rest: 1 inline, 0 do not, - as LLVM.
    allocate                {FUNCTION or "*": RECIPE}
    choose_inlining         [{"rule", "forest"}]: for each callee, the rule that is to save most
    choose_recipe           [{"recipe", "forest"}]: the same for each function

A forest predicts a change in bytes. It is a list of trees, each a number or
[feature, threshold, TREE, TREE]. A recipe may hold:

    priority, weight        linear models of a live range's rank, and of the log2 of a factor on
                            its spill weight
    eviction                a linear model of how good a slot is to evict
    seed, *_noise           how much seeded noise to add to each of those three
    kicks                   seeds, each of which jolts the rank and weight of a few values
    frame_pointer           1 to keep a frame pointer, which shortens addresses and unwind tables
    plain_code              1 to select instructions as at -Os, which also shortens unwind tables
"""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from llearn.core import Module, UserError
from llearn.core.llvm.toolchain import LLVM_MAJOR
from llearn.core.store.files import write_atomically
from llearn.core.text import read_text

Goal = Literal["size", "speed"]
Plan = dict[str, Any]
Recipe = dict[str, Any]
Rules = dict[str, dict[str, str]]

FORMAT = 1
SHIPPED = Path(__file__).with_name("trained")
LEVELS = {"size": "-Oz", "speed": "-O2"}
_MAX_BYTES, _MAX_DEPTH = 256 << 20, 64
_NO_PLANS = '"plans": null'
_PLAN_KEYS = {"file", "signature", "mode", "inline", "allocate", "choose_inlining", "choose_recipe"}
_REMEDY = "Make it again with `llearn policy tune` or `train`."


@dataclass(frozen=True)
class Policy:
    """Decisions for some code, or models that make them for any."""

    goal: Goal
    llvm: str
    plans: list[Plan]
    provenance: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """Write one plan on each line, so that a change to a module is a change to a line."""
        head = json.dumps({"format": FORMAT, **vars(self), "plans": None}, sort_keys=True)
        lines = (json.dumps(plan, separators=(",", ":"), sort_keys=True) for plan in self.plans)
        plans = '"plans": [\n' + ",\n".join(lines) + "\n]"
        write_atomically(path, f"{head.replace(_NO_PLANS, plans, 1)}\n".encode())

    @classmethod
    def load(cls, name: str | Path) -> Policy:
        """Read and check a file, or a shipped policy."""
        path = find_policy(name)
        try:
            found = json.loads(read_text(path, _MAX_BYTES))
            if found["format"] != FORMAT:
                raise UserError(f"{path} is in format {found['format']}.", "Upgrade llearn.")
            policy = cls(found["goal"], found["llvm"], found["plans"], found["provenance"])
            _check(policy)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise UserError(f"{path} is not a whole llearn policy ({error}).", _REMEDY) from None
        if policy.llvm.partition(".")[0] != str(LLVM_MAJOR):
            raise UserError(f"{path} is for LLVM {policy.llvm}, and not {LLVM_MAJOR}.", _REMEDY)
        return policy


def source_digests(modules: Iterable[Module]) -> list[str]:
    """Know source files again, wherever they are."""
    return sorted({hashlib.sha256(m.read()).hexdigest()[:8] for m in modules if m.can_read(m.path)})


def find_policy(name: str | Path) -> Path:
    """`size` and `speed` are the shipped policies, and anything else is a file."""
    path = SHIPPED / f"{name}.json" if name in get_args(Goal) else Path(name)
    if not path.is_file():
        remedy = "Name a policy's file by its full path, or a shipped one: size or speed."
        raise UserError(f"There is no policy {path.absolute()}.", remedy)
    return path.resolve()


def _check(policy: Policy) -> None:
    _require(policy.goal in get_args(Goal) and isinstance(policy.llvm, str), "its goal")
    _require(isinstance(policy.plans, list) and isinstance(policy.provenance, dict), "its body")
    for plan in policy.plans:
        _require(plan.keys() <= _PLAN_KEYS, "a plan")
        rules = [rule for calls in plan.get("inline", {}).values() for rule in calls.values()]
        rules += [option["rule"] for option in plan.get("choose_inlining", [])]
        _require(all(re.fullmatch("[01-]+", rule) for rule in rules), "an inlining rule")
        chosen = [option["recipe"] for option in plan.get("choose_recipe", [])]
        for recipe in (*plan.get("allocate", {}).values(), *chosen):
            values = (x for v in recipe.values() for x in (v if isinstance(v, list) else [v]))
            _require(all(map(math.isfinite, values)), "a recipe")
        for option in (*plan.get("choose_inlining", []), *plan.get("choose_recipe", [])):
            _require(all(_is_tree(tree, _MAX_DEPTH) for tree in option["forest"]), "a tree")


def _is_tree(tree: Any, depth: int) -> bool:
    if not isinstance(tree, list):
        return math.isfinite(tree)
    feature, threshold, *branches = tree
    is_split = len(branches) == 2 and feature in range(256) and math.isfinite(threshold)
    return depth > 0 and is_split and all(_is_tree(branch, depth - 1) for branch in branches)


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} is malformed")
