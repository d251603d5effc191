"""The one way to work in parallel."""

import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from llearn.core import process
from llearn.core.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[str, int, int], None]
"""Hears a stage's name, how many of its items are done, and how many there are."""

# Results come back in order, so the workers run this far ahead of a slow item.
_ITEMS_AHEAD_PER_WORKER = 16


def _ignore_progress(stage: str, done: int, total: int) -> None:
    """Work in silence."""


@dataclass(frozen=True)
class Jobs:
    """How much runs at once, and who hears of its progress."""

    count: int = field(default_factory=lambda: len(os.sched_getaffinity(0)))
    progress: Progress = _ignore_progress

    def __post_init__(self) -> None:
        if self.count < 1:
            raise UserError(f"{self.count} jobs can do no work.", "Give --jobs 1 or more.")

    @contextmanager
    def map(
        self, work: Callable[[Item], Result], items: Collection[Item], stage: str
    ) -> Iterator[Iterator[Result]]:
        """Apply `work` to each item, and give the results in the items' order.

        Leaving the `with` block, as on Ctrl-C, kills the processes that are still running.
        Threads suffice because the time goes into those processes.
        """
        cancelled = threading.Event()
        pool = ThreadPoolExecutor(self.count, "llearn", process.cancel_when, (cancelled,))

        def started() -> Iterator[Future[Result]]:
            window: deque[Future[Result]] = deque()
            for item in items:
                window.append(pool.submit(work, item))
                if len(window) > self.count * _ITEMS_AHEAD_PER_WORKER:
                    yield window.popleft()
            while window:
                yield window.popleft()

        def results() -> Iterator[Result]:
            self.progress(stage, 0, len(items))
            for done, future in enumerate(started(), 1):
                yield future.result()
                self.progress(stage, done, len(items))

        try:
            yield results()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)


ALL_CORES = Jobs()
