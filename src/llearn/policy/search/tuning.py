"""What the search for any goal has to work with: units, workers, a budget and a checkpoint."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import asdict, replace

from llearn.core import Failure, Jobs
from llearn.core.jobs import Progress
from llearn.policy.compile.builder import Build, Builder, Unit
from llearn.policy.evaluate.comparison import Comparison
from llearn.policy.file import Policy, function_digests, source_digests
from llearn.policy.plan import LtoKind, Plan
from llearn.policy.search.budget import Spending
from llearn.policy.search.checkpoint import Checkpoint


class Search(Protocol):
    """A search algorithm, which works in rounds."""

    def saving(self) -> float:
        """The share of the cost that it has saved so far, by its own measure."""

    def state(self) -> dict[str, Any]:
        """What it takes to carry on after an interruption, as JSON."""

    def resume(self, state: dict[str, Any]) -> None:
        """Carry on from a `state`."""


@dataclass
class Tuning:
    """One run of `tune`. A goal's search fills in the comparison, and the fields after it."""

    units: list[Unit]
    builder: Builder
    jobs: Jobs
    spending: Spending
    checkpoint: Checkpoint
    seed: int
    progress: Progress
    comparison: Comparison
    curve: list[float] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def build_all[Given](
        self, build: Callable[[Unit, Given], Build], plans: Sequence[Given]
    ) -> list[Build]:
        """Compile each unit with its plan, and charge that to the budget."""
        tasks = list(zip(self.units, plans, strict=True))
        builds = self.jobs.run(functools.partial(_call_with, build), tasks)
        self.spending.add([each.seconds for each in builds])
        return builds

    def end_round(self, search: Search) -> None:
        """Save a search's state, and show its progress."""
        self.curve.append(saving := search.saving())
        self.checkpoint.save(
            search.state() | {"spent": self.spending.totals(), "curve": self.curve}
        )
        self.progress(f"tune: {saving:.2%} saved", self.spending.percent, 100)

    def resume(self, search: Search) -> bool:
        """Have a search carry on from the checkpoint. False if there is none."""
        if state := self.checkpoint.load():
            search.resume(state)
            self.spending.resume(state["spent"])
            self.curve = state["curve"]
            self.notes.append(f"Carried on after round {len(self.curve)}.")
        return bool(state)

    def named(self, plans: Sequence[Plan]) -> list[Plan]:
        """Each unit's plan with the unit's name. An empty one stays, lest it take a namesake's."""
        pairs = zip(self.units, plans, strict=True)
        return [replace(plan, **asdict(unit.identity)) for unit, plan in pairs]

    def for_link(self, plan: Plan, kind: LtoKind) -> list[Plan]:
        """A link's plan with its name, and an empty one for each unit that is built without LTO."""
        modes = {unit.identity.mode for unit in self.units}
        named = replace(plan, link=kind, mode=modes.pop() if len(modes) == 1 else "")
        others = [unit.identity for unit in self.units if not unit.module.lto]
        if len(others) == len(self.units):  # Only the link asks for LTO, so it is for them all.
            return [named]
        return [named, *(Plan(file=each.file, mode=each.mode) for each in others)]

    def policy_of(self, plans: list[Plan]) -> Policy:
        """A policy with these plans, and a record of the code that they were tuned on."""
        provenance = {
            "functions": function_digests(unit.contents for unit in self.units),
            "sources": source_digests(unit.module for unit in self.units),
            "tuned_on": self.comparison.project,
        }
        return Policy(self.comparison.goal, self.builder.toolchain.version, plans, provenance)

    def draft_of(self, plans: list[Plan]) -> Path:
        """Write a policy for a build that confirms the search's result."""
        path = self.checkpoint.folder / ".policy"
        self.policy_of(plans).save(path)
        return path


def _call_with[Given](build: Callable[[Unit, Given], Build], task: tuple[Unit, Given]) -> Build:
    return build(*task)
