"""ComBack's rows: make them from functions, and read them from JSON Lines."""

import json
import math
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple

from llearn.backend.source.masking import END, START, masker_for, statement_ends, unfinished_length
from llearn.backend.source.reading import FunctionDefinition
from llearn.core import UserError
from llearn.core.store.files import replacing
from llearn.core.text import read_text

type Row = dict[str, Any]
type TaskName = Literal["statement_completion", "next_statement", "generation"]
COMPLETION_TASKS: tuple[TaskName, ...] = ("statement_completion", "next_statement")
TASKS: tuple[TaskName, ...] = (*COMPLETION_TASKS, "generation")
DESCRIPTION = "natrual_language"  # ComBack's own spelling.
ROW_ONLY, FILE_CONTEXT = "row only", "file context"
"""The settings: whether a prediction saw only its row, or also its file up to the cut."""
LEAST_COVER = 0.3
"""A window covers more than this share of its function."""
LEAST_GIVEN, MOST_GIVEN = 0.5, 0.9
"""The share of its last statement that a `statement_completion` row gives away."""
MOST_TOKENS, MOST_ANSWER_TOKENS = 512, 128
_LARGEST_FILE_BYTES, _MOST_TOKENS_READ = 2 << 30, 100_000
_STRING_KEYS = ("File", "Func", "Target", "Compiler_Type")
_TOKEN_KEYS = ("Template_token", "ground_truth", DESCRIPTION, "TS_V_token", "prediction")
_STANDARD_KEYS = {key.lower(): key for key in ("Idx", *_STRING_KEYS, *_TOKEN_KEYS)}
_STANDARD_KEYS["natural_language"] = DESCRIPTION
_CAUSES = {json.JSONDecodeError: "is not JSON", RecursionError: "nests too deeply"}
_DESCRIPTION_WORD = re.compile(r"\w+(?=n't)|n't|'s\b|\w+(?:[-./]\w+)*|\S")


class Window(NamedTuple):
    """The consecutive statements that make a row, as indices of a function's masked tokens."""

    first: int
    cut: int
    """Where the question ends and the answer starts."""
    stop: int


def draw_window(
    function: FunctionDefinition, size: int, task: TaskName, rng: random.Random
) -> Window | None:
    """Draw a random window that obeys ComBack's limits, from a function of `size` tokens."""
    least_length = LEAST_COVER * size
    if least_length >= MOST_TOKENS:
        return None
    ends = [0, *statement_ends(function.masked)]
    is_next = task == "next_statement"
    last_statements = range(2 if is_next else 1, len(ends))
    for last in rng.sample(last_statements, len(last_statements)):
        start, stop = ends[last - 1], ends[last]
        given = int((stop - start) * rng.uniform(LEAST_GIVEN, MOST_GIVEN))
        cut = start if is_next else start + given
        firsts = [at for at in ends[:last] if least_length < stop - at <= MOST_TOKENS and at < cut]
        if firsts and stop - cut <= MOST_ANSWER_TOKENS and (given or is_next):
            return Window(rng.choice(firsts), cut, stop)
    return None


def cost_of_length(given: int, rest: int) -> float:
    """How unlikely it is, as a search cost, that `draw_window` leaves `rest` tokens after `given`.

    The cost is bounded, so that rows which were cut by another rule still get an answer.
    """
    if not given:
        return 0
    size = given + rest
    low, high = max(given / size, LEAST_GIVEN), min((given + 1) / size, MOST_GIVEN)
    probability = max(high - low, 0) / (MOST_GIVEN - LEAST_GIVEN)
    return -math.log(probability + 0.002)


def row_for(
    function: FunctionDefinition,
    tokens: list[str],
    task: TaskName,
    target_type: str,
    number: int,
    seed: int,
) -> Row | None:
    """Make a function's row for a task, if it can give one. `tokens` are its unmasked tokens."""
    common = {
        "File": PurePath(function.path).stem,
        "Func": function.name,
        "Target": function.target,
        "Target_Clf": target_type,
        "Compiler_Type": function.compiler,
        "Idx": number,
    }
    if task == "generation":
        if not function.description or len(tokens) > MOST_TOKENS:
            return None
        return {
            "ground_truth": [START, *tokens, END],
            DESCRIPTION: _DESCRIPTION_WORD.findall(function.description),
            "TS_V_token": [function.target, *masker_for(function.target).values_of(tokens)],
            **common,
            "Length": len(tokens),
        }
    rng = random.Random(f"{seed} {task} {function.target} {function.path} {function.line}")
    if not (window := draw_window(function, len(tokens), task, rng)):
        return None
    return {
        "Template_token": [START, *function.masked[window.first : window.cut]],
        "ground_truth": function.masked[window.cut : window.stop],
        **common,
        "Length": window.stop - window.first,
        "Cover_Rate": (window.stop - window.first) / len(tokens),
    }


def task_of(row: Row) -> TaskName:
    """Tell a row's task from its question."""
    if "Template_token" not in row:
        return "generation"
    if unfinished_length(without_markers(row["Template_token"])):
        return "statement_completion"
    return "next_statement"


def without_markers(tokens: list[str]) -> list[str]:
    """Drop `<s>` and `</s>`, which mark the start and end of a row's tokens."""
    return [token for token in tokens if token not in (START, END)]


def read_rows(path: str | Path, *needed: str) -> list[Row]:
    """Read rows from JSON Lines.

    Each must have `Idx` and the `needed` keys. If none are named, it must have a task's question.
    """
    rows = []
    for number, line in enumerate(read_text(Path(path), _LARGEST_FILE_BYTES).split("\n"), 1):
        if not line.strip():
            continue
        try:
            rows.append(json.loads(line, object_hook=_with_standard_keys))
            check_row(rows[-1], needed)
        except (ValueError, RecursionError) as error:
            cause = _CAUSES.get(type(error), str(error))
            remedy = "Give one JSON object a line, with ComBack's keys."
            raise UserError(f"Line {number} of {path} {cause}.", remedy) from None
    if not rows:
        raise UserError(f"{path} has no rows.", "Give one JSON object a line.")
    return rows


def functions_in(paths: Iterable[str | Path]) -> set[tuple[str, str, str]]:
    """The functions that some files of rows came from, for the `without` of `build_index`."""
    rows = (row for path in paths for row in read_rows(path, "Target", "File", "Func"))
    return {(row["Target"], row["File"], row["Func"]) for row in rows}


def _with_standard_keys(row: Row) -> Row:
    """Accept keys in any case, and an `Idx` that a spreadsheet has turned into a float."""
    row = {_STANDARD_KEYS.get(key.strip().lower(), key): value for key, value in row.items()}
    if isinstance(number := row.get("Idx"), float) and number.is_integer():
        row["Idx"] = int(number)
    return row


def check_row(row: object, needed: Iterable[str] = ()) -> None:
    """Raise a ValueError if a row is malformed. Its message completes "The row ..."."""
    if not isinstance(row, dict):
        raise ValueError("is not an object")
    question = ("Template_token",) if "Template_token" in row else (DESCRIPTION, "TS_V_token")
    for key in ("Idx", *(needed or ("Target", "Compiler_Type", *question))):
        if key not in row:
            alternative = ", nor Template_token" if key == DESCRIPTION else ""
            raise ValueError(f"has no {key}{alternative}")
        if key == "Idx":
            if not isinstance(row[key], int | str):
                raise ValueError("has an Idx that is no whole number")
        elif key in _STRING_KEYS:
            if not isinstance(row[key], str):
                raise ValueError(f"has a {key} that is no string")
        else:
            _check_tokens(key, row[key])


def _check_tokens(key: str, tokens: object) -> None:
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise ValueError(f"has a {key} that is no list of strings")
    if len(tokens) > _MOST_TOKENS_READ:
        raise ValueError(f"has a {key} that is over the limit of {_MOST_TOKENS_READ:,} tokens")


def lines_of(rows: Iterable[Row]) -> Iterator[str]:
    """Encode each row as a line of JSON."""
    return (json.dumps(row) + "\n" for row in rows)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write lines to a file, which is replaced only once they are all written."""
    with replacing(path) as partial, partial.open("w") as file:
        file.writelines(lines)
