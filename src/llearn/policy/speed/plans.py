"""Turn the recipes that a search has kept into the plans of a policy."""

from msgspec.structs import replace

from llearn.policy.plan import Plan, Recipe
from llearn.policy.search.tuning import Tuning
from llearn.policy.speed.building.programs import Programs
from llearn.policy.speed.racing.target import Target


def plans_for(
    targets: list[Target], tuning: Tuning, programs: Programs
) -> tuple[list[Plan], list[int]]:
    """The plans that give some functions their recipes, and the units that they change."""
    inlined = {name for t in targets if t.recipe.rework for name in t.recipe.rework.inline}

    def recipe_of(target: Target) -> Recipe:
        """A function without a gain only keeps its place, unless another inlines it."""
        is_needed = target.progress.kept or target.function.name in inlined
        return target.recipe if is_needed else replace(target.recipe, rework=None)

    coldest_first = sorted(targets, key=lambda target: target.share)
    recipes = {target.function.name: recipe_of(target) for target in coldest_first}
    if programs.kind:
        plan = Plan(allocate=recipes, options=programs.options if targets else ())
        return tuning.for_link(plan, programs.kind), []
    plans = [Plan()] * len(tuning.units)
    for number, names in (changed := programs.units_with(list(recipes))).items():
        own = {t.function.name: recipe_of(t) for t in targets if t.function.unit == number}
        plans[number] = Plan(allocate={name: recipes[name] for name in names} | own)
    return tuning.named(plans), list(changed)
