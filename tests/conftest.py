"""Fixtures. Every test runs real compilers."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import hypothesis
import pytest

from llearn.blocks.measure.machine import TOO_NOISY, too_noisy
from llearn.core import UserError, find_toolchain

DEBIANS_LLVM = Path("/usr/lib/llvm-22")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def toolchain():
    return find_toolchain()


@pytest.fixture(scope="session", params=["default", "debian"])
def each_toolchain(request):
    if request.param == "default":
        return find_toolchain()
    if not (DEBIANS_LLVM / "include/llvm").exists():
        pytest.skip("Debian's clang-22 and llvm-22-dev are not installed")
    return find_toolchain(DEBIANS_LLVM)


@pytest.fixture(scope="session")
def example():
    return Path(__file__).parents[1] / "examples/kernels"


@pytest.fixture
def tree(tmp_path):
    """Write files, given by their paths, under a project's root, and give that root."""

    def write(files, name="project"):
        for path, content in files.items():
            file = tmp_path / name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, list):
                content = json.dumps(content)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def llearn():
    """Run the command, and check its exit status."""

    def run(*arguments, status=0, stdin="", **env):
        command = [sys.executable, "-m", "llearn", *map(str, arguments)]
        done = subprocess.run(
            command, input=stdin, capture_output=True, text=True, env=os.environ | env
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def snapshot():
    """Map every file under a folder to its content."""
    return lambda root: {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture(scope="session")
def load_dataset(tmp_path_factory):
    os.environ["HF_DATASETS_OFFLINE"] = os.environ["HF_HUB_OFFLINE"] = "1"
    import datasets

    def load(folder, *arguments, **options):
        options.setdefault("cache_dir", str(tmp_path_factory.mktemp("datasets")))
        return datasets.load_dataset(str(folder), *arguments, **options)

    return load


class Noise:
    """Skips a test that times blocks if llearn itself says that the machine was too noisy.

    Whenever llearn does give a figure, the test checks it.
    """

    def skip_on_rows(self, errors):
        if TOO_NOISY in errors:
            pytest.skip(TOO_NOISY)

    def skip_on_message(self, text):
        for message in (too_noisy().cause, TOO_NOISY):
            if message in text:
                pytest.skip(message)

    @contextmanager
    def skipping(self):
        """The `llearn` fixture puts a failed command's message in an AssertionError."""
        try:
            yield
        except (UserError, AssertionError) as error:
            self.skip_on_message(str(error))
            raise


@pytest.fixture(scope="session")
def noise():
    return Noise()
