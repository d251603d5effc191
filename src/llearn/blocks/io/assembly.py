"""Read assembly text or a listing as machine code, whichever syntax it is in."""

import re
from collections.abc import Callable

from llearn.blocks.extract.routine import Routine
from llearn.blocks.io.layout import lay_out
from llearn.blocks.io.markers import marked
from llearn.blocks.io.syntax.gnu import read_gnu
from llearn.blocks.io.syntax.listings import is_listing, read_listing
from llearn.blocks.io.syntax.masm import is_masm, read_masm
from llearn.blocks.io.syntax.nasm import is_nasm, read_nasm
from llearn.blocks.io.syntax.perf import is_perf, read_perf
from llearn.blocks.io.syntax.statements import Source
from llearn.blocks.io.tables import Notes
from llearn.core import Toolchain

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# No other syntax has these, so they settle the matter whatever a comment or a string looks like.
_GNU_DIRECTIVE = re.compile(r"^[ \t]+\.(cfi_startproc|globl|p2align|intel_syntax)\b", re.M)


def read_assembly(text: str, toolchain: Callable[[], Toolchain], notes: Notes) -> list[Routine]:
    """The code of a text. If any of it is marked, only the routines that have regions."""
    source = _read(text)
    notes |= source.notes
    routines = list(lay_out(source, toolchain))
    return marked(routines, notes) or routines


def _read(text: str) -> Source:
    text = _COLOUR.sub("", re.sub(r"\r\n?", "\n", text)).replace("\N{NO-BREAK SPACE}", " ")
    lines = text.split("\n")
    if _GNU_DIRECTIVE.search(text) and "Disassembly of" not in text:
        return read_gnu(text)
    if is_perf(text):
        return read_perf(lines)
    if is_listing(lines):
        return read_listing(lines)
    if is_masm(text):
        return read_masm(text)
    return read_nasm(text) if is_nasm(text) else read_gnu(text)
