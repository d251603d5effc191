"""The page that a study writes. Its lists have fixed lengths, so it is small for any project."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from llearn.blocks import Model
from llearn.core import Failure, Project, Toolchain
from llearn.core.report import ACCENT, GREY, WARM, Plot, write_page
from llearn.corpus import Corpus, CorpusSummary
from llearn.corpus.layout import SIZE, SPEED
from llearn.corpus.rows.privacy import Redactor
from llearn.policy.compile.units import modules_for
from llearn.policy.evaluate.comparison import CAPTIONS
from llearn.policy.pages import curve_plot
from llearn.policy.tune import TuneSummary
from llearn.workflows.studies.findings import Findings
from llearn.workflows.studies.page.excerpts import CorpusSurvey, Excerpt, costed_excerpt, survey
from llearn.workflows.studies.timing import Timing

_MOST_POINTS = 1500
# A page gets passed around, and the command that it shows may have a password in it.
_SECRET_NAME = r"(?:token|secret|passw(?:or)?d|key|authorization)[\w-]*"
_SECRET = re.compile(
    rf"(?i)({_SECRET_NAME}(?:=|:\s*(?:bearer\s+)?)|(?<!\S)-[\w-]*{_SECRET_NAME}\s+)"
    r"""(?:'[^']*'|"[^"]*"|\S)+"""
)


@dataclass(frozen=True)
class Report:
    """All that goes on the page."""

    project: Project
    corpus: CorpusSummary
    findings: Findings
    functions: int
    timing: Timing
    tuned: TuneSummary | None
    failures: list[Failure]
    notes: tuple[str, ...]
    model: Model | None
    """None if no block was costed."""

    def write(self, path: Path, toolchain: Toolchain) -> None:
        project, findings, tuned = self.project, self.findings, self.tuned
        excerpts = self._excerpts()
        surveyed = survey(Corpus(self.corpus.folder), list(excerpts.values()))
        listed = findings.costliest_functions + findings.worst_spillers
        symbols = {symbol for _, symbol in excerpts} | {function.name for function in listed}
        symbols |= {block.function for block in findings.costliest_blocks} | findings.size.symbols
        tuned_modules = modules_for(project, tuned.comparison.goal) if tuned else []
        redact = Redactor(Path("/"), toolchain.prefix)
        speed = tuned.speed if tuned else None

        def safe(text: str) -> str:
            return redact(_SECRET.sub(r"\1…", text))

        write_page(
            path,
            ("llearn.workflows", "llearn.policy"),
            "study.html",
            name=project.name,
            modules=len(project.modules),
            functions=self.functions,
            levels=sorted({module.with_default_level().level or "" for module in project.modules}),
            llvm=toolchain.version,
            cpu=self.model and self.model.cpu,
            notes=[safe(note) for note in self.notes],
            command=safe(self.timing.run.command) if self.timing.run else "",
            timing=self.timing,
            tuned=tuned and tuned.comparison,
            speed=speed,
            timed_builds=[tuple(map(safe, row)) for row in speed.timed_builds()] if speed else [],
            sentences=list(map(safe, speed.sentences())) if speed else [],
            tuned_levels=sorted({module.level or "" for module in tuned_modules}),
            captions=CAPTIONS,
            tuning_plot=curve_plot(tuned.curve if tuned else [], "round of the search"),
            pairs=self.corpus.pairs,
            failures=_by_cause(self.failures),
            findings=findings,
            bottlenecks=sorted(findings.bottleneck_shares.items(), key=lambda item: -item[1])[:8],
            survey=surveyed,
            excerpts=excerpts.values(),
            anchors={key: f"function-{number}" for number, key in enumerate(excerpts, 1)},
            names=toolchain.demangle(sorted(symbols)),
            cost_plot=_cost_plot(findings.function_costs if findings.ranking == "guess" else []),
            spill_plot=_spill_plot(findings.spill_points),
            size_plot=_size_plot(surveyed),
        )

    def _excerpts(self) -> dict[tuple[str, str], Excerpt]:
        """Those of the ranked functions, and then of those that spill most."""
        modules = {module.name: module for module in self.project.modules}
        excerpts = [*self.timing.excerpts]
        excerpts += (costed_excerpt(f, modules[f.module]) for f in self.findings.worst_spillers)
        distinct: dict[tuple[str, str], Excerpt] = {}
        for excerpt in excerpts:
            distinct.setdefault((excerpt.module, excerpt.symbol), excerpt)
        return distinct


def _by_cause(failures: list[Failure]) -> list[tuple[tuple[str, str], list[Failure]]]:
    groups = defaultdict(list)
    for failure in failures:
        groups[failure.stage, failure.reason].append(failure)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _cost_plot(costs: list[float]) -> Plot | None:
    if not costs:
        return None
    low, high = math.floor(math.log10(min(costs))), math.floor(math.log10(max(costs))) + 1
    plot = Plot()
    with plot.axes("estimated cycles in one call", "functions") as axes:
        edges = np.logspace(low, high, 4 * (high - low) + 1).tolist()
        axes.hist(costs, edges, color=ACCENT, rwidth=0.88)
        axes.set_xscale("log")
        axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return plot


def _spill_plot(points: list[tuple[int, float]]) -> Plot | None:
    plotted = _thinned([(size, executed) for size, executed in points if size and executed])
    if not plotted:
        return None
    plot = Plot()
    with plot.axes("bytes of code", "spills and reloads run in one call") as axes:
        axes.loglog(*zip(*plotted, strict=True), "o", color=WARM, alpha=0.65, markersize=4)
    return plot


def _size_plot(surveyed: CorpusSurvey) -> Plot | None:
    both = zip(surveyed.instructions[SPEED], surveyed.instructions[SIZE], strict=True)
    plotted = _thinned([(speed, size / speed) for speed, size in both if speed])
    if not plotted:
        return None
    plot = Plot()
    with plot.axes("IR instructions at -O3", "-Oz over -O3") as axes:
        axes.axhline(1, color=GREY, linewidth=0.8)
        axes.semilogx(*zip(*plotted, strict=True), "o", color=ACCENT, alpha=0.65, markersize=4)
        axes.set_ylim(bottom=0)
    return plot


def _thinned(points: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """Sample the points evenly if there are too many to plot, keeping the highest."""
    return sorted(points, key=lambda point: -point[1])[:: len(points) // _MOST_POINTS + 1]
