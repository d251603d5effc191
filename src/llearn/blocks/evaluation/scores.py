"""Score predictions against measured blocks."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
lazy from scipy.stats import kendalltau

from llearn.blocks.evaluation.mca import mca_cycles
from llearn.blocks.io.labels import Labels
from llearn.blocks.model.correction import SETTINGS
from llearn.blocks.model.file import Model
from llearn.blocks.predict.bounds.analysis import Bound, Count
from llearn.blocks.predict.bounds.events import Event
from llearn.blocks.predict.predictor import Predictions, Predictor
from llearn.core import Jobs, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.kernel import Array
lazy from llearn.core.report import ACCENT, GREY, WARM, Plot, write_page

OURS, MCA = "llearn", "llvm-mca"
_MOST_POINTS = 4000
_LENGTHS = (1, 2, 5, 10, 25)


@dataclass(frozen=True)
class Accuracy:
    """How close one tool's predictions are to some labels."""

    rows: int
    mape: float
    """The mean absolute percentage error."""
    tau: float | None
    """Kendall's rank correlation. None if the predictions or the labels are all equal."""


@dataclass(frozen=True)
class Evaluation:
    """Each tool's scores, on the rows that all of them answered."""

    cpu: str
    unanswered: dict[str, int]
    overall: dict[str, Accuracy]
    by_kind: dict[str, dict[str, Accuracy]]
    inside_interval: float | None
    """The share of the labels that lie within llearn's 90% interval."""
    notes: tuple[str, ...]
    measured: Array
    predicted: dict[str, Array]

    def figures(self) -> dict[str, object]:
        """The fields that `--json` prints: all but the arrays of cycles."""
        return {k: v for k, v in vars(self).items() if k not in ("measured", "predicted")}


def evaluate(
    labels: Labels, model: Model, toolchain: Toolchain | None = None, jobs: Jobs = ALL_CORES
) -> Evaluation:
    """Score a model, each row in the setting of its label. With a toolchain, score llvm-mca too."""
    ours, inside = np.empty(len(labels)), np.full(len(labels), np.nan)
    by_setting: dict[str, Array] = {}
    kinds: dict[str, Array] = {}
    for setting in labels.settings():
        rows = labels.setting == SETTINGS.index(setting)
        predictor = Predictor(model, memory=setting.memory, loop=setting.loop)
        predictions = predictor.predict(predictor.decode(labels[rows].code()))
        ours[rows] = predictions.cycles
        low, high = predictions.interval.T
        measured = labels.cycles[rows]
        inside[rows] = np.where(np.isnan(low), np.nan, (low <= measured) & (measured <= high))
        by_setting[str(setting).replace(",", " memory, ")] = rows
        for kind, members in _kinds(predictions).items():
            kinds.setdefault(kind, np.zeros(len(labels), np.bool_))[rows] = members
    predicted = {OURS: ours}
    if toolchain:
        predicted[MCA] = mca_cycles(labels.code(), model.llvm_cpu, toolchain, jobs)
    common = np.asarray(np.isfinite(list(predicted.values())).all(axis=0))
    if not common.any():
        raise UserError(f"None of the blocks runs on {model.cpu}.", "Name the labels' CPU.")

    def scores(rows: Array) -> dict[str, Accuracy]:
        return {
            tool: score(cycles[rows], labels.cycles[rows]) for tool, cycles in predicted.items()
        }

    answered = {kind: rows & common for kind, rows in (by_setting | kinds).items()}
    return Evaluation(
        cpu=model.cpu,
        unanswered={tool: int(np.isnan(cycles).sum()) for tool, cycles in predicted.items()},
        overall=scores(common),
        by_kind={kind: scores(rows) for kind, rows in answered.items() if rows.any()},
        inside_interval=None if np.isnan(inside).all() else float(np.nanmean(inside)),
        notes=_notes(labels, model),
        measured=labels.cycles[common],
        predicted={tool: cycles[common] for tool, cycles in predicted.items()},
    )


def write_evaluation(evaluation: Evaluation, path: Path) -> None:
    """Write the scores as an HTML page, with each tool's predictions plotted against the labels."""
    measured = evaluation.measured
    step = len(measured) // _MOST_POINTS + 1
    span = (measured.min() / 2, measured.max() * 2)
    plots = []
    for (tool, cycles), colour in zip(evaluation.predicted.items(), (ACCENT, WARM), strict=False):
        plot = Plot()
        with plot.axes("measured cycles per iteration", f"{tool}'s prediction", 4.4) as axes:
            axes.loglog(
                measured[::step], cycles[::step], ".", color=colour, alpha=0.3, markersize=3
            )
            axes.plot(span, span, color=GREY, linewidth=0.7)
            axes.set(xlim=span, ylim=span)
        plots.append(plot)
    write_page(path, "llearn.blocks", "evaluation.html", evaluation=evaluation, plots=plots)


def _notes(labels: Labels, model: Model) -> tuple[str, ...]:
    """Warn if the labels are from another CPU, or may be the ones that the model was fitted on."""
    if others := labels.cpus - {model.cpu, model.llvm_cpu}:
        return (f"The labels are from {', '.join(sorted(others))}, and the model is not.",)
    if "labels" not in model.provenance or labels.held_out().all():
        return ()
    return (
        f"The model was fitted on labels from {model.provenance['labels']}. "
        "If these are the same, --held-out scores only the blocks that it has not seen.",
    )


def score(predicted: Array, measured: Array) -> Accuracy:
    """Score predicted cycles against measured ones."""
    varied = len(np.unique(predicted)) > 1 and len(np.unique(measured)) > 1
    tau = float(kendalltau(predicted, measured).statistic) if varied else None
    return Accuracy(len(measured), float(100 * np.mean(np.abs(predicted / measured - 1))), tau)


def _kinds(predictions: Predictions) -> dict[str, Array]:
    """The kinds of block that get a score of their own, each as a mask of rows."""
    analysis = predictions.analysis
    length, bottleneck = analysis.counts[:, Count.INSTRUCTIONS], analysis.bounds.argmax(axis=1)
    touches_memory = analysis.counts[:, [Count.LOADS, Count.STORES]].any(axis=1)
    return {
        "1 instruction": length == 1,
        **{
            f"{low} to {high - 1} instructions": (low <= length) & (length < high)
            for low, high in itertools.pairwise(_LENGTHS[1:])
        },
        f"{_LENGTHS[-1]} or more instructions": length >= _LENGTHS[-1],
        "registers only": ~touches_memory,
        "loads or stores": touches_memory,
        "a load from a recent store": analysis.events[:, Event.FORWARD_DISTANCE] > 0,
        **{f"bound by {bound.name.lower()}": bottleneck == bound for bound in Bound},
    }
