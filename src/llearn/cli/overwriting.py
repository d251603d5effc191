"""Before any command runs, check its outputs against all the other files that it names."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from llearn.core.store.outputs import check_outputs, check_replaceable

_OUTPUTS = ("output", "html")
# These take a file's name, or else a word such as `skylake` or `size`.
_FILES_OR_WORDS = ("source", "cpu", "policy", "tokenizer", "parent")


def check_arguments(arguments: Mapping[str, object]) -> None:
    """Take a command's arguments, by the names of its parameters."""
    output, page = (next(_paths_in(arguments.get(name)), None) for name in _OUTPUTS)
    inputs = [
        path for name, v in arguments.items() if name not in _OUTPUTS for path in _paths_in(v)
    ]
    words = (arguments.get(name) for name in _FILES_OR_WORDS)
    inputs += [Path("/dev/stdin" if w == "-" else w) for w in words if isinstance(w, str)]
    check_outputs(inputs, output, page)
    check_replaceable(page, "page", b"<!doctype html")


def _paths_in(value: object) -> Iterator[Path]:
    items = value if isinstance(value, list | tuple) else [value]
    return (item for item in items if isinstance(item, Path))
