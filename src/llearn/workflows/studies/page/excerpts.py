"""Cut a function's source and its IR out of a corpus, to be shown side by side."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from llearn.core import Module
from llearn.corpus import Corpus
from llearn.corpus.layout import SPLITS
from llearn.workflows.studies.findings import CostedFunction
from llearn.workflows.studies.heat.functions import HotFunction, stem_of
from llearn.workflows.studies.sources import (
    MOST_LINE_CHARACTERS,
    SourceFile,
    SourceLine,
    Sources,
    listing,
    may_show,
)

_MOST_SOURCE_LINES = 250
_MOST_IR_LINES = 250
_LINES_BEFORE, _LINES_AFTER = 2, 2
_INSTRUCTION = re.compile(r"^  [^ \]]", re.M)


@dataclass
class Excerpt:
    """A function as it was written, and as each level compiled it."""

    module: str
    symbol: str
    file: str | None
    line: int | None
    source: list[SourceLine]
    ir: dict[str, str] = field(default_factory=dict)
    """The function's IR by split. A split in which it was always inlined has none."""


@dataclass
class CorpusSurvey:
    """What one pass over a corpus gathers for the report."""

    instructions: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """By split, how many IR instructions each module has."""
    repairs: Counter[str] = field(default_factory=Counter)


def costed_excerpt(function: CostedFunction, module: Module) -> Excerpt:
    """A function's source, with the share of its predicted cycles that each line has."""
    source = []
    if function.file and function.line and may_show(function.file, module):
        spilling = {s.line or 0 for s in function.spills if s.is_loop and s.file == function.file}
        shares = function.line_shares
        numbers = _numbers(function.line, shares)
        source = listing(SourceFile(function.file, module), numbers, shares, spilling)
    return Excerpt(function.module, function.name, function.file, function.line, source)


def sampled_excerpt(function: HotFunction, module: Module, sources: Sources) -> Excerpt:
    """A function's source, with each line's share of its samples. Its places must be known."""
    entry = function.places.get(function.start)
    if not entry or not (file := sources.find(entry[0].file)):
        return Excerpt(module.name, function.symbol, None, None, [])
    shares: dict[int, float] = defaultdict(float)
    total = function.share
    for address, share in function.heat.items():
        stack = function.places.get(address)
        if stack and stack[0].line and stack[0].file == entry[0].file:
            shares[stack[0].line] += share / total
    line = entry[0].line or min(shares, default=1)
    source = listing(file, _numbers(line, shares), shares)
    return Excerpt(module.name, function.symbol, file.path, line, source)


def _numbers(start: int, shares: Mapping[int, float]) -> range:
    """A function's lines or, for a long function, those around its costliest line."""
    first, last = start - _LINES_BEFORE, max([start, *shares]) + _LINES_AFTER
    if last - first > _MOST_SOURCE_LINES:
        first = max(first, max(shares, key=shares.__getitem__) - _MOST_SOURCE_LINES // 2)
    return range(first, min(last, first + _MOST_SOURCE_LINES) + 1)


def survey(corpus: Corpus, excerpts: list[Excerpt]) -> CorpusSurvey:
    """Read a corpus once, for its sizes and to give some excerpts their IR."""
    surveyed = CorpusSurvey()
    wanted = defaultdict(list)
    for excerpt in excerpts:
        wanted[excerpt.module].append(excerpt)
    for split in SPLITS:
        for row in corpus.pairs(split, ["module", "IR_Original", "repairs"]):
            surveyed.instructions[split].append(len(_INSTRUCTION.findall(row["IR_Original"])))
            if split == SPLITS[0]:  # Both splits list the same repairs.
                surveyed.repairs.update(row["repairs"])
            for excerpt in wanted.get(row["module"], []):
                names = dict.fromkeys([excerpt.symbol, stem_of(excerpt.symbol)])
                if ir := "".join(_definition(row["IR_Original"], name) for name in names):
                    excerpt.ir[split] = ir
    return surveyed


def _definition(ir: str, name: str) -> str:
    definition = re.search(rf'^define [^@\n]*@"?{re.escape(name)}"?\(.*?^}}$', ir, re.M | re.S)
    lines = (
        [line[:MOST_LINE_CHARACTERS] for line in definition[0].split("\n")] if definition else []
    )
    if (more := len(lines) - _MOST_IR_LINES) > 0:
        lines[_MOST_IR_LINES:] = [f"; {more:,} more lines are in the corpus"]
    return "\n".join(lines)
