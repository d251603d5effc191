"""What a study tells its caller, and prints with `--json`."""

from dataclasses import dataclass
from pathlib import Path

from llearn.blocks.extract.extraction import NOT_X86
from llearn.core import Failure
from llearn.policy.evaluate.comparison import Mean, ModuleChange
from llearn.policy.speed.result import SpeedResult
from llearn.policy.tune import TuneSummary
from llearn.workflows.studies.findings import Ranking
from llearn.workflows.studies.hot_spots import HotSpots, Run


@dataclass(frozen=True)
class Tuned:
    """What a policy for the project saves."""

    policy: Path
    total: ModuleChange
    means: dict[str, Mean]
    is_complete: bool
    """The same as `TuneSummary.is_complete`."""
    speed: SpeedResult | None
    """What was measured, if the policy was tuned against the clock."""

    @classmethod
    def of(cls, tuning: TuneSummary) -> Tuned:
        comparison = tuning.comparison
        return cls(
            tuning.policy, comparison.total, comparison.means(), tuning.is_complete, tuning.speed
        )

    @property
    def main_saving(self) -> tuple[float, str]:
        """The share that the policy saves of what its goal measures, and that measure's name."""
        if speed := self.speed:
            gain = speed.gain if speed.is_faster else None
            return 1 - gain.after / gain.before if gain else 0, "run time"
        if spill_cost := self.means.get("spill_cost"):
            return spill_cost.saving, "spill and copy cost"
        return self.total.allocated.saving, "bytes"


@dataclass(frozen=True)
class StudySummary:
    """What a study left in its folder."""

    folder: Path
    report: Path
    modules: int
    pairs: dict[str, int]
    """The number of files that gave a pair at both levels, by language."""
    functions: int
    blocks: int
    cpu: str | None
    """The model that costed the blocks, if there are any."""
    traces: int
    decisions: int
    failures: list[Failure]
    notes: tuple[str, ...]
    tuned: Tuned | None
    ranking: Ranking
    run: Run | None
    hot_spots: HotSpots
    flash: int | None
    ram: int | None
    """The bytes of the project's objects, if those are ELF files."""

    @property
    def faults(self) -> list[Failure]:
        """The failures, without those that only say that code for another target has no blocks."""
        return [failure for failure in self.failures if failure.reason != NOT_X86]

    def succeeded(self, *, wanted_policy: bool) -> bool:
        """Whether some file gave a pair and, if a policy was asked for, its tuning was complete."""
        if wanted_policy and not (self.tuned and self.tuned.is_complete):
            return False
        return bool(self.pairs)
