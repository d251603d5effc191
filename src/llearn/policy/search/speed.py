"""Tune for speed: search for a cheaper register allocation of each function that spills."""

from llearn.policy.file import Policy
from llearn.policy.plan import EVERY, LLVMS_OWN, Plan
from llearn.policy.search.hill_climbing import FINALISTS, HillClimbing
from llearn.policy.search.objectives.rescoring import Objective, cheapest_recipes
from llearn.policy.search.objectives.spill_cost import spilling_units
from llearn.policy.search.tuning import Tuning

# Going by way of bitcode starts clang twice, so a plain build takes this share of the time.
_SHARE_OF_A_PLAIN_BUILD = 0.85


def tune_for_speed(tuning: Tuning, objective: Objective | None) -> list[Plan]:
    """Give each unit's plan. An objective has the last word among each function's best recipes."""
    units, builder, spending = tuning.units, tuning.builder, tuning.spending
    plain = tuning.build_all(builder.rebuild, [None] * len(units))
    seconds = sum(unit.seconds for unit in units) + sum(build.seconds for build in plain)
    spending.plain_seconds = _SHARE_OF_A_PLAIN_BUILD * seconds

    trained = Policy.load("speed").plans[0].allocate[EVERY]
    search = HillClimbing(
        spilling_units(units, plain), builder, tuning.jobs, spending, trained, tuning.seed
    )
    tuning.resume(search)
    builds_to_reserve = 2 + FINALISTS if objective else 1
    while search.step(builds_to_reserve * spending.share_of(plain)):
        tuning.end_round(search)

    if objective:
        chosen = cheapest_recipes(search.finalists(), FINALISTS, objective, tuning)
    else:
        chosen = [{name: best[0] for name, best in own.items()} for own in search.finalists()]
    plans = [Plan(allocate={f: r for f, r in own.items() if r != LLVMS_OWN}) for own in chosen]
    tuned = tuning.build_all(builder.rebuild, plans)
    for number, (unit, before, after) in enumerate(zip(units, plain, tuned, strict=True)):
        if not (before.output and after.output):
            plans[number], after = Plan(), before
        if before.compiled.failure:
            tuning.failures.append(before.compiled.failure)
        else:
            tuning.comparison.add(unit.module.name, before, after)
    return tuning.named(plans)
