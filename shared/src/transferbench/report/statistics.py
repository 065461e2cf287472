"""Uncertainty over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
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
    return estimates(np.array(values)[:, None])[0]


def estimates(table: NDArray[Any]) -> list[Estimate]:
    """`estimate` for each column of `[seeds, points]`."""
    count, means = len(table), table.mean(axis=0).tolist()
    if count < FEWEST_SEEDS:
        return [Estimate(mean, None) for mean in means]
    margins = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * table.std(axis=0, ddof=1) / np.sqrt(count)
    return list(map(Estimate, means, margins.tolist()))
