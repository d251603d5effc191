"""Fit a model to this machine, or to a table of labels."""

import datetime
import re
import shutil
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from llearn.blocks.evaluation.scores import Evaluation, evaluate
from llearn.blocks.fit.gather import gather_blocks
from llearn.blocks.fit.pipeline import Misfit, fit_pipeline
from llearn.blocks.fit.tables import fit_tables
from llearn.blocks.fit.trees import fit_model
from llearn.blocks.io.labels import Labels
from llearn.blocks.measure.machine import Machine
from llearn.blocks.measure.meter import Meter, resuming
from llearn.blocks.model.file import (
    SETTINGS,
    SUFFIX,
    Model,
    Setting,
    find_model,
    fitted_models,
    host_cpu,
    unfitted_model,
    user_models,
)
from llearn.blocks.predict.bounds.analysis import Bound
from llearn.blocks.predict.predictor import predict_blocks
from llearn.core import Jobs, Toolchain, UserError
from llearn.core.jobs import ALL_CORES

MINUTES = 3.0
_BLOCKS_A_MINUTE = 20_000
# The settings take turns, so that each has its share whenever the time runs out.
_TURNS = {
    Setting("distinct", loop=False): 500,
    Setting("distinct", loop=True): 400,
    Setting("bhive", loop=False): 150,
}
_BELOW_ISSUE, _ABOVE_BOUNDS = 0.5, 100
_MOST_SCORED = 5000


@dataclass(frozen=True)
class FitSummary:
    """A model's file, and how it does on a tenth of the labels that it was not fitted on."""

    cpu: str
    path: Path
    labels: int
    impossible: int
    """Labels that were left out, because no such CPU could have given them."""
    held_out: Evaluation


def fit_host(
    toolchain: Toolchain,
    name: str | None = None,
    *,
    binaries: Sequence[Path] = (),
    minutes: float = MINUTES,
    output: Path | None = None,
    seed: int = 0,
    jobs: Jobs = ALL_CORES,
) -> FitSummary:
    """Time single instructions, then blocks of this machine's libraries for up to `minutes`."""
    if not 0 < minutes <= 600:
        raise UserError(f"Cannot measure for {minutes:g} minutes.", "Give --minutes up to 600.")
    name = name or host_cpu()
    path = _destination(name, output)
    machine = Machine.prepare(toolchain)
    model = unfitted_model(machine.cpu, toolchain)
    model = replace(model, pipeline=model.pipeline._replace(issue_width=machine.issue_width))
    blocks = gather_blocks(round(minutes * _BLOCKS_A_MINUTE), binaries, seed, jobs.progress)
    with resuming(machine, path, jobs) as meter:
        labels = _measured(blocks, meter, time.monotonic() + 60 * minutes)
        misfit = Misfit(labels[~labels.held_out()], seed)
        model = fit_pipeline(model, misfit, {"issue_width"})
        model = min(fit_tables(model, meter), model, key=misfit)
        provenance = {
            "labels": "the libraries of the machine that it was fitted on",
            "measured_on": machine.cpu,
            "processor": _processor(),
        }
        model = replace(model, cpu=name, provenance=model.provenance | provenance)
        return _finish(model, labels, {"issue_width"}, path, toolchain, seed, jobs)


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
    """Start from the known CPU whose bounds suit the labels best. `source` is their credit."""
    if len(labels.cpus) > 1:
        cause = f"The labels are from several CPUs: {', '.join(sorted(labels.cpus))}."
        raise UserError(cause, "Fit a model to the rows of each.")
    name = name or next(iter(labels.cpus), output.stem if output else None)
    if not name:
        raise UserError("The labels do not say their CPU.", "Name the model with --cpu.")
    path = _destination(name, output)
    candidates = _starting_points(labels.cpus, name, toolchain)
    model = min(candidates, key=Misfit(labels[~labels.held_out()], seed))
    provenance = {"llvm": model.provenance["llvm"], "llvm_cpu": model.llvm_cpu, "labels": source}
    provenance["measured_on"] = min(labels.cpus, default=None)
    model = replace(model, cpu=name, fitted={}, provenance=provenance)
    return _finish(model, labels, (), path, toolchain, seed, jobs)


def _destination(name: str, output: Path | None) -> Path:
    if not re.fullmatch(r"\w[\w.+-]*", name) or name == "native" or name.endswith(SUFFIX):
        raise UserError(f"{name!r} cannot name a model.", "Use letters, digits and dashes.")
    if output and output.suffix != SUFFIX:
        raise UserError(f"{output} is not the name of a model's file.", f"End it in {SUFFIX}.")
    return output or user_models() / f"{name}{SUFFIX}"


def _measured(blocks: list[bytes], meter: Meter, deadline: float) -> Labels:
    rows = []
    while blocks and time.monotonic() < deadline:
        for setting, count in _TURNS.items():
            turn, blocks = blocks[:count], blocks[count:]
            rows += [
                (each.timed_hex or block.hex(), each.cycles, Setting(setting.memory, each.loop))
                for block, each in zip(turn, meter.measure(turn, setting), strict=True)
                if each.cycles
            ]
    if not rows:
        raise UserError("This machine's libraries gave no blocks.", "Name programs with --binary.")
    codes, cycles, settings = zip(*rows, strict=True)
    numbers = np.array([SETTINGS.index(setting) for setting in settings])
    return Labels(np.array(codes, object), np.array(cycles), numbers)


def _starting_points(cpus: Collection[str], name: str, toolchain: Toolchain) -> list[Model]:
    models = []
    for wanted in (cpus, dict.fromkeys([name, *fitted_models(), host_cpu()])):
        for cpu in wanted:
            try:
                models.append(find_model(cpu, toolchain))
            except UserError:
                continue  # It is a name of the user's own.
        if models:
            break
    return models


def _finish(
    model: Model,
    labels: Labels,
    known: Collection[str],
    path: Path,
    toolchain: Toolchain,
    seed: int,
    jobs: Jobs,
) -> FitSummary:
    jobs.progress("fit", 0, 0)
    possible = labels[_are_possible(labels, model)]
    training, unseen = possible[~possible.held_out()], possible[possible.held_out()]
    model = fit_model(fit_pipeline(model, Misfit(training, seed), known), training, seed)
    provenance = {"rows": len(training), "date": datetime.date.today().isoformat()}
    model = replace(model, provenance=model.provenance | provenance)
    if path.is_file() and path.parent == user_models():
        shutil.copyfile(path, path.with_suffix(".previous"))
    model.save(path)
    scored = unseen[np.random.default_rng(seed).permutation(len(unseen))[:_MOST_SCORED]]
    found = evaluate(scored, model, toolchain, jobs)
    return FitSummary(model.cpu, path, len(training), len(labels) - len(possible), found)


def _are_possible(labels: Labels, model: Model) -> np.ndarray:
    bounds = predict_blocks(labels.hex.tolist(), model).analysis.bounds
    is_slow_enough = labels.cycles > _BELOW_ISSUE * bounds[:, Bound.ISSUE]
    return np.asarray(is_slow_enough & (labels.cycles < _ABOVE_BOUNDS * bounds.max(axis=1)))


def _processor() -> str:
    named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return named[1] if named else ""
