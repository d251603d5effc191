"""Read the user's text files, and make their text safe to print."""

import re
from pathlib import Path

from llearn.core.errors import UserError

CONTROL_CHARACTERS = r"\x00-\x08\x0b-\x1f\x7f-\x9f"
_UNPRINTABLE = re.compile(rf"[{CONTROL_CHARACTERS}\ud800-\udfff]")


def harmless(text: str) -> str:
    """Escape control characters, with which a text could send commands to a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def read_text(path: Path, most_bytes: int) -> str:
    """Read UTF-8, with or without a byte-order mark, and with any kind of line end."""
    try:
        check_size(path, most_bytes)
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"Line {line} of {path} is not UTF-8.", "Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.", "Check the path.") from None


def check_size(path: Path, most_bytes: int) -> None:
    """Refuse a file that is too large, without reading it."""
    if path.stat().st_size > most_bytes:
        raise UserError(f"{path} is over the limit of {most_bytes >> 20} MB.", "Split it.")
