"""A plan: where a module's compile departs from LLVM's own decisions.

These types are the schema of a policy's file. Each is stored as a JSON object without the fields
that have their default values, and the plugin reads that JSON for itself.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from llearn.core.statistics.boosting import Split, Tree
from llearn.policy.choices import Family

type LtoKind = Literal["full", "thin"]
type Number = int | float
type Rule = Annotated[str, msgspec.Meta(pattern=r"\A[01-]+\Z")]
"""What to do with each call in turn: `1` inline it, `0` keep it, `-` as LLVM would.

The last character stands for all further calls.
"""
type Rules = dict[str, dict[str, Rule]]
"""By callee, and then by caller or `EVERY`."""

EVERY = "*"
"""In place of a function's name, all functions that are not named."""
_DEEPEST_TREE = 64


class _Stored(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Rework(_Stored, frozen=True):
    """How to optimise a hot function from the vectoriser on. Its sites go by number."""

    inline: tuple[str, ...] = ()
    """The functions whose calls to inline first, in order."""
    shape: str = ""
    """A hash of the function after that. With another, the sites' numbers no longer hold."""
    weights: dict[str, tuple[Annotated[int, msgspec.Meta(gt=0, lt=1 << 31)], ...]] = {}
    """For a branch or a select, how often it goes each way."""
    steps: tuple[str, ...] = ()
    """What to do at single loops and branches, and passes to add or omit, from `speed.moves`."""


class Recipe(_Stored, frozen=True):
    """How to generate one function's code. plugin/cpp/schema.def has the models' features."""

    priority: tuple[Number, ...] = ()
    """A linear model of a live range's rank in the queue, in place of LLVM's priority."""
    weight: tuple[Number, ...] = ()
    """A linear model of the log2 of a factor on a live range's spill weight."""
    eviction: tuple[Number, ...] = ()
    """A linear model of how good a candidate is to evict, in place of LLVM's choice."""
    seed: int = 0
    priority_noise: Number = 0
    weight_noise: Number = 0
    eviction_noise: Number = 0
    """How much pseudo-random noise from `seed` to add to each of the three models."""
    mutations: tuple[int, ...] = msgspec.field(default=(), name="kicks")
    """Seeds, each of which changes the rank and weight of some of the values by a large amount."""
    nudges: tuple[int, ...] = ()
    """Seeds, each of which does the same to about two values."""
    frame_pointer: int = 0
    """1 to keep a frame pointer, which on x86-64 shortens addresses and unwind tables."""
    plain_code: int = 0
    """1 to select instructions as at -Os in a build at -Oz, which shortens unwind tables."""
    choices: tuple[str, ...] = ()
    """Passes to add or skip, and settings of the code generator, from `llearn.policy.choices`."""
    rework: Rework | None = None


LLVMS_OWN = Recipe()


class _Option(_Stored, frozen=True):
    forest: list[Tree]
    """Trees whose values add up to the change in bytes that the option is predicted to make."""

    def __post_init__(self) -> None:
        if not all(_is_sound(tree, _DEEPEST_TREE) for tree in self.forest):
            raise ValueError(f"a tree names no feature, or is over {_DEEPEST_TREE} deep")


class InliningOption(_Option, frozen=True):
    """A rule for all calls of a callee, with the model that says when to use it."""

    rule: Rule


class RecipeOption(_Option, frozen=True):
    """A recipe, with the model that says when to use it."""

    recipe: Recipe


class ChoiceOption(_Option, frozen=True):
    """One of a recipe's choices, with the model that says when to make it."""

    choice: str


class Plan(_Stored, frozen=True):
    """Decisions for the file that it names or for a link, or else models for any module."""

    file: str = ""
    """The source's name, without its folder."""
    signature: str = ""
    """A hash of the module's unoptimised IR, which tells files of one name apart."""
    mode: str = ""
    """The architecture and level that it was tuned for, as in `x86_64 -Oz`."""
    link: LtoKind | None = None
    """The kind of LTO, in a plan for the link of a whole program."""
    target: Family | None = None
    """In a trained plan, the targets that it is for, if not all."""
    options: tuple[str, ...] = ()
    """Choices for the whole module, from `llearn.policy.choices`."""
    inline: Rules = {}
    omit: dict[str, tuple[str, ...]] = {}
    """By function, the passes of the optimiser to leave out."""
    allocate: dict[str, Recipe] = {}
    """By function, or `EVERY`."""
    choose_inlining: list[InliningOption] = []
    choose_recipe: list[RecipeOption] = []
    """Each callee, and each function, gets the option that is predicted to save most, if any."""
    add_choices: list[ChoiceOption] = []
    """A function without a recipe of its own gets each choice that is predicted to save bytes."""

    def choices(self) -> Iterator[str]:
        """Every choice that the plan makes or may make."""
        yield from self.options
        yield from (option.choice for option in self.add_choices)
        for recipe in (*self.allocate.values(), *(option.recipe for option in self.choose_recipe)):
            yield from recipe.choices

    def steps(self) -> Iterator[str]:
        """Every step of the plan's reworks."""
        for recipe in self.allocate.values():
            yield from recipe.rework.steps if recipe.rework else ()


class Experiment(Plan, frozen=True):
    """A plan for one compile of a search, with what the search wants to know. It is not stored."""

    trials: dict[str, list[Recipe]] = {}
    """Recipes to score for some functions. The other functions get no code."""
    only_listed: bool = False
    """Whether only the functions in `allocate` get code."""
    identify_only: bool = False
    """Whether to make no code, once the module has been identified."""
    report_features: bool = False
    report_outlinable: bool = False
    export_locals: bool = False
    """Whether to let other objects take the place of the functions in `allocate`."""
    isolate: str = ""
    """The symbol of the only function to keep, in a module whose locals have been exported."""
    strip: bool = False
    """Whether to leave debug information out of the object."""
    report_sites: bool = False
    """Whether to describe a reworked function's sites, and give its blocks' numbers as lines."""
    first_counter: int | None = None
    """To count how often a reworked function's sites run, the number of the first's counter."""


def _is_sound(tree: Tree, depth: int) -> bool:
    if not isinstance(tree, Split):
        return True
    branches = (tree.at_most, tree.above)
    return depth > 0 and tree.feature >= 0 and all(_is_sound(b, depth - 1) for b in branches)
