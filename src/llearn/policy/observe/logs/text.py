"""The two text forms of a training log.

The readable form is what LLVM's `log_reader.py` prints:

    context: NAME
    observation: 0
    TENSOR: VALUE,VALUE...

The older form is a protobuf `Struct` as text. Each function's string holds a `SequenceExample`
as text, with raw newlines, which is why no protobuf parser takes it:

    fields { key: "NAME" value { string_value: "feature_lists {
      feature_list { key: \\"TENSOR\\" value { feature { int64_list { value: 0 } } ... } } ...

Neither says types or shapes. Where those are not the usual ones, we write the binary form's header
in a first line that starts with `#`.
"""

import json
import re
from collections import defaultdict
from typing import Any

import numpy as np

from llearn.policy.observe.logs.log import REWARD, Log, LogError, LoggedFunction, Tensors

_Columns = dict[str, list[list[int | float]]]

_FIELD = re.compile(r'fields\s*\{\s*key:\s*"([^"]*)"')
_FEATURE_LIST = re.compile(r'feature_list\s*\{\s*key:\s*\\?"([^"\\]*)\\?"')
_FEATURE = re.compile(r"feature\s*\{\s*(int64|float)_list\s*\{([^{}]*)\}")


def parse_readable(content: bytes) -> Log:
    """Parse what `log_reader.py` prints."""
    contexts: list[tuple[str, _Columns]] = []
    header, text = _without_header(content)
    for number, line in enumerate(text.splitlines(), 1):
        name, colon, value = (part.strip() for part in line.partition(":"))
        if name == "context" or (name and not contexts):
            contexts.append((value if name == "context" else "", defaultdict(list)))
        if name in ("context", "observation") or not (name or colon):
            continue
        try:
            contexts[-1][1][name].append([_number(text) for text in value.split(",")])
        except ValueError, IndexError:
            raise LogError(f"line {number} is not `NAME: NUMBER,NUMBER...`") from None
    return Log([_function(name, columns) for name, columns in contexts], header)


def parse_sequence_example(content: bytes) -> Log:
    """Parse the form that LLVM wrote up to version 15."""
    header, text = _without_header(content)
    text = text.replace("\\n", "\n")
    if text.count("{") != text.count("}"):
        raise LogError(f"it is cut off at byte {len(content)}")
    functions = []
    for name, example in _sections(_FIELD, text):
        try:
            columns = {
                tensor: [_feature(*feature) for feature in _FEATURE.findall(features)]
                for tensor, features in _sections(_FEATURE_LIST, example)
            }
        except ValueError:
            raise LogError(f"a value of {name} is not a number") from None
        functions.append(_function(name, columns))
    return Log(functions, header)


def format_readable(log: Log) -> bytes:
    """Write what `log_reader.py` prints."""
    lines = _header_lines(log)
    for function in log.functions:
        lines.append(f"context: {function.name}")
        for number, decision in enumerate(function.decisions()):
            lines.append(f"observation: {number}")
            lines += [
                f"{name}: {','.join(map(_spelled, _listed(v)))}" for name, v in decision.items()
            ]
    return "\n".join([*lines, ""]).encode()


def format_sequence_example(log: Log) -> bytes:
    """Write the older form."""
    lines = _header_lines(log)
    for function in log.functions:
        lines += [
            "fields {",
            f'  key: "{function.name}"',
            "  value {",
            '    string_value: "feature_lists {',
        ]
        for name, values in function.columns().items() if len(function) else ():
            kind = "float_list" if values.dtype.kind == "f" else "int64_list"
            lines += ["  feature_list {", f'    key: \\"{name}\\"', "    value {"]
            for row in values.reshape(len(values), -1):
                numbers = (f"          value: {_spelled(value)}" for value in row)
                lines += ["      feature {", f"        {kind} {{", *numbers, "        }", "      }"]
            lines += ["    }", "  }"]
        lines += ["}", '"', "  }", "}"]
    return "\n".join([*lines, ""]).encode()


def _spelled(number: Any) -> str:
    return "-nan" if np.isnan(number) and np.signbit(number) else str(number)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _header_lines(log: Log) -> list[str]:
    return [] if log.full_header() == log.usual_header() else [f"# {json.dumps(log.header)}"]


def _without_header(content: bytes) -> tuple[dict[str, Any] | None, str]:
    text = content.decode("utf-8-sig", "replace")
    if not text.startswith("#"):
        return None, text
    first, newline, rest = text.partition("\n")
    try:
        return dict(json.loads(first[1:])), newline + rest
    except ValueError, TypeError, RecursionError:
        raise LogError("line 1 is not a header") from None


def _sections(heading: re.Pattern[str], text: str) -> list[tuple[str, str]]:
    _, *parts = heading.split(text)
    return list(zip(parts[::2], parts[1::2], strict=True))


def _feature(kind: str, body: str) -> list[int | float]:
    words = re.sub(r"value:|[\[\],]", " ", body).split()
    # The text is the shortest that identifies a float32, so it is not yet that float's value.
    with np.errstate(over="ignore"):
        return [int(word) if kind == "int64" else float(np.float32(word)) for word in words]


def _number(text: str) -> int | float:
    return int(text) if text.strip().lstrip("-").isdecimal() else float(text)


def _function(name: str, columns: _Columns) -> LoggedFunction:
    if len({len(rows) for rows in columns.values()}) > 1:
        raise LogError(f"a decision in {name} lacks some of its tensors")
    tensors: Tensors = {}
    for tensor, rows in columns.items():
        if len({len(row) for row in rows}) != 1 or (values := np.array(rows)).dtype == object:
            raise LogError(f"the values of {tensor} in {name} do not form a tensor")
        tensors[tensor] = values[:, 0] if values.shape[1] == 1 else values
    return LoggedFunction(name, tensors, tensors.pop(REWARD, None))
