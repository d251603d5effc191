"""Render self-contained HTML pages: one template language, one style sheet, inline plots."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
lazy import matplotlib
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import FuncFormatter, NullFormatter

from llearn import __version__
from llearn.core.store.files import printable, write_atomically
from llearn.core.text import harmless

ACCENT, WARM, GREY = "#3b7dd8", "#e0703a", "#858b96"
# Grey reads on a light page and on a dark one.
_PLOT_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "llearn",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.alpha": 0.18,
    "legend.frameon": False,
    "text.parse_math": False,
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "grid.color"], GREY),
    **dict.fromkeys(["xtick.color", "ytick.color"], GREY),
}


class Plot:
    """A figure that a template can hold, as SVG."""

    def __init__(self) -> None:
        self._svg = ""

    def __html__(self) -> str:
        return self._svg

    @contextmanager
    def axes(self, x_label: str, y_label: str, height: float = 2.7) -> Iterator[Axes]:
        """Yield axes to draw on, and render them when the block ends."""
        with matplotlib.rc_context(_PLOT_STYLE):
            figure = Figure((5.2, height), layout="constrained")
            axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
            yield axes
            for axis in (axes.xaxis, axes.yaxis):
                if axis.get_scale() == "log":
                    axis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))
                    axis.set_minor_formatter(NullFormatter())
            text = io.StringIO()
            no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            figure.savefig(text, format="svg", transparent=True, metadata=no_metadata)
        svg = text.getvalue()
        self._svg = re.sub(
            r"font-family: [^;\"]*", "font-family: inherit", svg[svg.index("<svg") :]
        )


def short_number(value: float | None) -> str:
    """Write a figure with about three significant digits: 0.25, 12.3, 1,234 or 56.7M."""
    if value is None:
        return "\N{EN DASH}"
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if abs(value) >= size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def write_page(path: Path, package: str | tuple[str, ...], template: str, **values: object) -> None:
    """Render `templates/TEMPLATE` of a package, or of several. All but plots is escaped."""
    packages = (package,) if isinstance(package, str) else package
    loaders = [jinja2.PackageLoader(name) for name in (*packages, "llearn.core")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "short": short_number,
        "count": "{:,}".format,
        "percent": _percent,
        "change": lambda saving: f"{0 - saving:+.1%}",
        "log": math.log,
        "wrappable": _wrappable,
        "prose": _prose,
    }
    page = environment.get_template(template).render(version=__version__, **values)
    write_atomically(path, harmless(printable(page)).encode())


def _wrappable(name: str) -> Markup:
    """Let a browser break a long path or C++ name after its punctuation."""
    return Markup("<wbr>").join(re.split(r"(?<=[/<(,])|(?<=::)", name))


def _prose(text: str) -> Markup:
    """Escape a sentence, and set what it has between backticks as code."""
    pieces = enumerate(text.split("`"))
    return Markup().join(Markup("<code>%s</code>") % p if n % 2 else p for n, p in pieces)


def _percent(share: float) -> str:
    needs_a_decimal = 0 < share < 0.1 or 0.99 < share < 1
    return f"{share:.1%}" if needs_a_decimal else f"{share:.0%}"
