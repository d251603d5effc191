"""Make up recipes at random, and vary them."""

from random import Random

from msgspec.structs import replace

from llearn.policy.choices import REORDER_BLOCKS, REWRITES, Family, function_choices, with_choice
from llearn.policy.plan import LLVMS_OWN, Number, Recipe
from llearn.policy.plugin.schema import FEATURES

SWITCHES = ("frame_pointer", "plain_code")
"""The fields of a recipe that are on or off."""
_NEW_ORDER, _MUTATION, _NUDGE = "allocation order", "allocation mutation", "allocation nudge"
RANDOM_MOVES = (_NEW_ORDER, _MUTATION, _NUDGE, REORDER_BLOCKS, *REWRITES)
"""The moves that do something else each time, and so are worth trying again."""
_SEEDS, _MUTATION_SEEDS = 1000, 1 << 14


def linear_model(**weights: Number) -> tuple[Number, ...]:
    """Lay out the weights of a model of live ranges, without the zeros at its end."""
    names = FEATURES["range"]
    last = max(map(names.index, weights))
    return tuple(round(weights.get(name, 0), 2) for name in names[: last + 1])


_NEARLY_LLVMS_PRIORITY = linear_model(is_fresh=64, has_hint=32, class_rank=0.5, log_order=1)


def random_order(random: Random) -> Recipe:
    """A recipe that allocates live ranges in another order, and so gives them other registers."""
    has_hint = random.choice([32, 32, 4, 0, -4])
    class_rank = random.choice([0.5, 0.5, 0, -0.5])
    sort_key = random.choice(["log_order", "log_size", "log_weight", "log_uses", "log_uses"])
    direction = random.choice([1, 1, 1, -1])
    return Recipe(
        priority=linear_model(
            is_fresh=64, has_hint=has_hint, class_rank=class_rank, **{sort_key: direction}
        ),
        seed=random.randrange(_SEEDS),
        priority_noise=random.choice([0, 0.5, 1, 3]),
        weight_noise=random.choice([0, 0, 1]),
    )


def random_start(trained: Recipe, random: Random) -> Recipe:
    """A noisy variant of the trained recipe, of LLVM's own, or of a random order."""
    recipe = random.choice([trained, trained, LLVMS_OWN, random_order(random)])
    return replace(
        recipe,
        seed=random.randrange(_SEEDS),
        weight=recipe.weight or linear_model(log_size=random.choice([0, 0.4, 0.8, 1.2])),
        weight_noise=random.choice([0.5, 1.5, 4]),
        priority_noise=random.choice([0, 0, 2]),
    )


def random_mutation(random: Random) -> int:
    """The seed of a new mutation."""
    return random.randrange(_MUTATION_SEEDS)


def mutated(recipe: Recipe, mutations: list[int]) -> Recipe:
    """A recipe with more mutations. They only change the order if it has a model of priority."""
    priority = recipe.priority or _NEARLY_LLVMS_PRIORITY
    return replace(recipe, priority=priority, mutations=(*recipe.mutations, *mutations))


def recipe_moves(family: Family) -> tuple[str, ...]:
    """The names of all the ways to vary a recipe for size."""
    return (*SWITCHES, *function_choices(family), *RANDOM_MOVES)


def has_move(recipe: Recipe, move: str) -> bool:
    """Whether a recipe has a choice or a switch, so that making the move would undo it."""
    return bool(getattr(recipe, move)) if move in SWITCHES else move in recipe.choices


def after_move(recipe: Recipe, move: str, random: Random) -> Recipe:
    """A recipe with a choice or a switch turned on or off, or with a new random part."""
    if move in SWITCHES:
        return replace(recipe, **{move: 0 if has_move(recipe, move) else 1})
    if move == _NEW_ORDER:
        kept = {name: getattr(recipe, name) for name in (*SWITCHES, "choices")}
        return replace(random_order(random), **kept)
    if move == _MUTATION:
        return mutated(recipe, [random_mutation(random)])
    if move == _NUDGE:
        return replace(recipe, nudges=(*recipe.nudges, random_mutation(random)))
    if move in REWRITES:
        return replace(recipe, choices=(*recipe.choices, f"{move} {random_mutation(random)}"))
    if move == REORDER_BLOCKS:
        move = f"{REORDER_BLOCKS} {random.randrange(_SEEDS)}"
    if has_move(recipe, move):
        return replace(recipe, choices=tuple(other for other in recipe.choices if other != move))
    return replace(recipe, choices=with_choice(recipe.choices, move))
