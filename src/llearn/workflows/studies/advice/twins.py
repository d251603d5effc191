"""Find how a program's function was built, by compiling its module until the same code comes out.

That gives the optimisation level if the project names none, and source lines if the program has
no debug information.
"""

from dataclasses import dataclass, replace

from iced_x86 import Mnemonic
from rapidfuzz.distance import Levenshtein

from llearn.core import Module
from llearn.core.project.module import DEFAULT_LEVEL
from llearn.workflows.studies.advice.rebuilds import Rebuilder, built_like
from llearn.workflows.studies.heat.functions import HotFunction, all_sites, look_up_places

_LEVELS = (DEFAULT_LEVEL, "-O3", "-Os", "-O1", "-O0")
# A linker changes a few instructions, as when it turns a load from the GOT into a `lea`.
_LEAST_SIMILARITY = 0.9


@dataclass(frozen=True)
class Recipe:
    """How to compile a module as a program has it, as far as that is known."""

    module: Module
    """With a level, and with the program's GCC if that is at hand."""
    level: str

    @property
    def compiler(self) -> str:
        return "GCC" if self.module.own else "clang"


def plain_recipe(module: Module) -> Recipe:
    """The recipe for a module that is only compiled for clang's remarks."""
    level = module.level or DEFAULT_LEVEL
    return Recipe(replace(module.at_level(level), own=None), level)


def find_recipe(module: Module, functions: list[HotFunction], rebuilder: Rebuilder) -> Recipe:
    """Find the level of a module, given its hot functions. Those that lack `places` get them."""
    module = built_like(module, functions[0].gcc_version)
    level = module.level or DEFAULT_LEVEL
    if module.level and all(function.lines_file for function in functions):
        return Recipe(module.at_level(level), level)
    best, twins = 0.0, []
    for candidate in (module.level,) if module.level else _LEVELS:
        rebuilt = rebuilder.at_level(module, candidate)
        by_symbol = {twin.symbol: twin for twin in rebuilt.functions} if rebuilt else {}
        pairs = [(f, by_symbol[f.symbol]) for f in functions if f.symbol in by_symbol]
        similarity = min((_similarity(*pair) for pair in pairs), default=0)
        if similarity > best:
            best, twins = similarity, pairs
            level = candidate if similarity >= _LEAST_SIMILARITY else level
        if best == 1 or (best >= _LEAST_SIMILARITY and candidate != DEFAULT_LEVEL):
            break
    for function, twin in twins:
        if not function.lines_file and _similarity(function, twin) >= _LEAST_SIMILARITY:
            look_up_places(all_sites([twin]), rebuilder.toolchain)
            _copy_places(twin, function)
    return Recipe(module.at_level(level), level)


def _mnemonics(function: HotFunction) -> dict[int, int]:
    routine = function.routine
    instructions = routine.decoder(routine.address, routine.end) if routine else ()
    return {i.ip: i.mnemonic for i in instructions if i.mnemonic != Mnemonic.NOP}


def _similarity(first: HotFunction, second: HotFunction) -> float:
    ours, theirs = (list(_mnemonics(function).values()) for function in (first, second))
    return Levenshtein.normalized_similarity(ours, theirs)


def _copy_places(twin: HotFunction, function: HotFunction) -> None:
    theirs, ours = _mnemonics(twin), _mnemonics(function)
    their_addresses, our_addresses = list(theirs), list(ours)
    matches = Levenshtein.editops(list(theirs.values()), list(ours.values())).as_matching_blocks()
    for match in matches:
        for offset in range(match.size):
            places = twin.places[their_addresses[match.a + offset]]
            function.places[our_addresses[match.b + offset]] = places
