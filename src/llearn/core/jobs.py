"""The one way to work in parallel: on this machine's cores, or on a Dask cluster."""

import itertools
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from llearn.core.errors import UserError
from llearn.core.process import run as process

Progress = Callable[[str, int, int], None]
"""Hears a stage's name, how many of its items are done, and how many there are, or 0.

After a colon, the name may carry news.
"""

# Results come back in order, so the workers run this far ahead of a slow item.
_ITEMS_AHEAD_PER_WORKER = 32
# Dask takes 20 ms over a task, which is as long as a small compile.
_ITEMS_IN_A_CLUSTER_TASK = 4
_SECONDS_TO_FIND_WORKERS = 60


def _ignore_progress(stage: str, done: int, total: int) -> None:
    """Work in silence."""


class _Workers(NamedTuple):
    executor: Executor
    size: Callable[[], int]
    items_in_a_task: int


@dataclass(frozen=True)
class Jobs:
    """How much runs at once and where, and who hears of its progress."""

    count: int = field(default_factory=lambda: len(os.sched_getaffinity(0)))
    progress: Progress = _ignore_progress
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers see the same paths as we do."""
    _held: _Workers | None = None

    def __post_init__(self) -> None:
        if self.count < 1:
            raise UserError(f"{self.count} jobs can do no work.", "Give --jobs 1 or more.")

    @contextmanager
    def in_rounds(self) -> Iterator[Jobs]:
        """Jobs for many short maps, which share their workers and report no progress."""
        with self._workers() as workers:
            yield replace(self, progress=_ignore_progress, _held=workers)

    def _workers(self) -> AbstractContextManager[_Workers]:
        if self._held:
            return nullcontext(self._held)
        return _dask(self.cluster) if self.cluster else _threads(self.count)

    def run[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], stage: str = ""
    ) -> list[Result]:
        """Give all the results of a `map`."""
        with self.map(work, items, stage) as results:
            return list(results)

    @contextmanager
    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], stage: str, total: int = 0
    ) -> Iterator[Iterator[Result]]:
        """Apply `work` to each item, and give the results in the items' order.

        Leaving the `with` block, as on Ctrl-C, gives up whatever still runs.
        """
        total = len(items) if isinstance(items, Sized) else total
        with self._workers() as workers:

            def results() -> Iterator[Result]:
                self.progress(stage, 0, total)
                finished = (
                    r for task in _submit(workers, work, iter(items)) for r in task.result()
                )
                for done, result in enumerate(finished, 1):
                    yield result
                    self.progress(stage, done, total)

            yield results()


ALL_CORES = Jobs()


def _submit[Item, Result](
    workers: _Workers, work: Callable[[Item], Result], items: Iterator[Item]
) -> Iterator[Future[list[Result]]]:
    window: deque[Future[list[Result]]] = deque()
    while batch := list(itertools.islice(items, workers.items_in_a_task)):
        window.append(workers.executor.submit(_apply, work, batch))
        if len(window) * workers.items_in_a_task > workers.size() * _ITEMS_AHEAD_PER_WORKER:
            yield window.popleft()
    while window:
        yield window.popleft()


def _apply[Item, Result](work: Callable[[Item], Result], batch: list[Item]) -> list[Result]:
    return [work(item) for item in batch]


@contextmanager
def _threads(count: int) -> Iterator[_Workers]:
    """Threads suffice, because the time goes into the processes that they start."""
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(count, "llearn", process.cancel_when, (cancelled,))
    try:
        yield _Workers(pool, lambda: count, 1)
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def _dask(address: str) -> Iterator[_Workers]:
    try:
        import distributed
    except ImportError:
        raise UserError("--cluster needs Dask.", "Install llearn's `cluster` extra.") from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address}: {error}.",
            "Give the address that `dask scheduler` printed, such as tcp://HOST:8786.",
        ) from None
    # The errors below say it all, in place of Dask's account of its attempts to reconnect.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    with client:
        try:
            client.wait_for_workers(1, _SECONDS_TO_FIND_WORKERS)
            # Without `pure`, Dask would merge equal calls. It reruns a dead worker's tasks.
            executor = client.get_executor(pure=False)
            yield _Workers(
                executor, lambda: sum(client.nthreads().values()), _ITEMS_IN_A_CLUSTER_TASK
            )
        except (distributed.CancelledError, distributed.comm.CommClosedError) as error:
            raise UserError(
                f"The scheduler at {address} has gone.",
                "Start it again, and run the same command to carry on.",
            ) from error
        except (TimeoutError, distributed.KilledWorker) as error:
            raise UserError(
                f"The cluster at {address} has no worker that lasts: {error}.",
                "Start workers, and run the same command to carry on.",
            ) from None
