"""Before any command runs, check its outputs against all the other files that it names."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from llearn.core.store.outputs import check_outputs, check_replaceable

_OUTPUTS = ("output", "html")
# These take a file's name, or else a word such as `skylake` or `size`.
_FILES_OR_WORDS = ("source", "cpu", "policy", "tokenizer", "parent")


def check_arguments(arguments: Mapping[str, object]) -> None:
    """Refuse to overwrite an input, given a command's arguments by their parameters' names."""
    output, page = (next(_paths_in(arguments.get(name)), None) for name in _OUTPUTS)
    inputs: list[Path] = []
    for name, value in arguments.items():
        if name in _FILES_OR_WORDS and isinstance(value, str):
            inputs.append(Path("/dev/stdin" if value == "-" else value))
        elif name not in _OUTPUTS:
            inputs += _paths_in(value)
    check_outputs(inputs, output, page)
    check_replaceable(page, "page", b"<!doctype html")


def _paths_in(value: object) -> Iterator[Path]:
    items = value if isinstance(value, list | tuple) else [value]
    return (item for item in items if isinstance(item, Path))
