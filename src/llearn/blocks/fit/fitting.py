"""Fit a model to this machine, or to a table of labels."""

import datetime
import functools
import math
import operator
import re
import shutil
import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from llearn.blocks.evaluation.scores import Evaluation, evaluate
from llearn.blocks.extract.extraction import is_binary
from llearn.blocks.fit.gather import gather_blocks, gather_paths
from llearn.blocks.fit.pipeline import BoundsLoss, fit_pipeline
from llearn.blocks.fit.probes import Probe, probes_for
from llearn.blocks.fit.tables import TimedProbes, fit_tables, time_probes
from llearn.blocks.fit.trees import fit_model
from llearn.blocks.io.labels import Labels
from llearn.blocks.measure.machine import Machine, too_noisy
from llearn.blocks.measure.meter import Meter, resuming
from llearn.blocks.model.catalog import (
    find_model,
    fitted_models,
    host_cpu,
    unfitted_model,
    user_models,
)
from llearn.blocks.model.correction import SETTINGS, Setting
from llearn.blocks.model.file import SUFFIX, Model
from llearn.blocks.predict.bounds.analysis import Bound
from llearn.blocks.predict.bounds.timing import forms_of
from llearn.blocks.predict.predictor import predict_blocks
from llearn.blocks.x86.decoder import Decoder
from llearn.core import Jobs, Toolchain, UserError
from llearn.core.jobs import ALL_CORES

MINUTES = 3.0
_QUICK_MINUTES, _QUICK_PROBING_SECONDS = 0.25, 10
_SHARE_FOR_PATHS = 0.15
_PATIENCE_SECONDS = 120
_BLOCKS_A_MINUTE, _PATHS_A_MINUTE = 20_000, 1000
# The settings take turns, so that each has its share whenever the time runs out.
_BLOCKS_PER_TURN = {
    Setting("distinct", loop=False): 500,
    Setting("distinct", loop=True): 400,
    Setting("bhive", loop=False): 150,
}
_LEAST_SHARE_OF_ISSUE_BOUND, _MOST_TIMES_LARGEST_BOUND = 0.5, 100
_MOST_SCORED = 5000


@dataclass(frozen=True)
class FitSummary:
    """A fitted model's file, and its scores on the held-out tenth of the labels."""

    cpu: str
    path: Path
    labels: int
    impossible: int
    """How many labels were left out because no such CPU could have given them."""
    held_out: Evaluation
    notes: Sequence[str] = ()


def fit_host(
    toolchain: Toolchain,
    name: str | None = None,
    *,
    binaries: Sequence[Path] = (),
    minutes: float = MINUTES,
    quick: bool = False,
    output: Path | None = None,
    seed: int = 0,
    jobs: Jobs = ALL_CORES,
) -> FitSummary:
    """Fit a model to this machine.

    It measures blocks of `binaries` and of the system's libraries for up to `minutes`, and then
    each form of instruction on its own. A `quick` fit measures fewer blocks, and only their forms.
    """
    if not 0 < minutes <= 600:
        raise UserError(f"Cannot measure for {minutes:g} minutes.", "Give --minutes up to 600.")
    name = name or host_cpu()
    path = _destination(name, output)
    minutes = min(minutes, _QUICK_MINUTES) if quick else minutes
    machine = Machine.prepare(toolchain) if quick else Machine.prepare(toolchain, _PATIENCE_SECONDS)
    model = unfitted_model(machine.cpu, toolchain)
    if model.core.name == "other":  # LLVM's dispatch width is only a guess at the real one.
        model = replace(model, pipeline=model.pipeline._replace(issue_width=machine.issue_width))
    blocks = gather_blocks(round(minutes * _BLOCKS_A_MINUTE), binaries, seed, jobs.progress)
    paths = gather_paths(round(minutes * _PATHS_A_MINUTE), binaries, seed)
    with resuming(machine, path, jobs) as meter:
        until = time.monotonic() + 60 * minutes * _SHARE_FOR_PATHS
        labels = measured_labels(paths, meter, Setting("distinct", loop=True), until)
        labels += _measure_in_turns(blocks, meter, time.monotonic() + 60 * minutes)
        chosen = probes_for(model.schedule)
        if quick:
            timed = time_probes(_in_use(chosen, labels), meter, _QUICK_PROBING_SECONDS)
        else:
            timed = time_probes(chosen, meter)
        jobs.progress("fit", 0, 0)
        model = fit_to_measurements(model, labels, timed, seed)
        provenance = {
            "labels": "the libraries of the machine that it was fitted on",
            "measured_on": machine.cpu,
            "processor": _processor(),
        }
        model = replace(model, cpu=name, provenance=model.provenance | provenance)
        summary = _finish(model, labels, path, toolchain, seed, jobs)
    return replace(summary, notes=machine.notes())


def fit_to_measurements(model: Model, labels: Labels, timed: TimedProbes, seed: int) -> Model:
    """Fit the tables, the pipeline and the trees to blocks and probes from one machine."""
    training = labels[_are_possible(labels, model) & ~labels.held_out()]
    loss = BoundsLoss(training, seed)
    # What a probe says of its form depends on the pipeline, so the tables are fitted once more.
    pipeline = fit_pipeline(fit_tables(model, timed), loss, {"issue_width"}).pipeline
    model = fit_tables(replace(model, pipeline=pipeline), timed)
    return fit_model(model, training + timed.labels(), seed)


def fit_labels(
    labels: Labels,
    toolchain: Toolchain,
    name: str | None = None,
    *,
    source: str = "a table",
    output: Path | None = None,
    seed: int = 0,
    jobs: Jobs = ALL_CORES,
) -> FitSummary:
    """Fit a model to labels, starting from the known CPU whose bounds are closest to them.

    `source` says where the labels are from, and is recorded in the model.
    """
    if len(labels.cpus) > 1:
        cause = f"The labels are from several CPUs: {', '.join(sorted(labels.cpus))}."
        raise UserError(cause, "Fit a model to the rows of each.")
    measured_on = next(iter(labels.cpus), None)
    name = name or measured_on or (output.stem if output else None)
    if not name:
        raise UserError("The labels do not say their CPU.", "Name the model with --cpu.")
    path = _destination(name, output)
    candidates = _starting_points(labels.cpus, name, toolchain)
    model = min(candidates, key=BoundsLoss(labels[~labels.held_out()], seed))
    provenance = {
        "llvm": model.provenance["llvm"],
        "llvm_cpu": model.llvm_cpu,
        "labels": source,
        "measured_on": measured_on,
    }
    model = replace(model, cpu=name, fitted={}, provenance=provenance)
    jobs.progress("fit", 0, 0)
    training = labels[_are_possible(labels, model) & ~labels.held_out()]
    model = fit_model(fit_pipeline(model, BoundsLoss(training, seed)), training, seed)
    return _finish(model, labels, path, toolchain, seed, jobs)


def sort_inputs(path: Path | None, binaries: list[Path]) -> tuple[Path | None, list[Path]]:
    """Give the table of labels, if any, and the binaries to measure. `path` may be either."""
    if path and is_binary(path):
        return None, [path, *binaries]
    if path and binaries:
        raise UserError("With labels, nothing is measured.", "Drop --binary or the labels.")
    return path, binaries


def _destination(name: str, output: Path | None) -> Path:
    """Check a model's name, and give the file to write it to."""
    if not re.fullmatch(r"\w[\w.+-]*", name) or name == "native" or name.endswith(SUFFIX):
        raise UserError(f"{name!r} cannot name a model.", "Use letters, digits and dashes.")
    if output and output.suffix != SUFFIX:
        raise UserError(f"{output} is not the name of a model's file.", f"End it in {SUFFIX}.")
    return output or user_models() / f"{name}{SUFFIX}"


def measured_labels(
    blocks: list[bytes], meter: Meter, setting: Setting, until: float = math.inf
) -> Labels:
    """Measure blocks, and give those that ran as labels."""
    pairs = zip(blocks, meter.measure(blocks, setting, until=until), strict=True)
    timed = [(found.timed_hex or block.hex(), found) for block, found in pairs if found.cycles]
    # A block that ends in a backward branch ran as a loop in any setting.
    settings = [SETTINGS.index(setting._replace(loop=found.loop)) for _, found in timed]
    return Labels(
        np.array([code for code, _ in timed], object),
        np.array([found.cycles for _, found in timed], np.float64),
        np.array(settings, np.int64),
    )


def _measure_in_turns(blocks: list[bytes], meter: Meter, deadline: float) -> Labels:
    turns: list[Labels] = []
    while blocks and time.monotonic() < deadline:
        for setting, count in _BLOCKS_PER_TURN.items():
            turn, blocks = blocks[:count], blocks[count:]
            turns.append(measured_labels(turn, meter, setting, deadline))
    if turns and not any(turns):
        raise too_noisy()
    if not turns:
        raise UserError("This machine's libraries gave no blocks.", "Name programs with --binary.")
    return functools.reduce(operator.add, turns)


def _in_use(chosen: list[Probe], labels: Labels) -> list[Probe]:
    """The probes of the forms that some blocks have, the most frequent first."""
    decoded = Decoder(use_common=False).decode(labels.code())
    uses = Counter(forms_of(decoded.templates)[decoded.instructions["template"]].tolist())
    return sorted((probe for probe in chosen if uses[probe.form]), key=lambda p: -uses[p.form])


def _starting_points(cpus: Collection[str], name: str, toolchain: Toolchain) -> list[Model]:
    """The model of the CPU that the labels name or, failing that, every model that is at hand."""
    models = []
    for wanted in (cpus, dict.fromkeys([name, *fitted_models(), host_cpu()])):
        for cpu in wanted:
            try:
                models.append(find_model(cpu, toolchain))
            except UserError:
                continue  # The name is one that the user made up.
        if models:
            break
    return models


def _finish(
    model: Model,
    labels: Labels,
    path: Path,
    toolchain: Toolchain,
    seed: int,
    jobs: Jobs,
) -> FitSummary:
    """Save a model, and score it on the labels that it was not fitted on."""
    possible = labels[_are_possible(labels, model)]
    training, unseen = possible[~possible.held_out()], possible[possible.held_out()]
    provenance = {"rows": len(training), "date": datetime.date.today().isoformat()}
    model = replace(model, provenance=model.provenance | provenance)
    if path.is_file() and path.parent == user_models():
        shutil.copyfile(path, path.with_suffix(".previous"))
    model.save(path)
    scored = unseen[np.random.default_rng(seed).permutation(len(unseen))[:_MOST_SCORED]]
    evaluation = evaluate(scored, model, toolchain, jobs)
    return FitSummary(model.cpu, path, len(training), len(labels) - len(possible), evaluation)


def _are_possible(labels: Labels, model: Model) -> np.ndarray:
    """A mask of the labels that are neither far below the issue bound nor far above all bounds."""
    bounds = predict_blocks(labels.hex.tolist(), model).analysis.bounds
    is_slow_enough = labels.cycles > _LEAST_SHARE_OF_ISSUE_BOUND * bounds[:, Bound.ISSUE]
    return np.asarray(
        is_slow_enough & (labels.cycles < _MOST_TIMES_LARGEST_BOUND * bounds.max(axis=1))
    )


def _processor() -> str:
    named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return named[1] if named else ""
