"""How long a search may go on, and how much of that it has used."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from llearn.core import UserError
from llearn.policy.compile.builder import Build
from llearn.policy.compile.lto import LinkBuild


@dataclass(frozen=True)
class Budget:
    """A search ends at the first of these that it reaches. With none, each goal has a default."""

    builds: float | None = None
    """In processor time, counted in plain builds of the project."""
    minutes: float | None = None
    compiles: int | None = None
    """In compiles of single modules. Only this limit gives the same result each time."""

    def __post_init__(self) -> None:
        if any(limit is not None and not limit > 0 for limit in vars(self).values()):
            raise UserError("A budget of 0 allows no search.", "Give a number above 0.")

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass
class Spending:
    """What a search has used, over all its runs."""

    budget: Budget
    plain_seconds: float = 0
    seconds: float = 0
    compiles: int = 0
    elapsed: float = 0
    _clocks: tuple[float, float] = field(
        default_factory=lambda: (time.process_time(), time.monotonic())
    )

    def add(self, seconds: list[float]) -> None:
        """Count some compiles by their seconds, and this process's own work since the last call."""
        before, self._clocks = self._clocks, (time.process_time(), time.monotonic())
        self.seconds += sum(seconds) + self._clocks[0] - before[0]
        self.elapsed += self._clocks[1] - before[1]
        self.compiles += len(seconds)

    @property
    def builds(self) -> float:
        """The processor time so far, in plain builds."""
        return self.seconds / (self.plain_seconds or math.inf)

    @property
    def share(self) -> float:
        """How much of the budget is gone."""
        used = (self.builds, self.elapsed / 60, self.compiles)
        limits = vars(self.budget).values()
        return float(max(part / limit for part, limit in zip(used, limits, strict=True) if limit))

    @property
    def percent(self) -> int:
        """The share for a progress bar, which is not full while the search runs."""
        return min(round(100 * self.share), 99)

    def share_of(self, builds: Sequence[Build | LinkBuild]) -> float:
        """How much of the budget some compiles take."""
        seconds = sum(build.seconds for build in builds)
        return Spending(self.budget, self.plain_seconds, seconds, len(builds), seconds / 2).share

    def totals(self) -> list[float]:
        """The seconds, compiles and elapsed time so far, for a checkpoint."""
        return [self.seconds, self.compiles, self.elapsed]

    def resume(self, totals: list[float]) -> None:
        """Carry on from a checkpoint."""
        self.seconds, self.compiles, self.elapsed = totals[0], int(totals[1]), totals[2]
