"""Write the HTML pages of `tune`, `train` and `eval`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from llearn.core import Toolchain
from llearn.core.report import ACCENT, Plot, write_page
from llearn.policy.evaluate.comparison import CAPTIONS, Comparison, FunctionChange
from llearn.policy.learn.training import TrainSummary
from llearn.policy.speed.result import SpeedResult

_MOST_FUNCTIONS = 200


def write_comparisons(
    comparisons: Sequence[Comparison], path: Path, toolchain: Toolchain, curve: Sequence[float] = ()
) -> None:
    """Write a page with each project's totals, the functions that changed most, and any curve."""
    parts = [(comparison, _most_changed(comparison)) for comparison in comparisons]
    symbols = [function.name for _, shown in parts for function in shown]
    symbols += [frame.function for each in comparisons for frame in each.worst_frames or ()]
    names = toolchain.demangle(symbols)
    values = {"parts": parts, "names": names, "captions": CAPTIONS}
    write_page(path, "llearn.policy", "comparison.html", plot=curve_plot(curve, "round"), **values)


def write_speed(project: str, result: SpeedResult, path: Path, curve: Sequence[float]) -> None:
    """Write a page with what tuning against the clock found."""
    plot = curve_plot(curve, "round")
    write_page(path, "llearn.policy", "speed.html", project=project, speed=result, plot=plot)


def write_training(summary: TrainSummary, path: Path) -> None:
    """Write a page with the learning curve."""
    plot = curve_plot(summary.curve, "project" if summary.goal == "size" else "generation")
    write_page(path, "llearn.policy", "training.html", summary=summary, plot=plot)


def curve_plot(savings: Sequence[float], step: str) -> Plot:
    """Plot the saving after each step. Without any, the plot is empty."""
    plot = Plot()
    if savings:
        with plot.axes(step, "saving, %") as axes:
            axes.plot(range(1, len(savings) + 1), 100 * np.array(savings), ".-", color=ACCENT)
    return plot


def _most_changed(comparison: Comparison) -> list[FunctionChange]:
    def change(function: FunctionChange) -> float:
        if comparison.goal == "size":
            pair = function.allocated or function.text
        elif function.spills and function.spill_cost:
            pair = function.spill_cost
        else:
            return 0
        return abs(pair.before - pair.after)

    return sorted(filter(change, comparison.functions), key=change, reverse=True)[:_MOST_FUNCTIONS]
