"""Fixtures for the tests that time blocks."""

import pytest

from llearn.blocks import Machine, measure_blocks


@pytest.fixture(scope="module")
def machine(toolchain, noise):
    with noise.skipping():
        return Machine.prepare(toolchain)


@pytest.fixture(scope="session")
def measure(noise):
    """`measure_blocks`, for a test that needs every block to have its figure or its own error."""

    def run(blocks, **assumptions):
        with noise.skipping():
            measurements = measure_blocks(blocks, **assumptions)
        noise.skip_on_rows([measurement.error for measurement in measurements])
        return measurements

    return run
