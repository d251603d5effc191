"""LLVM's training log. Each item ends with a newline, and raw values are in the host's order:

{"features": [SPEC...], "score": SPEC}   SPEC: {"name", "port", "shape", "type"}
{"context": NAME}                        then, for each decision in it:
{"observation": N}
the features' raw values, back to back
{"outcome": N}                           these two only if the header has a score
the score's raw value
"""

import json
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from llearn.policy.observe.logs.log import Log, LogError, LoggedFunction

_TYPES = {
    "float": "f4",
    "double": "f8",
    **{
        f"{sign}int{8 * size}_t": f"{sign or 'i'}{size}"
        for sign in ("", "u")
        for size in (1, 2, 4, 8)
    },
}


@dataclass
class _Context:
    name: str
    observations: list[bytes] = field(default_factory=list)
    outcomes: dict[int, bytes] = field(default_factory=dict)


class _Cursor:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.offset = 0

    def error(self, problem: str) -> LogError:
        return LogError(f"{problem} at byte {self.offset}")

    def line(self) -> dict[str, Any]:
        end = self.content.find(b"\n", self.offset)
        if end < 0:
            raise self.error("it is cut off in the line")
        try:
            value = json.loads(self.content[self.offset : end].decode())
        except ValueError, RecursionError:
            value = None
        if not isinstance(value, dict):
            raise self.error("a JSON object should start")
        self.offset = end + 1
        return value

    def raw(self, size: int) -> bytes:
        end = self.offset + size
        if end >= len(self.content):
            raise self.error("it is cut off in the values")
        if self.content[end] != ord("\n"):
            raise self.error("the header's sizes do not fit the values")
        values, self.offset = self.content[self.offset : end], end + 1
        return values


def parse_binary(content: bytes) -> Log:
    """Parse a log, also one with contexts that are empty or outcomes that are missing."""
    cursor = _Cursor(content)
    header = cursor.line()
    features, score = read_header(header)
    contexts: list[_Context] = []
    while cursor.offset < len(content):
        event = cursor.line()
        if "context" in event:
            contexts.append(_Context(str(event["context"])))
        elif "observation" in event:
            contexts = contexts or [_Context("")]
            contexts[-1].observations.append(cursor.raw(features.itemsize))
        elif "outcome" in event and score is not None and contexts and contexts[-1].observations:
            contexts[-1].outcomes[len(contexts[-1].observations) - 1] = cursor.raw(score.itemsize)
        else:
            raise cursor.error("an unexpected line ends")
    last = contexts[-1] if contexts else _Context("")
    if score is not None and last.observations and len(last.observations) - 1 not in last.outcomes:
        raise cursor.error("it is cut off before the reward")
    return Log([_function(context, features, score) for context in contexts], header)


def format_binary(log: Log) -> bytes:
    """Write a log as LLVM does."""
    features, score = read_header(log.full_header())
    items = [_line(log.full_header())]
    counts: Counter[str] = Counter()
    for function in log.functions:
        items.append(_line({"context": function.name}))
        records = np.zeros(len(function), features)
        for name, values in function.tensors.items():
            records[name] = values
        for index, record in enumerate(records):
            # A context that comes again carries on with its numbers.
            number = counts[function.name]
            counts[function.name] += 1
            items += [_line({"observation": number}), record.tobytes()]
            if score is not None and function.rewards is not None:
                items += [
                    _line({"outcome": number}),
                    function.rewards[index].astype(score).tobytes(),
                ]
    return b"\n".join([*items, b""])


def _line(value: dict[str, Any]) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def read_header(header: dict[str, Any]) -> tuple[np.dtype[Any], np.dtype[Any] | None]:
    """The layouts of an observation and of an outcome."""
    try:
        features = np.dtype([(spec["name"], _dtype(spec)) for spec in header["features"]])
        score = _dtype(header["score"]) if "score" in header else None
    except KeyError, TypeError, ValueError, OverflowError:
        features, score = np.dtype([]), None
    if not features.itemsize or (score is not None and score.shape):
        raise LogError("the header at byte 0 does not describe tensors")
    return features, score


def _dtype(spec: dict[str, Any]) -> np.dtype[Any]:
    size = math.prod(map(int, spec["shape"]))
    dtype: np.dtype[Any] = np.dtype((_TYPES[spec["type"]], () if size == 1 else (size,)))
    return dtype


def _function(
    context: _Context, features: np.dtype[Any], score: np.dtype[Any] | None
) -> LoggedFunction:
    records = np.frombuffer(b"".join(context.observations), features)
    tensors = {name: records[name] for name in features.names or ()}
    if score is None:
        return LoggedFunction(context.name, tensors, None)
    nothing = bytes(score.itemsize)
    outcomes = b"".join(context.outcomes.get(index, nothing) for index in range(len(records)))
    return LoggedFunction(context.name, tensors, np.frombuffer(outcomes, score))
