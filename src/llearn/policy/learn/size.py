"""Train for size: try moves on each project, and learn to predict which of them save bytes."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random
from statistics import fmean

from msgspec.structs import replace

from llearn.core import UserError
from llearn.policy.choices import module_options
from llearn.policy.learn.choices import fit_proposals, fit_recipes, try_moves
from llearn.policy.learn.inlining import fit_inlining, try_inlining
from llearn.policy.learn.training import Training
from llearn.policy.plan import Plan
from llearn.policy.search.batches import BatchSearch
from llearn.policy.search.knobs.inlining import InliningKnob
from llearn.policy.search.size import toggled
from llearn.policy.search.subject import Subject
from llearn.policy.search.trials import RecipeTrials

_SHARE_FOR_TRYING_MOVES = 0.65
# A part joins a plan if it saves this share of the bytes on average, and costs no project more.
_LEAST_SAVING, _LARGEST_LOSS = 0.0005, 0.01


@dataclass
class _Project:
    """One project's search, which is only set up when it is first needed."""

    subject: Subject
    folder: Path
    training: Training

    @cached_property
    def search(self) -> BatchSearch:
        knobs, training = [InliningKnob(whole_callees_only=True)], self.training
        return BatchSearch(
            self.subject, knobs, training.jobs, training.spending, reports_features=True
        )

    @cached_property
    def trials(self) -> RecipeTrials:
        return self.search.recipe_trials(self.folder)


def train_for_size(subjects: list[Subject], training: Training) -> list[Plan]:
    """Give a plan for each family of targets. The summary gets the model that proposes moves."""
    folder, summary = training.checkpoint.folder, training.summary
    projects = [_Project(s, folder / f".optimised-{n}", training) for n, s in enumerate(subjects)]
    examples = (training.checkpoint.load() or {}).get("examples", [])
    for number in range(len(examples), len(projects)):
        training.progress("train", number, len(projects))
        examples.append(_examples_of(projects[number], (number + 1) / len(projects)))
        training.checkpoint.save({"examples": examples})
    tables = [table for own in examples for table in own.values()]
    summary.examples = sum(len(rows) for table in tables for rows in table.values())

    # There are few calls to learn from, so all targets share the models for inlining.
    inlining = fit_inlining((own["inlining"] for own in examples), training.seed)
    plans = []
    for family in sorted({subject.family for subject in subjects}):
        members = [n for n, subject in enumerate(subjects) if subject.family == family]
        moves = [examples[number]["moves"] for number in members]
        own_projects = [projects[number] for number in members]
        summary.proposals[family] = fit_proposals(moves, training.seed)
        plan = fit_recipes(moves, [project.trials for project in own_projects], training.seed)
        plan = _with_parts_that_pay(plan, replace(plan, choose_inlining=inlining), own_projects)
        plans.append(replace(plan, target=family))
    if not (inlining or any(summary.proposals.values())):
        raise UserError(
            "This code has too few functions to learn from.", "Give more, or use `tune`."
        )
    return plans


def _examples_of(project: _Project, share: float) -> dict[str, object]:
    """Try the moves that a model could make, until a share of the time for that has gone."""
    training = project.training

    def has_time() -> bool:
        return training.spending.share < share * _SHARE_FOR_TRYING_MOVES

    family, random = project.subject.family, Random(f"{training.seed} {share}")
    trials = project.trials  # These start from LLVM's own inlining.
    inlining = try_inlining(project.search, has_time)
    training.summary.curve.append(project.search.saving())
    return {"inlining": inlining, "moves": try_moves(trials, family, random, has_time)}


def _with_parts_that_pay(plan: Plan, with_inlining: Plan, projects: list[_Project]) -> Plan:
    """Add the models for inlining, and each option for whole modules, if whole builds shrink."""

    def log_sizes(candidate: Plan) -> list[float]:
        return [math.log(p.search.size_under(candidate) or math.inf) for p in projects]

    sizes = log_sizes(plan)

    def try_out(candidate: Plan) -> None:
        nonlocal plan, sizes
        new_sizes = log_sizes(candidate)
        changes = [new - old for new, old in zip(new_sizes, sizes, strict=True)]
        if fmean(changes) < -_LEAST_SAVING and max(changes) < _LARGEST_LOSS:
            plan, sizes = candidate, new_sizes

    subject, spending = projects[0].subject, projects[0].training.spending
    try_out(with_inlining)
    for option in module_options(subject.family, is_full_link=False):
        # Whoever builds at -Os has decided against -Oz.
        if option != "optimise as-Oz" and spending.share < 1:
            try_out(toggled(plan, option))
    return plan
