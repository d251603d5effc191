"""Print results to standard output, and progress, notes and errors to standard error.

Text from a user's files is never read as markup, and its control characters are escaped.
"""

import dataclasses
import json
import math
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

lazy from rich import markup, progress
lazy from rich.console import Console

from llearn.core import Failure
from llearn.core.jobs import Progress
from llearn.core.text import harmless

_SECONDS_BETWEEN_LOG_LINES = 10
_FAILURES_SHOWN = 3


def say(text: str = "") -> None:
    """Print a line of the result."""
    sys.stdout.write(f"{harmless(text)}\n")


def note(*lines: str) -> None:
    """Tell the user something beside the result."""
    sys.stderr.writelines(f"{harmless(line)}\n" for line in lines)


def complain(cause: str, remedy: str) -> None:
    """Say why the command stopped."""
    note(f"llearn: {cause}", remedy)


def counted(count: int, noun: str) -> str:
    """Write `1 file` or `1,200 files`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def say_json(value: object) -> None:
    """Print strict JSON. It has no infinity, so that becomes the string `inf`."""
    sys.stdout.write(json.dumps(plain(value), allow_nan=False) + "\n")


def plain(value: Any) -> Any:
    """Convert a value to JSON's types.

    Unlike `msgspec.to_builtins`, this makes objects of named tuples and strings of infinities.
    """
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return plain(vars(value)) if dataclasses.is_dataclass(value) else str(value)


def say_table(rows: Iterable[Sequence[str]], align: str) -> None:
    """Print columns. `align` has `<` or `>` for each."""
    cells = [
        [harmless(cell).replace("\n", r"\n").replace("\t", " ") for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (f"{cell:{a}{width}}" for cell, a, width in zip(row, align, widths, strict=True))
        say("  ".join(padded).rstrip())


def note_errors(errors: Counter[str]) -> None:
    """Count the rows that failed, by the commonest reasons."""
    for error, count in errors.most_common(5):
        note(f"{counted(count, 'row')} failed: {error}")


def note_failures(failures: Iterable[Failure], table: object = None) -> None:
    """Count failures by reason, with examples. `table` is the file that lists them all."""
    counts: Counter[str] = Counter()
    examples: dict[str, list[Failure]] = {}
    most_examples = 1 if table else _FAILURES_SHOWN
    for failure in failures:
        counts[failure.reason] += 1
        if counts[failure.reason] <= most_examples:
            examples.setdefault(failure.reason, []).append(failure)
    if counts:
        note(counted(counts.total(), "failure") + (f", listed in {table}:" if table else ":"))
    for reason, count in counts.most_common():
        note(f"  {count:,} {reason}")
        for failure in examples[reason]:
            message = failure.headline.rpartition("rror: ")[2]  # After `error: ` or `Error: `.
            note(f"      {failure.path}: {message[:160]}")


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Show bars on a terminal, and elsewhere a line now and then. A total of 0 is unknown."""
    if not sys.stderr.isatty():
        yield _ProgressLog()
        return
    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:

        def show(stage: str, done: int, total: int) -> None:
            name = stage.partition(": ")[0]
            if name not in tasks:
                tasks[name] = bars.add_task(name, total=total or None)
            bars.update(tasks[name], completed=done, description=markup.escape(harmless(stage)))

        yield show


class _ProgressLog:
    """Prints a line of progress every few seconds, and when a stage ends."""

    def __init__(self) -> None:
        self._last_line = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if done == total > 0 or time.monotonic() > self._last_line + _SECONDS_BETWEEN_LOG_LINES:
            self._last_line = time.monotonic()
            note(f"{stage}: {done:,} of {total:,}" if total else f"{stage}: {done:,}")
