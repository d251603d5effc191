"""Training logs, in the three forms in which LLVM and its tools write them, and as Parquet."""

import re
from pathlib import Path

from llearn.core import UserError
from llearn.core.store.files import write_atomically
from llearn.policy.observe.logs.binary import format_binary, parse_binary
from llearn.policy.observe.logs.log import Log, LogError, LoggedFunction
from llearn.policy.observe.logs.parquet import format_parquet, parse_parquet
from llearn.policy.observe.logs.text import (
    format_readable,
    format_sequence_example,
    parse_readable,
    parse_sequence_example,
)
lazy from llearn.policy.observe.logs.page import write_log_page

__all__ = ["Log", "LoggedFunction", "read_log", "write_log"]

_PARSERS = {
    rb'\{\s*"': parse_binary,
    rb"PAR1": parse_parquet,
    rb"(\xef\xbb\xbf)?(#.*\n)?\s*fields\s*\{": parse_sequence_example,
    rb"(\xef\xbb\xbf)?(#.*\n\s*$|(#.*\n)?\s*(context|observation):)": parse_readable,
}
_FORMS = {
    ".log": (format_binary, parse_binary),
    ".txt": (format_readable, parse_readable),
    ".pbtxt": (format_sequence_example, parse_sequence_example),
    ".parquet": (format_parquet, parse_parquet),
}
_MAX_BYTES = 2 << 30


def read_log(path: str | Path) -> Log:
    """Read LLVM's binary log, what its `log_reader.py` prints, a SequenceExample, or Parquet."""
    path = Path(path)
    remedy = "Name a log, such as `llearn policy trace` writes."
    if not path.is_file():
        raise UserError(f"{path} is not a file.", remedy)
    if path.stat().st_size > _MAX_BYTES:
        raise UserError(f"{path} is over 2 GB.", "Trace a smaller module.")
    content = path.read_bytes()
    for start, parse in _PARSERS.items():
        if re.match(start, content):
            try:
                return parse(content)
            except LogError as error:
                raise UserError(f"{path} is damaged: {error}.", "Trace or copy it again.") from None
    raise UserError(f"{path} is {'not a training log' if content else 'empty'}.", remedy)


def write_log(log: Log, path: str | Path, title: str = "Training log") -> None:
    """Write the form that the suffix names, or for `.html` a page of plots. Nothing may be lost."""
    path = Path(path)
    if path.suffix == ".html":
        return write_log_page(log, title, path)
    if path.suffix not in _FORMS:
        raise UserError(f"{path} names no form of log.", f"End it in {', '.join(_FORMS)} or .html.")
    write, read = _FORMS[path.suffix]
    try:
        content = write(log)
        is_whole = format_binary(read(content)) == format_binary(log)
    except ValueError, KeyError, IndexError:
        is_whole = False
    if not is_whole:
        raise UserError(f"A {path.suffix} file cannot hold all of this log.", "Write .parquet.")
    return write_atomically(path, content)
