"""Estimate how far a mean could be off, by resampling its values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def resampled_means(values: NDArray[Any], count: int, random: np.random.Generator) -> NDArray[Any]:
    """The means of `count` resamples, with replacement, of the rows of `values`."""
    size = len(values)
    draws = (np.bincount(random.integers(size, size=size), minlength=size) for _ in range(count))
    return np.array([times_drawn / size @ values for times_drawn in draws])


def interval_of(means: NDArray[Any]) -> NDArray[Any]:
    """The low and the high end of the range that holds 95% of some resampled means."""
    return np.asarray(np.quantile(means, [0.025, 0.975], axis=0))
