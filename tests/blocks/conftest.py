"""Fixtures for the tests that time blocks.

Such a test is skipped if llearn itself says that the machine was too noisy, and for no other
reason. Whenever llearn does give a figure, the test checks it.
"""

from contextlib import contextmanager

import pytest

from llearn.blocks import Machine, measure_blocks
from llearn.blocks.measure.machine import TOO_NOISY, too_noisy
from llearn.core import UserError


class Noise:
    """Skips a test at each of the ways in which llearn reports noise."""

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
