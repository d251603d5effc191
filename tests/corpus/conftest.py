import os

import pytest

from llearn.core import Jobs, Project
from llearn.corpus import Corpus, build_corpus
from llearn.corpus.languages import LANGUAGES


@pytest.fixture
def build(toolchain, tmp_path):
    """Build a corpus, and give its summary and its rows for speed, by module."""

    def run(root, jobs=2, dedup=True, output="corpus", **options):
        project, folder = Project.open(root, **options), tmp_path / output
        summary = build_corpus(project, folder, toolchain, Jobs(jobs), dedup=dedup)
        return summary, {row["module"]: row for row in Corpus(folder).pairs()}

    return run


@pytest.fixture
def needs(toolchain):
    """Get a language's compiler or skip the test, unless LLEARN_TEST_LANGUAGES insists on it."""

    def find(name):
        compiler = LANGUAGES[name].find_compiler(toolchain)
        if compiler is None:
            assert name not in os.environ.get("LLEARN_TEST_LANGUAGES", "").split()
            pytest.skip(f"there is no {name} compiler")
        return compiler

    return find
