"""Differences between methods, with the seed as the unit of chance, and the verdicts on them."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from scipy.special import stdtr, stdtrit

from transferbench.report.statistics import CONFIDENCE, FEWEST_SEEDS

POWER = 0.8
"""The chance of a verdict that `seeds_needed` plans for."""
_MOST_SEEDS = 100_000
_MOST_FREEDOM = 1000
_ERRORS_IN_AN_INTERVAL = 2 * 1.96
_ROUNDING = 1e-7  # Of single precision, relative to a score.

Verdict = Literal["better", "worse", "equivalent", "undecided"]


class Interval(NamedTuple):
    """The ends are `None` with too few seeds, and infinite where a failed seed leaves them open."""

    value: float
    low: float | None = None
    high: float | None = None


class Sample(NamedTuple):
    """One configuration's scores by seed, with higher being better, and how many seeds failed."""

    scores: Mapping[int, float]
    failed: int = 0

    @property
    def mean(self) -> float:
        return math.fsum(self.scores.values()) / len(self.scores)

    def scaled(self, zero: float, unit: float) -> "Sample":
        return self._replace(scores={seed: (x - zero) / unit for seed, x in self.scores.items()})


@dataclass(frozen=True)
class Difference:
    """An estimate and its standard error. `seeds` is the fewest that any of its samples has.

    A failed seed may have been the worst, so the side that had one may be worse than it looks, by
    any amount: `open_below` and `open_above` leave that end of the interval infinite. The estimate
    was the more precise of `tries` estimates, each of which counts as a comparison.
    `example_error` is the part of `error` that comes from the choice of test examples.
    """

    value: float | None
    error: float | None
    seeds: int
    open_below: bool = False
    open_above: bool = False
    tries: int = 1
    example_error: float = 0.0

    @property
    def freedom(self) -> float:
        """Its degrees of freedom, after Satterthwaite. Those of `example_error` are many."""
        if not (self.error and self.example_error):
            return self.seeds - 1
        share_of_seeds = 1 - (self.example_error / self.error) ** 2
        return 1 / max(share_of_seeds**2 / (self.seeds - 1), 1 / _MOST_FREEDOM)

    def over_examples(self, *errors: float) -> "Difference":
        """With the further standard error that the choice of test examples has.

        `errors` has one for each task in the mean, and the tasks count as independent.
        """
        error = math.hypot(*errors) / len(errors)
        if self.error is None or not error:
            return self
        return replace(self, error=math.hypot(self.error, error), example_error=error)

    def interval(self, comparisons: int = 1) -> Interval | None:
        """Student's, widened after Bonferroni so that `comparisons` intervals all hold at once."""
        if self.value is None or self.error is None:
            return None if self.value is None else Interval(self.value)
        reach = self._critical(self.freedom, comparisons) * self.error
        low = -math.inf if self.open_below else self.value - reach
        return Interval(self.value, low, math.inf if self.open_above else self.value + reach)

    def p(self, comparisons: int = 1) -> float | None:
        """Two-sided and corrected: it is below 0.05 exactly when the interval leaves out 0."""
        if self.value is None or self.error is None:
            return None
        if not self.value or (self.open_below if self.value > 0 else self.open_above):
            return 1.0
        tail = float(stdtr(self.freedom, -abs(self.value) / self.error))
        return min(1.0, 2 * tail * comparisons * self.tries)

    def seeds_to_clear(self, gap: float, comparisons: int) -> int | None:
        """The seeds with which an end of the interval would probably stay within `gap` of the
        estimate, if that and the spread were the true ones. No number of seeds mends a failure,
        or adds test examples."""
        if self.open_below or self.open_above or self.example_error:
            return None
        if self.error is None:
            return FEWEST_SEEDS
        spread = self.error * math.sqrt(self.seeds)

        def enough(seeds: int) -> bool:
            quantiles = self._critical(seeds - 1, comparisons) + stdtrit(seeds - 1, POWER)
            return bool(quantiles * spread / math.sqrt(seeds) <= gap)

        seeds = bisect_left(range(_MOST_SEEDS), True, lo=FEWEST_SEEDS, key=enough)
        return seeds if seeds < _MOST_SEEDS else None

    def _critical(self, freedom: float, comparisons: int) -> float:
        return float(-stdtrit(freedom, (1 - CONFIDENCE) / (2 * comparisons * self.tries)))


@dataclass(frozen=True)
class Finding:
    """A difference, judged as one of `comparisons`. One within `margin` is too small to matter."""

    difference: Difference
    margin: float | None
    comparisons: int

    @property
    def interval(self) -> Interval | None:
        return self.difference.interval(self.comparisons)

    @property
    def p(self) -> float | None:
        return self.difference.p(self.comparisons)

    @property
    def ends(self) -> tuple[float, float]:
        interval = self.interval
        if interval is None or interval.low is None or interval.high is None:
            return -math.inf, math.inf
        return interval.low, interval.high

    @property
    def verdict(self) -> Verdict:
        low, high = self.ends
        if self.margin and -self.margin < low and high < self.margin:
            return "equivalent"
        return "better" if low > 0 else "worse" if high < 0 else "undecided"

    @property
    def seeds_needed(self) -> int | None:
        """For any verdict: the interval must either leave out 0, or fit within the margin."""
        size = abs(self.difference.value or 0)
        gap = max(size, (self.margin or 0) - size)
        needed = self.difference.seeds_to_clear(gap, self.comparisons)
        if self.verdict == "undecided":
            return needed
        return min(needed or self.difference.seeds, self.difference.seeds)


def judge_together(
    differences: Sequence[tuple[Difference, float | None]], looks: int = 1
) -> list[Finding]:
    """Judge each difference by its margin, so that the chance of any false verdict is 5%.

    Where seeds were added for want of a verdict, each of the `looks` was a chance of a false one.
    """
    tests = max(1, sum(difference.error is not None for difference, _ in differences))
    return [Finding(difference, margin, tests * looks) for difference, margin in differences]


def standard_error(low: float, high: float) -> float:
    """That of a normal estimate with this 95% interval."""
    return (high - low) / _ERRORS_IN_AN_INTERVAL


def mean_difference(pairs: Sequence[tuple[Sample, Sample]]) -> Difference:
    """The mean over tasks of the first sample less the second, given such a pair for each.

    A seed that only some samples have adds the whole spread between seeds, which pairing would
    have removed. So the seeds common to all are tried too, and stand if they halve the error.
    """
    weights = 1 / len(pairs), -1 / len(pairs)
    terms = [term for pair in pairs for term in zip(weights, pair, strict=True)]
    whole = _weighted_sum(terms)
    seeds = [set(sample.scores) for _, sample in terms]
    common = set.intersection(*seeds)
    if len(common) < FEWEST_SEEDS or common == set.union(*seeds):
        return whole
    paired = _weighted_sum(
        [
            (weight, sample._replace(scores={seed: sample.scores[seed] for seed in common}))
            for weight, sample in terms
        ]
    )
    halved = 2 * (paired.error or 0) <= (whole.error or 0)
    return replace(paired if halved else whole, tries=2)


def _weighted_sum(terms: Sequence[tuple[float, Sample]]) -> Difference:
    """The sum of the samples' weighted means.

    Runs with one seed may share a trained model, initial weights and test cases, even across tasks.
    So the residuals of a seed are summed before they are squared:

        error² = Σ_seeds (Σ_samples weight · (score − mean) / √(n (n − 1)))²

    For two samples this is the paired t-test's error if they have the same seeds, and Welch's if
    they have none in common. The degrees of freedom are those of the smallest sample (Hsu's rule),
    since Welch's own give too many false verdicts when a small sample has the larger variance.
    """
    seeds = min(len(sample.scores) for _, sample in terms)
    value = math.fsum(weight * sample.mean for weight, sample in terms) if seeds else None
    error = None
    if seeds >= FEWEST_SEEDS:
        residuals: dict[int, float] = defaultdict(float)
        for weight, sample in terms:
            count, mean = len(sample.scores), sample.mean
            for seed, score in sample.scores.items():
                residuals[seed] += weight * (score - mean) / math.sqrt(count * (count - 1))
        # Scores that no seed changes have no spread, and mere rounding must not decide then.
        rounding = _ROUNDING * max(abs(sample.mean) for _, sample in terms)
        error = max(math.hypot(*residuals.values()), rounding)
    return Difference(
        value,
        error,
        seeds,
        open_below=any(sample.failed and weight > 0 for weight, sample in terms),
        open_above=any(sample.failed and weight < 0 for weight, sample in terms),
    )
