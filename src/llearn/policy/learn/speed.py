"""Train for speed: clone LLVM's register allocator as linear models, and improve those."""

import functools
from typing import Any

import numpy as np

from llearn.core import UserError
from llearn.policy.compile.builder import Builder, Unit
from llearn.policy.learn.cloning import clone_eviction, clone_priority
from llearn.policy.learn.evolution import Evolution
from llearn.policy.learn.training import Training
from llearn.policy.observe.logs import LoggedFunction
from llearn.policy.plan import EVERY, Plan
from llearn.policy.plugin import Advisor
from llearn.policy.search.objectives.spill_cost import SpillingUnit, spilling_units

_MOST_GENERATIONS = 200
_MOST_UNITS_TO_CLONE_FROM = 60


def train_for_speed(units: list[Unit], training: Training) -> Plan:
    """Give a plan with one recipe for every function."""
    summary, spending = training.summary, training.spending
    plain = training.jobs.run(functools.partial(training.builder.rebuild, plan=None), units)
    spilling = [unit for unit in spilling_units(units, plain, only_hot=False) if unit.defaults]
    summary.examples = sum(len(unit.defaults) for unit in spilling)
    if not spilling:
        raise UserError(
            "No function in this code spills, so there is nothing to learn.", "Give more code."
        )
    state = training.checkpoint.load() or _first_state(spilling, training)
    evolution, summary.agreement = Evolution.from_state(state["evolution"]), state["agreement"]
    spending.resume(state["spent"])
    while spending.share < 1 and len(evolution.curve) < _MOST_GENERATIONS:
        evolution.step(spilling, training)
        training.checkpoint.save(
            state | {"evolution": evolution.state(), "spent": spending.totals()}
        )
        training.progress("train", spending.percent, 100)
    summary.curve = [-float(np.expm1(change)) for change in evolution.curve]
    return Plan(allocate={EVERY: evolution.recipe()})


def _first_state(spilling: list[SpillingUnit], training: Training) -> dict[str, Any]:
    """Log LLVM's own decisions on some of the units, and start from models that imitate them."""
    random = np.random.default_rng(training.seed)
    chosen = random.permutation(len(spilling))[:_MOST_UNITS_TO_CLONE_FROM]
    units = [spilling[number].unit for number in chosen]

    def logged(advisor: Advisor) -> list[LoggedFunction]:
        logs = training.jobs.run(functools.partial(_log_of, training.builder, advisor), units)
        return [function for log in logs for function in log]

    priority = clone_priority(logged("priority"), random)
    eviction = clone_eviction(logged("eviction"), random)
    training.spending.add([])
    return {
        "evolution": Evolution.from_clones(priority, eviction).state(),
        "agreement": {"priority": priority.agreement, "eviction": eviction.agreement},
        "spent": training.spending.totals(),
    }


def _log_of(builder: Builder, advisor: Advisor, unit: Unit) -> list[LoggedFunction]:
    build = builder.rebuild(unit, None, log=advisor)
    return build.log.functions if build.log else []
