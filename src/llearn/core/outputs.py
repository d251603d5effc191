"""The one check that no output replaces an input or another output."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from llearn.core.errors import UserError

_HEAD_BYTES = 4096


def check_outputs(inputs: Iterable[Path], *outputs: Path | None) -> None:
    """Refuse outputs that overlap, or that are or hold an input, by whatever names and links."""
    given = [output for output in outputs if output is not None]
    for first, second in itertools.permutations(given, 2):
        if _is_within(first, second):
            raise UserError(
                f"The outputs {first} and {second} would be written over each other.",
                "Give each a name of its own.",
            )
    # What does not exist yet holds no input.
    if existing := [output for output in given if output.exists()]:
        for source, output in itertools.product(filter(os.path.exists, inputs), existing):
            if _is_within(source, output):
                relation = "is" if source.samefile(output) else "holds"
                raise UserError(
                    f"The output {output} {relation} the input {source}.",
                    "Give the output another name.",
                )


def _is_within(path: Path, place: Path) -> bool:
    if path.exists() and place.exists() and path.samefile(place):
        return True
    return path.resolve().is_relative_to(place.resolve())


def check_replaceable(output: Path | None, kind: str, mark: bytes) -> None:
    """Refuse a file that does not have `mark` near its start, as an earlier output would.

    This guards what is only known to be an input once it is compiled, such as a header.
    """
    if output and output.is_file() and output.stat().st_size:
        with output.open("rb") as file:
            if mark not in file.read(_HEAD_BYTES).lower():
                raise UserError(
                    f"{output} exists, and is no {kind}.", "Give the output another name."
                )
