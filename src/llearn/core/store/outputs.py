"""The one check that no output replaces an input or another output."""

import functools
import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from llearn.core.errors import UserError

_HEAD_BYTES = 4096
_RENAME = "Give the output another name."


def check_outputs(inputs: Iterable[Path], *outputs: Path | None) -> None:
    """Refuse outputs that overlap, or that are or contain an input, even through links."""
    given = [output for output in outputs if output is not None]
    for first, second in itertools.permutations(given, 2):
        is_same = first.exists() and second.exists() and first.samefile(second)
        if is_same or first.resolve().is_relative_to(second.resolve()):
            raise UserError(
                f"The outputs {first} and {second} would be written over each other.",
                "Give each a name of its own.",
            )
    # What does not exist yet holds no input, and there may be millions of inputs.
    existing = {output: output.stat() for output in given if output.exists()}
    real_folder = functools.cache(Path.resolve)
    for source in filter(os.path.exists, inputs) if existing else ():
        is_plain_file = source.is_file(follow_symlinks=False)
        folder = real_folder(source.parent) if is_plain_file else source.resolve()
        for output, status in existing.items():
            if os.path.samestat(source.stat(), status):
                raise UserError(f"The output {output} is the input {source}.", _RENAME)
            if folder.is_relative_to(real_folder(output)):
                raise UserError(f"The output {output} holds the input {source}.", _RENAME)


def check_replaceable(output: Path | None, kind: str, mark: bytes) -> None:
    """Refuse to overwrite a file that lacks `mark` near its start, as an earlier output has.

    This protects files that are not known to be inputs until they are compiled, such as headers.
    """
    if output and output.is_file() and output.stat().st_size:
        with output.open("rb") as file:
            if mark not in file.read(_HEAD_BYTES).lower():
                raise UserError(f"{output} exists, and is no {kind}.", _RENAME)
