"""What training for any goal has to work with, and what it reports."""

from dataclasses import dataclass, field
from pathlib import Path

from llearn.core import Failure, Jobs
from llearn.core.jobs import Progress
from llearn.policy.compile.builder import Builder
from llearn.policy.file import Goal
from llearn.policy.search.budget import Spending
from llearn.policy.search.checkpoint import Checkpoint
from llearn.policy.search.proposals import Proposals


@dataclass
class TrainSummary:
    """What a policy was trained on."""

    policy: Path
    goal: Goal
    modules: int = 0
    examples: int = 0
    """For size, the moves that were tried. For speed, the functions that spill."""
    agreement: dict[str, float] = field(default_factory=dict)
    """For each advisor, how often its cloned model decides as LLVM does, before it is improved."""
    curve: list[float] = field(default_factory=list)
    """For size, what inlining saved in each project. For speed, each generation's saving."""
    proposals: Proposals = field(default_factory=dict, repr=False)
    """For size, a model of which moves a search should try. It is not part of the policy."""
    failures: list[Failure] = field(default_factory=list)
    notes: tuple[str, ...] = ()

    @property
    def is_complete(self) -> bool:
        """Whether a policy was made from most of the files."""
        return self.modules >= max(1, len(self.failures))


@dataclass(frozen=True)
class Training:
    """One run of `train`."""

    builder: Builder
    jobs: Jobs
    spending: Spending
    checkpoint: Checkpoint
    seed: int
    progress: Progress
    summary: TrainSummary
