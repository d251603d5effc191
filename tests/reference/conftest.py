"""These tests compare with data from outside the project. docs/development.md says which."""

import os
from pathlib import Path

import pytest


def folder_named_by(variable):
    if variable not in os.environ:
        pytest.fail(f"Set {variable}, as docs/development.md describes.")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def data():
    return folder_named_by("LLEARN_TEST_DATA")


@pytest.fixture(scope="session")
def sources():
    return folder_named_by("LLEARN_TEST_SOURCES")
