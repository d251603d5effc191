"""Cut a function's source and its IR out of a corpus, to be shown side by side."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from llearn.core import Module, Project
from llearn.core.project.reach import Reach
from llearn.corpus import Corpus
from llearn.corpus.layout import SPLITS
from llearn.workflows.studies.findings import CostedFunction

_MOST_SOURCE_LINES = 250
_MOST_IR_LINES = 250
_MOST_LINE_CHARACTERS = 240
_LINES_BEFORE, _LINES_AFTER = 2, 2
_INSTRUCTION = re.compile(r"^  [^ \]]", re.M)


@dataclass(frozen=True)
class SourceLine:
    """One line, with the share of its function's cycles that it accounts for."""

    number: int
    text: str
    share: float
    spills: bool


@dataclass
class Excerpt:
    """A function as it was written, and as each level compiled it."""

    function: CostedFunction
    source: list[SourceLine]
    ir: dict[str, str] = field(default_factory=dict)
    """The function's IR by split. A split in which it was always inlined has none."""


@dataclass
class CorpusSurvey:
    """What one pass over a corpus gathers for the report."""

    excerpts: list[Excerpt]
    instructions: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """By split, how many IR instructions each module has."""
    repairs: Counter[str] = field(default_factory=Counter)


def survey(corpus: Corpus, project: Project, functions: list[CostedFunction]) -> CorpusSurvey:
    """Read a corpus once, for its sizes and for the given functions."""
    modules = {module.name: module for module in project.modules}
    surveyed = CorpusSurvey(
        [
            Excerpt(function, _source_of(function, modules[function.module]))
            for function in functions
        ]
    )
    wanted = defaultdict(list)
    for excerpt in surveyed.excerpts:
        wanted[excerpt.function.module].append(excerpt)
    for split in SPLITS:
        for row in corpus.pairs(split, ["module", "IR_Original", "repairs"]):
            surveyed.instructions[split].append(len(_INSTRUCTION.findall(row["IR_Original"])))
            if split == SPLITS[0]:  # Both splits list the same repairs.
                surveyed.repairs.update(row["repairs"])
            for excerpt in wanted.get(row["module"], []):
                if ir := _definition(row["IR_Original"], excerpt.function.name):
                    excerpt.ir[split] = ir
    return surveyed


def _definition(ir: str, name: str) -> str:
    definition = re.search(rf'^define [^@\n]*@"?{re.escape(name)}"?\(.*?^}}$', ir, re.M | re.S)
    lines = (
        [line[:_MOST_LINE_CHARACTERS] for line in definition[0].split("\n")] if definition else []
    )
    if (more := len(lines) - _MOST_IR_LINES) > 0:
        lines[_MOST_IR_LINES:] = [f"; {more:,} more lines are in the corpus"]
    return "\n".join(lines)


def _source_of(function: CostedFunction, module: Module) -> list[SourceLine]:
    """A function's source lines or, for a long function, those around its costliest line."""
    if not function.file or not function.line:
        return []
    # `#line` can name any file, and a report gets passed around.
    is_in_project = Reach().allows((module.root / function.file).resolve(), module.root)
    if not (is_in_project and module.can_read(function.file)):
        return []
    lines = re.split(
        r"\r\n?|\n", module.read(function.file).decode("utf-8-sig", "backslashreplace")
    )
    costs = function.line_costs or {function.line: 0}
    first, last = function.line - _LINES_BEFORE, max(function.line, *costs) + _LINES_AFTER
    if last - first > _MOST_SOURCE_LINES:
        first = max(first, max(costs, key=costs.__getitem__) - _MOST_SOURCE_LINES // 2)
    spilling_loops = {s.line for s in function.spills if s.is_loop and s.file == function.file}
    return [
        SourceLine(
            number,
            lines[number - 1][:_MOST_LINE_CHARACTERS],
            costs.get(number, 0) / (function.cost or 1),
            number in spilling_loops,
        )
        for number in range(max(first, 1), min(last, first + _MOST_SOURCE_LINES, len(lines)) + 1)
    ]
