"""Robust summaries over several tasks, after Agarwal et al. (2021). No verdict rests on them.

A stratum is one task's seeds.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import bootstrap, trim_mean

from transferbench.compare.contenders import Contender
from transferbench.compare.differences import Interval
from transferbench.report.statistics import CONFIDENCE

FEWEST_BOOTSTRAP_SEEDS = 10
"""A bootstrap never reaches beyond the scores that it is given, and so is too narrow with few."""
_RESAMPLES = 2000

Array = NDArray[Any]
Strata = Sequence[Array]


def strata(contenders: Iterable[Contender]) -> Strata:
    return [np.sort(list(contender.shifted.scores.values())) for contender in contenders]


def interquartile_mean(scores: Strata) -> Interval:
    return _with_interval(lambda parts: trim_mean(np.concatenate(parts, -1), 0.25, -1), scores)


def probability_of_improvement(scores: Strata, baseline: Strata) -> Interval:
    """That a random run beats a random run of the baseline, on a random task. A tie counts half."""

    def chance(ours: Strata, theirs: Strata) -> Array:
        signs = (np.sign(a[..., None] - b[..., None, :]) for a, b in zip(ours, theirs, strict=True))
        return np.mean([(sign.mean(axis=(-2, -1)) + 1) / 2 for sign in signs], axis=0)

    return _with_interval(chance, scores, baseline)


def profile(scores: Strata, levels: Array) -> Array:
    """The share of runs that score above each level, with every task weighing the same."""
    return np.mean([(stratum > levels[:, None]).mean(axis=1) for stratum in scores], axis=0)


def _with_interval(statistic: Callable[..., Array], *sides: Strata) -> Interval:
    """A percentile bootstrap that redraws the seeds within each stratum."""
    value, tasks = float(statistic(*sides)), len(sides[0])
    samples = [stratum for side in sides for stratum in side]
    if min(map(len, samples)) < FEWEST_BOOTSTRAP_SEEDS:
        return Interval(value)

    def regrouped(*drawn: Array, axis: int) -> Array:
        return statistic(*(drawn[start : start + tasks] for start in range(0, len(drawn), tasks)))

    found = bootstrap(
        samples,
        regrouped,
        n_resamples=_RESAMPLES,
        batch=100,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=0,
    )
    return Interval(value, *map(float, found.confidence_interval))
