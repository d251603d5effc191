"""The one way to work in parallel: on this machine's cores, or on a Dask cluster."""

import functools
import itertools
import logging
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

lazy import distributed

from llearn.core.errors import UserError
from llearn.core.process import run as process

type Progress = Callable[[str, int, int], None]
"""A callback that takes a stage's name, the items done, and their total (0 if unknown).

The name may be followed by a colon and a status message.
"""

# Results come back in order, so the workers run this far ahead of a slow item.
_ITEMS_AHEAD_PER_WORKER = 32
# Dask takes 20 ms over a task, which is as long as a small compile.
_ITEMS_IN_A_CLUSTER_TASK = 4
# A cluster may still be starting, so enough tasks are queued for the workers that join later.
_LEAST_CLUSTER_THREADS = 32
_SECONDS_TO_FIND_WORKERS = 60


def _ignore_progress(stage: str, done: int, total: int) -> None:
    """Report nothing."""


class _Workers(NamedTuple):
    executor: Executor
    threads: int
    items_in_a_task: int


@dataclass(frozen=True)
class Jobs:
    """How much work runs at once and where, and the callback for its progress."""

    count: int = field(default_factory=lambda: len(os.sched_getaffinity(0)))
    progress: Progress = _ignore_progress
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers see the same paths as this process."""
    _shared_workers: _Workers | None = None

    def __post_init__(self) -> None:
        if self.count < 1:
            raise UserError(f"{self.count} jobs can do no work.", "Give --jobs 1 or more.")

    @contextmanager
    def in_rounds(self) -> Iterator[Jobs]:
        """Jobs for many short maps, which share their workers and report no progress."""
        with self._workers() as workers:
            yield replace(self, progress=_ignore_progress, _shared_workers=workers)

    def _workers(self) -> AbstractContextManager[_Workers]:
        if self._shared_workers:
            return nullcontext(self._shared_workers)
        return _dask(self.cluster) if self.cluster else _threads(self.count)

    def run[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], stage: str = ""
    ) -> list[Result]:
        """Apply `work` to each item, and return all the results in the items' order."""
        with self.map(work, items, stage) as results:
            return list(results)

    @contextmanager
    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], stage: str, total: int = 0
    ) -> Iterator[Iterator[Result]]:
        """Apply `work` to each item, and yield an iterator of the results in the items' order.

        Items are read only a little ahead of the results. Leaving the `with` block, as on Ctrl-C,
        cancels the work that is still running.
        """
        total = len(items) if isinstance(items, Sized) else total

        def results(workers: _Workers) -> Generator[Result]:
            self.progress(stage, 0, total)
            for done, result in enumerate(_map_in_batches(workers, work, items), 1):
                yield result
                self.progress(stage, done, total)

        with self._workers() as workers, closing(results(workers)) as iterator:
            yield iterator


ALL_CORES = Jobs()


def _map_in_batches[Item, Result](
    workers: _Workers, work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    batches = itertools.batched(items, workers.items_in_a_task, strict=False)
    tasks_ahead = workers.threads * _ITEMS_AHEAD_PER_WORKER // workers.items_in_a_task
    task = functools.partial(_apply, work)
    # Dask overrides `map` with one that has no `buffersize`. The standard one needs only `submit`.
    results = Executor.map(workers.executor, task, batches, buffersize=tasks_ahead)
    return itertools.chain.from_iterable(results)


def _apply[Item, Result](work: Callable[[Item], Result], batch: Iterable[Item]) -> list[Result]:
    return [work(item) for item in batch]


@contextmanager
def _threads(count: int) -> Iterator[_Workers]:
    """Threads suffice, because the time goes into the processes that they start."""
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(count, "llearn", process.cancel_when, (cancelled,))
    try:
        yield _Workers(pool, count, 1)
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def _dask(address: str) -> Iterator[_Workers]:
    try:
        connect = distributed.Client
    except ImportError:
        raise UserError("--cluster needs Dask.", "Install llearn's `cluster` extra.") from None
    try:
        client = connect(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address}: {error}.",
            "Give the address that `dask scheduler` printed, such as tcp://HOST:8786.",
        ) from None
    # Dask would log every attempt to reconnect, and the errors below already say what happened.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    with client:
        try:
            client.wait_for_workers(1, _SECONDS_TO_FIND_WORKERS)
            # Without `pure`, Dask would merge equal calls. It reruns a dead worker's tasks.
            executor = client.get_executor(pure=False)
            threads = max(sum(client.nthreads().values()), _LEAST_CLUSTER_THREADS)
            yield _Workers(executor, threads, _ITEMS_IN_A_CLUSTER_TASK)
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
