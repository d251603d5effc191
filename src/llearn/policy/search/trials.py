"""Measure many recipes at once: each function of a program gets one, in one run of llc."""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from llearn.core import Jobs
from llearn.core.process.run import Limits
from llearn.policy.compile.builder import Builder
from llearn.policy.compile.optimised import RecipeTrial, try_recipes
from llearn.policy.plan import LLVMS_OWN, Experiment, Recipe
from llearn.policy.plugin.report import KeptBitcode, OutlinableCode
from llearn.policy.search.budget import Spending
from llearn.policy.search.objectives.outlining import OutliningEstimate
from llearn.policy.search.objectives.size import Program

type Recipes = dict[str, Recipe]
"""By function."""

# A larger module is split, so that several workers can share it. Each part loads all of it.
_BYTES_IN_A_PART, _MOST_PARTS = 150_000, 8
_MOST_HALVINGS = 3
_LEAST_SECONDS, _MOST_TIMES_SLOWER = 20, 20
# A frame may grow by this share and this many bytes. In a recursion it may not grow at all.
_FRAME_GROWTH, _FRAME_GROWTH_BYTES = 1 / 8, 16


class Function(NamedTuple):
    """A function whose recipe can be varied, as LLVM compiles it."""

    size: int
    features: list[float]
    largest_frame: float


@dataclass(frozen=True)
class _Part:
    bitcode: KeptBitcode
    functions: frozenset[str]
    limits: Limits
    outlining: OutliningEstimate | None = None

    def sizes_in(self, trial: RecipeTrial) -> dict[str, int]:
        """Each function's bytes, less those that the outliner is expected to save on it."""
        if not self.outlining:
            return trial.sizes
        code = trial.report.outlinable
        return {
            name: size - self.outlining.bytes_saved(code[name]) if name in code else size
            for name, size in trial.sizes.items()
        }


class _Task(NamedTuple):
    number: int
    """Which set of recipes these are from."""
    part: _Part
    recipes: Recipes


class RecipeTrials:
    """The optimised modules of a program. Functions of one name share a recipe and add up."""

    def __init__(
        self,
        modules: Sequence[KeptBitcode],
        program: Program,
        folded: Mapping[str, str],
        builder: Builder,
        jobs: Jobs,
        spending: Spending,
        limits: Limits,
        *,
        is_linked: bool,
        experiment: Experiment,
    ) -> None:
        """Compile the modules once, to find the functions that the program keeps of them.

        `folded` has the functions that the linker merges, each with the one that stands for it.
        `experiment` has what the plans of all trials share.
        """
        self._experiment = experiment
        # An alias has its function's address too, but is not among a module's functions.
        known = {name for module in modules for name in module.functions}
        self._folded = {n: first for n, first in folded.items() if n in known and first in known}
        wanted = {name for name in known - self._folded.keys() if program.sizes[name]}
        self._jobs, self._spending = jobs, spending
        self._try = functools.partial(_try_part, builder, is_linked)
        self._parts: list[_Part] = []
        self.functions: dict[str, Function] = {}
        self.failures = 0
        """How many runs crashed or ran out of time."""
        whole = [_Part(module, frozenset(module.functions), limits) for module in modules]
        plans = [
            msgspec.structs.replace(
                experiment,
                allocate={name: LLVMS_OWN for name in module.functions if name in wanted},
                report_features=True,
            )
            for module in modules
        ]
        tasks = [(part, plan) for part, plan in zip(whole, plans, strict=True) if plan.allocate]
        for (part, _), trial in zip(tasks, self._run(tasks), strict=True):
            self._add_module(part, trial, program.weak_symbols)

    def measure(self, rounds: Sequence[Recipes]) -> list[Counter[str]]:
        """For each set of recipes, the size of each function that compiled within its frame."""
        tasks = [
            _Task(number, part, own)
            for part in self._parts
            for number, recipes in enumerate(rounds)
            if (own := {name: recipes[name] for name in sorted(part.functions & recipes.keys())})
        ]
        sizes: list[Counter[str]] = [Counter() for _ in rounds]
        refused: set[tuple[int, str]] = set()
        for task, trial in self._run_or_halve(tasks, _MOST_HALVINGS):
            sizes[task.number].update(task.part.sizes_in(trial))
            refused.update((task.number, n) for n in task.recipes if not self._fits(n, trial))
        for number, name in refused:
            del sizes[number][name]
        return sizes

    @property
    def has_estimates(self) -> bool:
        """Whether sizes rest on an estimate of outlining, and so depend on other functions."""
        return any(part.outlining for part in self._parts)

    def renew_estimates(self, recipes: Recipes) -> None:
        """From now on, weigh each function against the others as they are under these recipes."""
        tasks = [
            _Task(0, part, {name: recipes.get(name, LLVMS_OWN) for name in sorted(part.functions)})
            for part in self._parts
            if part.outlining
        ]
        code: dict[str, dict[str, OutlinableCode]] = defaultdict(dict)
        for task, trial in self._run_or_halve(tasks, _MOST_HALVINGS):
            code[task.part.bitcode.path] |= trial.report.outlinable
        estimates = {path: OutliningEstimate(own) for path, own in code.items()}
        self._parts = [
            replace(part, outlining=estimates.get(part.bitcode.path)) for part in self._parts
        ]

    def _run_or_halve(self, tasks: list[_Task], halvings: int) -> list[tuple[_Task, RecipeTrial]]:
        """One function's recipe can crash LLVM, so a run that fails is made again in two halves."""
        plans = [
            (task.part, msgspec.structs.replace(self._experiment, allocate=task.recipes))
            for task in tasks
        ]
        done, halves = [], []
        for task, trial in zip(tasks, self._run(plans), strict=True):
            if trial.sizes or not halvings or len(task.recipes) == 1:
                done.append((task, trial))
            else:
                items = list(task.recipes.items())
                halves += [task._replace(recipes=dict(items[first::2])) for first in (0, 1)]
        return done + self._run_or_halve(halves, halvings - 1) if halves else done

    def with_folded(self, recipes: Recipes) -> Recipes:
        """Give functions that the linker merges one recipe, so that it still can."""
        copies = {name: recipes[first] for name, first in self._folded.items() if first in recipes}
        return recipes | copies

    def _fits(self, name: str, trial: RecipeTrial) -> bool:
        cost = trial.report.scores.get(name)
        is_made = cost is not None and name in trial.sizes
        return bool(is_made and cost and cost.frame <= self.functions[name].largest_frame)

    def _run(self, tasks: list[tuple[_Part, Experiment]]) -> list[RecipeTrial]:
        trials = self._jobs.run(self._try, [(p.bitcode, plan, p.limits) for p, plan in tasks])
        self._spending.add([trial.seconds for trial in trials])
        self.failures += sum(not trial.sizes for trial in trials)
        return trials

    def _add_module(self, whole: _Part, trial: RecipeTrial, weak: set[str]) -> None:
        report = trial.report
        if report.outlinable:
            whole = replace(whole, outlining=OutliningEstimate(report.outlinable))
        sizes = whole.sizes_in(trial)
        names = trial.sizes.keys() & report.scores.keys() & report.function_features.keys()
        # Of a weak function's copies, the linker keeps the first.
        names -= weak & self.functions.keys()
        for name in sorted(names):
            cost, namesake = report.scores[name], self.functions.get(name, Function(0, [], 0))
            growth = 0 if cost.is_recursive else _FRAME_GROWTH * cost.frame + _FRAME_GROWTH_BYTES
            self.functions[name] = Function(
                namesake.size + sizes[name],
                report.function_features[name],
                max(namesake.largest_frame, cost.frame + growth),
            )
        by_size = sorted(names, key=lambda name: (-trial.sizes[name], name))
        count = min(1 + sum(trial.sizes.values()) // _BYTES_IN_A_PART, _MOST_PARTS)
        limits = replace(whole.limits, seconds=_LEAST_SECONDS + _MOST_TIMES_SLOWER * trial.seconds)
        self._parts += [
            replace(whole, functions=frozenset(by_size[first::count]), limits=limits)
            for first in range(count)
        ]


def _try_part(
    builder: Builder, is_linked: bool, task: tuple[KeptBitcode, Experiment, Limits]
) -> RecipeTrial:
    return try_recipes(builder, *task, is_linked=is_linked)
