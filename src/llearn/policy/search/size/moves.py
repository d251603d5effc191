"""The changes that the size search tries, and the order in which it tries them."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from llearn.policy.file import Plan, Recipe, Rules
from llearn.policy.search.recipes import random_order
from llearn.policy.search.size.program import Program, View, closure

ALL = "*"
SWITCHES = ("frame_pointer", "plain_code")
_LARGEST_FOR_ALL, _LARGEST_FOR_ONE = 400, 120
_MOST_SITES_TO_SPLIT = 6
_SMALLEST_TO_ALLOCATE = 48


class Flip(NamedTuple):
    """Another rule for the calls of a callee, from one caller or from ALL."""

    callee: str
    caller: str
    rule: str


class Reallocation(NamedTuple):
    """Another recipe for a function."""

    function: str
    recipe: Recipe


@dataclass
class Decisions:
    """Where the search departs from LLVM."""

    rules: Rules = field(default_factory=dict)
    recipes: dict[str, Recipe] = field(default_factory=dict)

    def after(self, moves: list[Flip | Reallocation]) -> Decisions:
        """These decisions with some more."""
        rules, recipes = dict(self.rules), dict(self.recipes)
        for move in moves:
            if isinstance(move, Reallocation):
                recipes[move.function] = move.recipe
            else:
                others = {} if move.caller == ALL else rules.get(move.callee, {})
                rules[move.callee] = others | {move.caller: move.rule}
        return Decisions(rules, recipes)

    def plan_for(self, names: set[str]) -> Plan:
        """The part that concerns a module with these functions."""
        rules = {callee: self.rules[callee] for callee in self.rules.keys() & names}
        return {
            "inline": {
                callee: {
                    caller: rule for caller, rule in own.items() if caller in names or caller == ALL
                }
                for callee, own in rules.items()
            },
            "allocate": {name: self.recipes[name] for name in self.recipes.keys() & names},
        }


def names_in(view: View) -> set[str]:
    """The functions that a module has, or had before they were inlined."""
    return {*view.atoms, *view.sites, *(s.callee for sites in view.sites.values() for s in sites)}


def changed_callers(flip: Flip, program: Program) -> list[str]:
    """The functions in which a flip changes a decision."""
    return [
        caller
        for caller, sites in program.calls.get(flip.callee, {}).items()
        if flip.caller in (ALL, caller)
        and any(
            site.inlined != (flip.rule[min(n, len(flip.rule) - 1)] == "1")
            for n, site in enumerate(sites)
        )
    ]


def reach(flip: Flip, program: Program) -> set[str]:
    """The functions whose size a flip may change. Empty if it changes nothing that is kept."""
    changed = closure(changed_callers(flip, program), program.hosts)
    return changed | {flip.callee} if any(map(program.sizes.get, changed)) else set()


def flips(program: Program) -> Iterator[tuple[float, Flip]]:
    """Every flip worth a try, with a guess at its promise. Whole callees give most of the gain."""
    for callee, callers in program.calls.items():
        size = program.sizes[callee]
        left = sum(not site.inlined for sites in callers.values() for site in sites)
        inlined = sum(site.inlined for sites in callers.values() for site in sites)
        if left and size * (left - 1) < _LARGEST_FOR_ALL + 20 * left:
            yield 3 + 1 / (1 + size * left / 100), Flip(callee, ALL, "1")
        if inlined:
            yield 2 + 1 / (1 + 1 / inlined) + bool(size), Flip(callee, ALL, "0")
        if not 0 < size < _LARGEST_FOR_ONE:
            continue
        promise = 1 / (1 + size / 40)
        for caller, sites in callers.items():
            now = "".join("01"[site.inlined] for site in sites)
            for rule in {"0", "1"} - {now[0]} if len(set(now)) == 1 else "01":
                yield 1 + promise, Flip(callee, caller, rule)
            for n in range(len(now) * (1 < len(now) <= _MOST_SITES_TO_SPLIT)):
                yield promise, Flip(callee, caller, now[:n] + "10"[sites[n].inlined] + now[n + 1 :])


def reallocation(function: str, current: Recipe, tries: Counter[str], seed: int) -> Reallocation:
    """A function's next recipe. Every so often a switch is tried again, as its code has changed."""
    turn = tries[function] % 10
    switches = {name: 1 for name in SWITCHES if current.get(name)}
    if turn >= len(SWITCHES):
        chance = random.Random(f"{seed} {function} {tries[function]}")
        return Reallocation(function, switches | random_order(chance))
    recipe = current | {SWITCHES[turn]: int(SWITCHES[turn] not in switches)}
    return Reallocation(function, {key: value for key, value in recipe.items() if value})


def worth_allocating(program: Program) -> list[str]:
    """The functions that are kept, and large enough for their registers to matter."""
    code = {n for view in program.views for n, atom in view.atoms.items() if atom.text and n}
    return sorted(name for name in code if program.sizes[name] >= _SMALLEST_TO_ALLOCATE)
