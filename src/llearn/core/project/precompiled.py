"""Replace a command's precompiled headers with the headers that they were made from.

A precompiled header holds for one compiler and one set of flags, so clang parses the header again.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from llearn.core.flags.options import Argument, parse
from llearn.core.flags.reduce import PCH_SUFFIXES
from llearn.core.project.database import Entry


def with_headers_for_pch(entries: Sequence[Entry]) -> Iterator[Entry]:
    """The entries, with `-include HEADER` for each header that they only name as precompiled."""
    made_from = {
        e.output: e.source for e in entries if e.output and e.output.suffix in PCH_SUFFIXES
    }
    for entry in entries:
        arguments = [_as_header(argument, entry.folder, made_from) for argument in entry.arguments]
        yield replace(entry, arguments=arguments)


def _as_header(argument: Argument, folder: Path, made_from: Mapping[Path, Path]) -> Argument:
    header = None
    if argument.name == "-include-pch":
        file = (folder / argument.value).resolve()
        beside = file.parent / file.stem
        header = made_from.get(file) or (beside if beside.is_file() else None)
    elif made_from and argument.name == "-include" and not (folder / argument.value).exists():
        # GCC takes HEADER.gch for HEADER, which then need not be there.
        header = made_from.get((folder / f"{argument.value}.gch").resolve())
    return next(parse(["-include", str(header)])) if header else argument
