"""The package works when installed outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(source, example, tmp_path):
    requirement = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "-o", tmp_path, CHECKOUT], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", requirement], check=True)
    command = [tmp_path / "venv/bin/llearn", "study", example, "-o", "out", "--json"]
    cold = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    summary = json.loads(subprocess.check_output(command, cwd=tmp_path, env=cold))
    assert (summary["traces"], summary["failures"]) == (5, [])
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.install
def test_the_extras_install_beside_the_latest_transformers(tmp_path):
    """It brings another version of `tokenizers` than the other tests have."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip = [tmp_path / "venv/bin/pip", "install", "--quiet"]
    subprocess.run(
        [*pip, f"{CHECKOUT}[cluster,gym,tokenizers]", "transformers>=5.27", "pytest", "hypothesis"],
        check=True,
    )
    tests = [
        "-p",
        "no:cacheprovider",
        "-W",
        "ignore",
        CHECKOUT / "tests/corpus/export/test_exports.py",
        "-k",
        "tokenizer",
    ]
    subprocess.run([tmp_path / "venv/bin/pytest", *tests], check=True)
