"""Plot a training log."""

from pathlib import Path

import numpy as np

from llearn.core.report import ACCENT, Plot, write_page
from llearn.policy.observe.logs.log import Log

_BINS, _MOST_FUNCTIONS = 30, 100
_WIDE_RANGE = 1000


def write_log_page(log: Log, name: str, path: Path) -> None:
    """Write an HTML page with the functions, and a histogram of each tensor that varies."""
    plots = []
    for tensor in log.ranges():
        values = log.column(tensor).astype(np.float64)
        values = values[np.isfinite(values)]
        if not len(values) or values.min() == values.max():
            continue
        is_wide = values.min() >= 0 and values.max() > _WIDE_RANGE * np.median(values[values > 0])
        plots.append(Plot())
        with plots[-1].axes(f"log10 of 1 + {tensor}" if is_wide else tensor, "values", 1.9) as axes:
            axes.hist(np.log10(1 + values) if is_wide else values, _BINS, color=ACCENT)
    functions = sorted(log.functions, key=lambda f: (-(f.reward or 0), -len(f)))[:_MOST_FUNCTIONS]
    write_page(
        path, "llearn.policy", "log.html", name=name, log=log, functions=functions, plots=plots
    )
