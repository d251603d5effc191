import json
import os
import platform
import random
import subprocess
import sys
from dataclasses import replace

import iced_x86 as iced
import numpy as np
import pytest

from llearn.blocks import Model, find_model, predict_blocks
from llearn.blocks.fit.gather import gather_blocks
from llearn.blocks.fit.probes import probes
from llearn.blocks.fit.tables import TimedProbes, fit_tables, time_probes
from llearn.blocks.measure.machine import TOO_NOISY
from llearn.blocks.measure.meter import Meter
from llearn.blocks.model.catalog import host_cpu, model_from_tables, unfitted_model

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


@pytest.fixture(scope="module")
def blocks():
    return gather_blocks(1500, [], 0, lambda *_: None)


def test_gathered_blocks_are_distinct_and_repeatable(blocks):
    assert len(set(blocks)) == 1500
    assert blocks == gather_blocks(1500, [], 0, lambda *_: None)


@pytest.mark.slow
def test_labels_are_fitted_in_spite_of_impossible_ones(llearn, blocks, toolchain, tmp_path):
    truth = predict_blocks(blocks, "ivybridge", memory="bhive").analysis.bounds.max(axis=1) * 130
    generator = random.Random(0)
    wild = [generator.choice([0.01, 1e9]) if generator.random() < 0.2 else None for _ in blocks]
    rows = [f"{b.hex()},{w or cycles}" for b, cycles, w in zip(blocks, truth, wild, strict=True)]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    home = {"XDG_DATA_HOME": str(tmp_path), "LLEARN_LLVM": str(toolchain.prefix)}
    assert "--cpu" in llearn("blocks", "fit", tmp_path / "labels.csv", status=2, **home).stderr
    fit = ("blocks", "fit", tmp_path / "labels.csv", "--cpu", "mine", "--json")
    summary = json.loads(llearn(*fit, **home).stdout)
    assert summary["impossible"] >= sum(map(bool, wild)) - 20
    assert summary["held_out"]["overall"]["llearn"]["mape"] < 8
    told = llearn(
        "blocks", "predict", "480fafc0" * 2, "--cpu=mine", "--memory=bhive", "--json", **home
    )
    assert json.loads(told.stdout)["blocks"][0]["cycles_per_iteration"] == pytest.approx(7.8, 0.2)


def test_a_model_of_this_cpu_becomes_the_default_under_any_name(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    model = find_model("haswell")
    for name, cpu in (("mine", host_cpu()), ("theirs", "elsewhere")):
        fitted = replace(model, cpu=name, provenance=model.provenance | {"measured_on": cpu})
        fitted.save(tmp_path / f"llearn/models/{name}.safetensors")
    assert find_model().cpu == find_model("native").cpu == "mine"


def test_measuring_puts_wrong_tables_right(toolchain, machine):
    model = unfitted_model(host_cpu(), toolchain)
    form, wrong = 2 * iced.Code.IMUL_R64_RM64, model.schedule.copy()
    wrong.latency[form], wrong.usage[form] = 20, 9 * wrong.usage[form]
    timed = time_probes([probe for probe in probes() if probe.form == form], Meter(machine))
    if len(timed.labels()) < 4:
        pytest.skip(TOO_NOISY)
    right = fit_tables(replace(model, schedule=wrong), timed).schedule
    assert 2 <= right.latency[form] <= 6
    assert right.cycles()[form] <= 2


def test_tables_are_recovered_from_the_times_of_their_probes(toolchain):
    """The probes' times here are Skylake's bounds, and the fit starts from Haswell's tables."""
    truth = replace(model_from_tables("skylake", toolchain), shared={})
    start = replace(truth, schedule=model_from_tables("haswell", toolchain).schedule)
    chosen = [probe for probe in probes() if start.schedule.latency[probe.form] >= 0][::5]

    def times(model, kind, loop):
        blocks = [getattr(probe, kind) or b"" for probe in chosen]
        return predict_blocks(blocks, model, loop=loop).cycles.astype(float)

    kinds = (("alone", False), ("chain", False), ("burst", True))
    timed = TimedProbes(chosen, *(times(truth, *kind) for kind in kinds))

    def share_right(model):
        ratios = np.concatenate([times(model, *k) / times(truth, *k) for k in kinds[1:]])
        return np.mean(abs(ratios[~np.isnan(ratios)] - 1) < 0.15)

    assert share_right(start) < 0.8
    assert share_right(fit_tables(start, timed)) > 0.95


@pytest.mark.slow
def test_a_model_is_fitted_to_this_machine(toolchain, noise, tmp_path):
    path, data_home = tmp_path / "lab.safetensors", tmp_path / "data"
    fit = ["blocks", "fit", "--quick", "--minutes=0.05", "--cpu=lab", "--json", "-o", path]
    env = os.environ | {"XDG_DATA_HOME": str(data_home), "LLEARN_LLVM": str(toolchain.prefix)}
    env["OMP_NUM_THREADS"] = (
        "1"  # On a busy machine, LightGBM's threads mostly wait for each other.
    )
    command = [sys.executable, "-m", "llearn", *fit]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    noise.skip_on_message(done.stderr)
    if "Fewer than 100" in done.stderr:
        pytest.skip(TOO_NOISY)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    if summary["labels"] < 500:
        pytest.skip(TOO_NOISY)
    assert summary["held_out"]["overall"]["llearn"]["mape"] < 30
    assert not list(data_home.rglob("*.safetensors"))

    model = Model.load(path)
    assert (model.cpu, model.provenance["measured_on"]) == ("lab", host_cpu())
    # On Intel's cores since Core 2 and AMD's since Zen, an add takes 1 cycle and a multiply 3.
    predictions = predict_blocks(["4801d8" * 4, "480fafc0" * 4], model)
    assert predictions.fitted.all()
    assert predictions.cycles == pytest.approx([4, 12], rel=0.35)


def test_labels_and_binaries_are_not_taken_together(llearn, tmp_path):
    (tmp_path / "labels.csv").write_text("4801d8,100\n")
    done = llearn("blocks", "fit", tmp_path / "labels.csv", "--binary", sys.executable, status=2)
    assert "Drop --binary" in done.stderr


def test_groups_that_name_a_unit_twice_are_read_right(toolchain):
    schedule = model_from_tables("znver3", toolchain).schedule
    used = schedule.groups[schedule.usage[2 * iced.Code.ADD_RM64_R64] > 0]
    assert [schedule.describe(group) for group in used] == ["ALU0,ALU1,ALU2,ALU3"]


def test_the_shipped_zen_3_model_knows_its_machine():
    model = find_model("znver3")
    assert (model.provenance["measured_on"], model.pipeline.issue_width) == ("znver3", 6)
    cycles = predict_blocks(["4801d8", "480fafc0", "488b00"], model, loop=True).cycles
    assert cycles == pytest.approx([1, 3, 4], rel=0.1)
