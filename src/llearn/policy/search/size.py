"""The search for size, in three stages.

It tries the options for whole modules, one at a time. It then varies what the optimiser does, such
as inlining, in batches. Last it varies each function's recipe, which needs only the code generator.
"""

from typing import Any

import msgspec
from msgspec.structs import replace

from llearn.policy.choices import SHARE_SAVES, Family, module_options, with_choice
from llearn.policy.file import Policy
from llearn.policy.plan import EVERY, Plan, Recipe, Rules
from llearn.policy.search.batches import BatchSearch
from llearn.policy.search.knobs.inlining import InliningKnob, decision
from llearn.policy.search.knobs.omission import OmissionKnob
from llearn.policy.search.objectives.size import Program
from llearn.policy.search.recipe_search import RecipeSearch
from llearn.policy.search.subject import Subject
from llearn.policy.search.trials import Recipes
from llearn.policy.search.tuning import Tuning

# The shares of the budget by which the first two stages end.
_END_OF_OPTIONS, _END_OF_BATCHES = 0.2, 0.45
# The batches end early once this many rounds together have saved less than this share.
_PATIENCE, _LEAST_PROGRESS = 16, 0.0005
# An estimate of outlining drifts as the recipes change, so real builds correct it now and then.
_ROUNDS_TO_CONFIRM = frozenset((5, 12, *range(24, 1000, 18)))


class SizeSearch:
    """The state of the search for one program."""

    def __init__(self, subject: Subject, tuning: Tuning, reserved_share: float) -> None:
        """`reserved_share` is the part of the budget that has to be left when the search ends."""
        self._subject, self._tuning, self._end = subject, tuning, 1 - reserved_share
        knobs = (InliningKnob(), OmissionKnob())
        self.batches = BatchSearch(subject, knobs, tuning.jobs, tuning.spending)
        self._recipes: Recipes | None = None
        self._bytes_saved_by_recipes = 0

    def run(self) -> None:
        """Search until the budget is spent. `batches` then has the best plan."""
        if not self._tuning.resume(self):
            self._start_from_the_shipped_policy()
            self._try_options()
        if self._recipes is None:
            self._search_in_batches()
        self._search_recipes()

    def saving(self) -> float:
        """The share of bytes that the search is estimated to have saved."""
        return self.batches.saving() + self._bytes_saved_by_recipes / self.batches.plain_bytes

    def state(self) -> dict[str, Any]:
        """What it takes to carry on after an interruption, as JSON."""
        return {"batches": self.batches.state(), "recipes": msgspec.to_builtins(self._recipes)}

    def resume(self, state: dict[str, Any]) -> None:
        """Carry on from a `state`."""
        self.batches.resume(state["batches"])
        self._recipes = msgspec.convert(state["recipes"], dict[str, Recipe] | None)

    def _has_time(self, share: float) -> bool:
        return self._tuning.spending.share < share * self._end

    def _start_from_the_shipped_policy(self) -> None:
        """Take its options and its models of recipes, and then its inlining as rules to vary."""
        trained, start = trained_plan(self._subject.family), self._subject.start
        trained = replace(trained, target=None, options=start.options + trained.options)
        self.batches.start_from(replace(trained, choose_inlining=[]))
        rules: Rules = {}
        models = replace(self.batches.best_plan, choose_inlining=trained.choose_inlining)
        for build in self.batches.build_all(models):
            sites = (site for in_caller in build.report.calls_in.values() for site in in_caller)
            changed = (site for site in sites if site.inlined != site.default)
            rules |= {site.callee: {EVERY: decision(site.inlined)} for site in changed}
        self.batches.start_from(replace(self.batches.best_plan, inline=rules))

    def _try_options(self) -> None:
        subject = self._subject
        for option in module_options(subject.family, is_full_link=subject.is_full_link):
            if self._has_time(_END_OF_OPTIONS) and subject.may_gain_from(option):
                self.batches.start_from(toggled(self.batches.best_plan, option))

    def _search_in_batches(self) -> None:
        curve = self._tuning.curve
        while self._has_time(_END_OF_BATCHES) and self.batches.step():
            self._tuning.end_round(self)
            earlier, latest = curve[:-_PATIENCE], curve[-_PATIENCE:]
            if earlier and max(latest) - max(earlier) < _LEAST_PROGRESS:
                break
        self.batches.check()

    def _search_recipes(self) -> None:
        tuning, batches = self._tuning, self.batches
        folder = tuning.checkpoint.folder / ".optimised"
        trials = batches.recipe_trials(folder, estimates_outlining=True)
        start = batches.best_plan.allocate if self._recipes is None else self._recipes
        search = RecipeSearch(trials, self._subject.family, start, tuning.seed)
        first_bytes, rounds = search.bytes(), 0
        while self._has_time(1) and search.step():
            rounds += 1
            if trials.has_estimates and rounds in _ROUNDS_TO_CONFIRM:
                self._confirm(trials.with_folded(search.recipes()))
                search.restart_from(batches.best_plan.allocate)
                first_bytes = search.bytes()
            self._recipes = search.recipes()
            self._bytes_saved_by_recipes = first_bytes - search.bytes()
            tuning.end_round(self)
        self._bytes_saved_by_recipes = 0
        self._confirm(trials.with_folded(search.recipes()))
        # No function is charged for the shared code, which a small program may not earn back.
        recipes = batches.best_plan.allocate
        self._try_recipes({name: _without_shared_saves(own) for name, own in recipes.items()})
        if trials.failures:
            tuning.notes.append(f"LLVM crashed or took too long in {trials.failures:,} trials.")

    def _confirm(self, recipes: Recipes) -> None:
        """Build with new recipes, and again without those whose functions grew after all."""
        earlier, before = self.batches.best_plan.allocate, self.batches.best_program.sizes
        after = self._try_recipes(recipes).sizes
        if grown := {name for name in recipes | earlier if after[name] > before[name]}:
            kept = {name: recipe for name, recipe in recipes.items() if name not in grown}
            self._try_recipes(kept | {name: earlier[name] for name in grown & earlier.keys()})

    def _try_recipes(self, recipes: Recipes) -> Program:
        return self.batches.start_from(replace(self.batches.best_plan, allocate=recipes))


def _without_shared_saves(recipe: Recipe) -> Recipe:
    return replace(recipe, choices=tuple(c for c in recipe.choices if c != SHARE_SAVES))


def trained_plan(family: Family) -> Plan:
    """The shipped policy's plan for a family of targets."""
    plans = Policy.load("size").plans
    return next((plan for plan in plans if plan.target in (family, None)), Plan())


def toggled(plan: Plan, option: str) -> Plan:
    """A plan with an option for its whole module, or without it if it had it."""
    if option in plan.options:
        return replace(plan, options=tuple(other for other in plan.options if other != option))
    return replace(plan, options=with_choice(plan.options, option))
