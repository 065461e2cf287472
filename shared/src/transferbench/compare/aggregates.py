"""Scores over several tasks, after Agarwal et al. (2021). A stratum is one task's seeds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import bootstrap, trim_mean

from transferbench.report.statistics import CONFIDENCE, FEWEST_SEEDS

FEWEST_RUNS = 5
_RESAMPLES = 2000

Array = NDArray[Any]
Strata = Sequence[Array]


class Interval(NamedTuple):
    """The ends are `None` with too few seeds."""

    value: float
    low: float | None = None
    high: float | None = None


def interquartile_mean(strata: Strata) -> Interval:
    return _with_interval(_iqm, strata)


def gain(strata: Strata, baseline: Strata) -> Interval:
    """The difference of the two interquartile means."""
    return _with_interval(lambda own, base: _iqm(own) - _iqm(base), strata, baseline)


def probability_of_improvement(strata: Strata, baseline: Strata) -> Interval:
    """That a random run beats a random run of the baseline, on a random task. A tie counts half."""

    def chance(own: Strata, base: Strata) -> Array:
        signs = (np.sign(a[..., None] - b[..., None, :]) for a, b in zip(own, base, strict=True))
        return np.mean([(sign.mean(axis=(-2, -1)) + 1) / 2 for sign in signs], axis=0)

    return _with_interval(chance, strata, baseline)


def profile(strata: Strata, levels: Array) -> Array:
    """The share of runs that score above each level, with every task weighing the same."""
    return np.mean([(own > levels[:, None]).mean(axis=1) for own in strata], axis=0)


def _iqm(strata: Strata) -> Array:
    return trim_mean(np.concatenate(strata, axis=-1), 0.25, axis=-1)


def _with_interval(statistic: Callable[..., Array], *sides: Strata) -> Interval:
    """A percentile bootstrap that redraws the seeds within each stratum."""
    value, tasks = float(statistic(*sides)), len(sides[0])
    sizes = [[len(own) for own in side] for side in sides]
    if any(min(own) < FEWEST_SEEDS or sum(own) < FEWEST_RUNS for own in sizes):
        return Interval(value)

    def regrouped(*samples: Array, axis: int) -> Array:
        return statistic(
            *(samples[start : start + tasks] for start in range(0, len(samples), tasks))
        )

    found = bootstrap(
        [own for side in sides for own in side],
        regrouped,
        n_resamples=_RESAMPLES,
        batch=100,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=0,
    )
    return Interval(value, *map(float, found.confidence_interval))
