"""ComBack's rows: make them from functions, and read them from JSON Lines."""

import json
import math
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple

from llearn.backend.comback.masks import END, START, masker_for, statement_ends
from llearn.backend.source.reading import Function
from llearn.core import UserError
from llearn.core.store.files import replacing
from llearn.core.text import read_text

Row = dict[str, Any]
Task = Literal["statement_completion", "next_statement", "generation"]
TASKS: tuple[Task, ...] = ("statement_completion", "next_statement", "generation")
DESCRIPTION = "natrual_language"  # ComBack's own spelling.
LEAST_COVER, LEAST_GIVEN, MOST_GIVEN = 0.3, 0.5, 0.9
MOST_TOKENS, MOST_ANSWER_TOKENS = 512, 128
_LARGEST_FILE_BYTES, _MOST_TOKENS_READ = 2 << 30, 100_000
_USUAL_KEYS = ("Template_token", "ground_truth", DESCRIPTION, "TS_V_token", "prediction", "Idx")
_KEYS = {key.lower(): key for key in (*_USUAL_KEYS, "File", "Func", "Target", "Compiler_Type")}
_KEYS["natural_language"] = DESCRIPTION
_CAUSES = {json.JSONDecodeError: "is not JSON", RecursionError: "nests too deeply"}
_WORD = re.compile(r"\w+(?=n't)|n't|'s\b|\w+(?:[-./]\w+)*|\S")


class Window(NamedTuple):
    """Consecutive statements of a function, as places among its masked tokens."""

    first: int
    cut: int
    """Where the answer starts."""
    stop: int


def draw_window(function: Function, size: int, task: Task, chance: random.Random) -> Window | None:
    """Choose a last statement, and a first that makes the window cover enough of `size` tokens."""
    ends, least = [0, *statement_ends(function.masked)], LEAST_COVER * size
    lasts = range(1 + (task == "next_statement"), len(ends))
    for last in chance.sample(lasts, len(lasts)) if least < MOST_TOKENS else ():
        start, stop = ends[last - 1], ends[last]
        given = int((stop - start) * chance.uniform(LEAST_GIVEN, MOST_GIVEN))
        cut = start if task == "next_statement" else start + given
        firsts = [at for at in ends[:last] if least < stop - at <= MOST_TOKENS and at < cut]
        if firsts and stop - cut <= MOST_ANSWER_TOKENS and (given or task == "next_statement"):
            return Window(chance.choice(firsts), cut, stop)
    return None


def chance_of_cut(given: int, rest: int) -> float:
    """How often `draw_window` cuts a statement after `given` tokens, if `rest` more follow."""
    size = given + rest
    low, high = max(given / size, LEAST_GIVEN), min((given + 1) / size, MOST_GIVEN)
    return max(high - low, 0) / (MOST_GIVEN - LEAST_GIVEN)


def cost_of_length(given: int, rest: int) -> float:
    """The same as a cost to search by. Rows that were cut by another rule still get an answer."""
    return -math.log(chance_of_cut(given, rest) + 0.002) if given else 0


def row_for(
    function: Function, tokens: list[str], task: Task, target_type: str, number: int, seed: int
) -> Row | None:
    """A function's row for a task, if it has one. `tokens` are the function's, unmasked."""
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
            DESCRIPTION: _WORD.findall(function.description),
            "TS_V_token": [function.target, *masker_for(function.target).values_of(tokens)],
            **common,
            "Length": len(tokens),
        }
    chance = random.Random(f"{seed} {task} {function.target} {function.path} {function.line}")
    if not (window := draw_window(function, len(tokens), task, chance)):
        return None
    return {
        "Template_token": [START, *function.masked[window.first : window.cut]],
        "ground_truth": function.masked[window.cut : window.stop],
        **common,
        "Length": window.stop - window.first,
        "Cover_Rate": (window.stop - window.first) / len(tokens),
    }


def task_of(row: Row) -> Task:
    """Tell a row's task from its question."""
    if "Template_token" not in row:
        return "generation"
    return "statement_completion" if unfinished(bare(row["Template_token"])) else "next_statement"


def unfinished(tokens: list[str]) -> int:
    """How many tokens follow the last whole statement."""
    return len(tokens) - [0, *statement_ends(tokens)][-1]


def bare(tokens: list[str]) -> list[str]:
    """Drop the marks at each end."""
    return [token for token in tokens if token not in (START, END)]


def read_rows(path: str | Path, *needed: str) -> list[Row]:
    """Read JSON Lines. Each row must have `Idx` and the keys named, or else a question."""
    rows = []
    for number, line in enumerate(read_text(Path(path), _LARGEST_FILE_BYTES).split("\n"), 1):
        if not line.strip():
            continue
        try:
            rows.append(json.loads(line, object_hook=_with_usual_keys))
            check_row(rows[-1], needed)
        except (ValueError, RecursionError) as error:
            cause = _CAUSES.get(type(error), str(error))
            remedy = "Give one JSON object a line, with ComBack's keys."
            raise UserError(f"Line {number} of {path} {cause}.", remedy) from None
    if not rows:
        raise UserError(f"{path} has no rows.", "Give one JSON object a line.")
    return rows


def _with_usual_keys(row: Row) -> Row:
    row = {_KEYS.get(key.strip().lower(), key): value for key, value in row.items()}
    is_whole = isinstance(number := row.get("Idx"), float) and number.is_integer()
    return row | {"Idx": int(row["Idx"])} if is_whole else row


def check_row(row: object, needed: Iterable[str] = ()) -> None:
    """Raise a ValueError that says what a row lacks."""
    if not isinstance(row, dict):
        raise ValueError("is not an object")
    question = ("Template_token",) if "Template_token" in row else (DESCRIPTION, "TS_V_token")
    for key in ("Idx", *(needed or ("Target", "Compiler_Type", *question))):
        if key not in row:
            raise ValueError(f"has no {key}" + ", nor Template_token" * (key == DESCRIPTION))
        if key == "Idx" and not isinstance(row[key], int | str):
            raise ValueError("has an Idx that is no whole number")
        if key in ("Target", "Compiler_Type", "File", "Func"):
            if not isinstance(row[key], str):
                raise ValueError(f"has a {key} that is no string")
        elif key != "Idx":
            _check_tokens(key, row[key])


def _check_tokens(key: str, tokens: object) -> None:
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise ValueError(f"has a {key} that is no list of strings")
    if len(tokens) > _MOST_TOKENS_READ:
        raise ValueError(f"has a {key} that is over the limit of {_MOST_TOKENS_READ:,} tokens")


def lines_of(rows: Iterable[Row]) -> Iterator[str]:
    """Rows as JSON Lines."""
    return (json.dumps(row) + "\n" for row in rows)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Replace a file."""
    with replacing(path) as partial, partial.open("w") as file:
        file.writelines(lines)
