"""Spare the runs of variants that the block predictor finds much slower than the best one."""

from dataclasses import dataclass

from llearn.core import Module, UserError
from llearn.policy.plan import Experiment, Recipe
from llearn.policy.search.objectives.rescoring import Objective
from llearn.policy.speed.building.variants import Variants
from llearn.policy.speed.moves.making import Move
from llearn.policy.speed.racing.target import Target

_HOPELESS_FACTOR = 1.25
# A prediction takes another compile, and about this long besides.
_SECONDS_OF_A_PREDICTION = 0.15
# The predictor sees no mispredictions, callees or alignment. And once LLVM has unrolled or peeled a
# loop, its frequencies can be off tenfold, which would rule out the best moves of all.
_PREDICTABLE = ("vectorise", "interleave", "omit", "skip", "attribute", "allocate", "set lsr")


@dataclass(frozen=True)
class Weeder:
    """Compares variants by their predicted cycles in one call."""

    predictor: Objective | None
    variants: Variants
    module: Module
    """Any of the program's, for the predictor to name in its errors."""
    seconds_of_a_run: float

    def is_hopeless(self, target: Target, move: Move, recipe: Recipe) -> bool:
        """Whether a move is not worth a run. The predictor is asked if a run costs more."""
        has_frequencies = self.module.has_profile or bool(recipe.rework and recipe.rework.weights)
        pays = (
            self.seconds_of_a_run * target.share > target.variant.seconds + _SECONDS_OF_A_PREDICTION
        )
        if not (has_frequencies and pays and move.kind.startswith(_PREDICTABLE)):
            return False
        if target.cycles is None:
            target.cycles = self.cycles(target, target.recipe)
        return (
            bool(target.cycles) and self.cycles(target, recipe) > _HOPELESS_FACTOR * target.cycles
        )

    def cycles(self, target: Target, recipe: Recipe) -> float:
        """A function's predicted cycles under a recipe, or 0 if there is no prediction."""
        if not self.predictor:
            return 0
        plan = Experiment(allocate={target.function.name: recipe}, strip=True)
        variant = self.variants.run_llc(target.function, plan, self.predictor.action.llc_flags)
        if not variant.object:
            return 0
        try:
            return sum(self.predictor(variant.object.read_bytes(), self.module).values())
        except UserError:
            return 0
