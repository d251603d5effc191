"""Training logs, in any of the three forms in which LLVM and its tools write them."""

import re
from pathlib import Path

from llearn.core import UserError
from llearn.policy.logs.binary import parse_binary
from llearn.policy.logs.log import Function, Log, LogError
from llearn.policy.logs.text import parse_readable, parse_sequence_example

__all__ = ["Function", "Log", "read_log"]

_PARSERS = {
    rb'\{\s*"': parse_binary,
    rb"(\xef\xbb\xbf)?\s*(context|observation):": parse_readable,
    rb"(\xef\xbb\xbf)?\s*fields\s*\{": parse_sequence_example,
}


def read_log(path: str | Path) -> Log:
    """Read LLVM's binary log, what its `log_reader.py` prints, or a SequenceExample as text."""
    path = Path(path)
    remedy = "Name a log, such as `llearn policy trace` writes."
    if not path.is_file():
        raise UserError(f"{path} is not a file.", remedy)
    content = path.read_bytes()
    for start, parse in _PARSERS.items():
        if re.match(start, content):
            try:
                return parse(content)
            except LogError as error:
                raise UserError(f"{path} is damaged: {error}.", "Trace or copy it again.") from None
    raise UserError(f"{path} is {'not a training log' if content else 'empty'}.", remedy)
