"""Uncertainty over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

FEWEST_SEEDS = 3
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean and the half-width of its interval, which is `None` with too few seeds."""

    mean: float
    margin: float | None


def estimate(values: Sequence[float]) -> Estimate:
    """The mean of one value per seed, with Student's interval.

    A percentile bootstrap never reaches beyond the values that it is given, so with three seeds
    its "95%" interval would hold the true mean at most three times in four.
    """
    count, mean = len(values), float(np.mean(values))
    if count < FEWEST_SEEDS:
        return Estimate(mean, None)
    standard_error = np.std(values, ddof=1) / np.sqrt(count)
    return Estimate(mean, float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * standard_error))
