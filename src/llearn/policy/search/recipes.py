"""Random recipes for register allocation. file.py says what a recipe holds."""

import random

from llearn.policy.file import Recipe

RANGE_FEATURES = (
    *("is_fresh", "has_hint", "class_rank", "log_order", "log_size", "log_weight", "is_local"),
    *("is_product", "is_last_try", "log_uses", "log_reads", "log_writes", "log_hottest"),
    *("crosses_call", "is_rematerialisable", "log_segments", "copy_share", "log_class_size"),
)
"""The inputs of the priority and weight models, as priority.h has them."""
NEARLY_DEFAULT = {"is_fresh": 64, "has_hint": 32, "class_rank": 0.5, "log_order": 1}


def linear(weights: dict[str, float]) -> list[float]:
    """Lay out a model's weights, without the zeros at its end."""
    last = max(map(RANGE_FEATURES.index, weights))
    return [round(weights.get(name, 0), 2) for name in RANGE_FEATURES[: last + 1]]


def random_order(chance: random.Random) -> Recipe:
    """Another order in which to allocate, and so other registers."""
    weights = {
        "is_fresh": 64,
        "has_hint": chance.choice([32, 32, 4, 0, -4]),
        "class_rank": chance.choice([0.5, 0.5, 0, -0.5]),
        chance.choice(
            ["log_order", "log_size", "log_weight", "log_uses", "log_uses"]
        ): chance.choice([1, 1, 1, -1]),
    }
    recipe = {"priority": linear(weights), "seed": chance.randrange(1000)}
    recipe["priority_noise"] = chance.choice([0, 0.5, 1, 3])
    recipe["weight_noise"] = chance.choice([0, 0, 1])
    return {key: value for key, value in recipe.items() if value}
