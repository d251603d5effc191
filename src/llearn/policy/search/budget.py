"""How long a search may go on, and where it keeps its state between runs."""

import hashlib
import json
import math
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from llearn.core import UserError
from llearn.core.store.cache import cache_home, is_whole, seal
from llearn.core.store.files import locked, write_atomically
from llearn.core.store.outputs import check_replaceable
from llearn.policy.compile.units import Build


@dataclass(frozen=True)
class Budget:
    """A search ends at the first of these that it reaches. With none, each goal has a default."""

    builds: float | None = None
    """In processor time, counted in plain builds of the project."""
    minutes: float | None = None
    compiles: int | None = None
    """Of single modules. Only this one gives the same result each time."""

    def __post_init__(self) -> None:
        if any(limit is not None and not limit > 0 for limit in vars(self).values()):
            raise UserError("A budget of 0 allows no search.", "Give a number above 0.")

    def or_else(self, default: Budget) -> Budget:
        """This budget, if it sets any limit."""
        return self if any(vars(self).values()) else default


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
        """Count some compiles, and our own work since the last ones."""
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

    def share_of(self, builds: Sequence[Build]) -> float:
        """How much of the budget some compiles take."""
        seconds = sum(build.seconds for build in builds)
        return Spending(self.budget, self.plain_seconds, seconds, len(builds), seconds / 2).share

    def totals(self) -> list[float]:
        """What a checkpoint keeps."""
        return [self.seconds, self.compiles, self.elapsed]

    def resume(self, totals: list[float]) -> None:
        """Carry on from a checkpoint."""
        self.seconds, self.compiles, self.elapsed = totals[0], int(totals[1]), totals[2]


@dataclass(frozen=True)
class Workspace:
    """A folder in the cache, for bitcode and a checkpoint."""

    folder: Path

    def recall(self, key: object) -> dict[str, Any] | None:
        """The last checkpoint, if it was made with the same inputs."""
        path = self.folder / ".checkpoint"
        saved = json.loads(path.read_bytes()) if is_whole(path) else {}
        return saved["state"] if saved.get("key") == _digest(key) else None

    def remember(self, key: object, state: dict[str, Any]) -> None:
        """Write a checkpoint."""
        content = json.dumps({"key": _digest(key), "state": state})
        write_atomically(self.folder / ".checkpoint", content.encode())
        seal(self.folder / ".checkpoint")


@contextmanager
def workspace_for(output: Path) -> Iterator[Workspace]:
    """The workspace that belongs to an output. It is kept only if the work is interrupted."""
    if output.is_dir():
        raise UserError(f"{output} is a folder, and a policy is a file.", "Name a .json file.")
    check_replaceable(output, "policy", b'"goal"')
    folder = cache_home() / "searches" / _digest(os.fsencode(output.resolve()))
    with locked(folder, wait=False):
        yield Workspace(folder)
        shutil.rmtree(folder)


def _digest(key: object) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
