"""Scores, as `evaluate` metrics that are defined here because `evaluate.load` needs the Hub.

Each is a function of sums over examples, so that a bootstrap need only add rows up again.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import datasets
import evaluate
import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

Array = NDArray[Any]

_RESAMPLES = 1000


class Tallied(evaluate.Metric, ABC):
    feature: ClassVar[Any]

    def __init__(self) -> None:
        super().__init__(keep_in_memory=True)

    @abstractmethod
    def tally(self, predictions: Sequence[Any], references: Sequence[Any]) -> Array:
        """A row of numbers for each example."""

    @abstractmethod
    def from_totals(self, totals: Array) -> dict[str, float]: ...

    def _info(self) -> evaluate.MetricInfo:
        features = datasets.Features({"predictions": self.feature, "references": self.feature})
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def _compute(self, predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, float]:
        return self.from_totals(self.tally(predictions, references).sum(axis=0))

    def paired_gain(
        self, name: str, before: Sequence[Any], after: Sequence[Any], references: Sequence[Any]
    ) -> dict[str, float]:
        """How much the score `name` rose, with a 95% bootstrap interval over the examples."""
        count, rng = len(references), np.random.default_rng(0)
        tallies = self.tally([*before, *after], [*references] * 2).reshape(2, count, -1)

        def gain(weights: Array) -> float:
            old, new = (self.from_totals(totals)[name] for totals in weights @ tallies)
            return new - old

        draws = (rng.integers(count, size=count) for _ in range(_RESAMPLES))
        resampled = [gain(np.bincount(drawn, minlength=count).astype(float)) for drawn in draws]
        low, high = np.percentile(resampled, [2.5, 97.5])
        return {"gain": gain(np.ones(count)), "gain_low": low, "gain_high": high}


class Correlations(Tallied):
    """Pearson's, Spearman's and their mean. They are 0 where either side is constant."""

    feature = datasets.Value("float64")

    def tally(self, predictions: Sequence[Any], references: Sequence[Any]) -> Array:
        # Moved to start at zero, so that a constant side sums to exactly nothing.
        x, y = (np.asarray(side, float) - side[0] for side in (predictions, references))
        return np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])

    def from_totals(self, totals: Array) -> dict[str, float]:
        _, x, y, xx, yy, xy = totals / totals[0]
        return {"pearson": _ratio(xy - x * y, np.sqrt(abs((xx - x * x) * (yy - y * y))))}

    def _compute(self, predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, float]:
        pearson = super()._compute(predictions, references)["pearson"]
        spearman = super()._compute(rankdata(predictions), rankdata(references))["pearson"]
        return {
            "pearson": pearson,
            "spearman": spearman,
            "mean_correlation": (pearson + spearman) / 2,
        }


class Classes(Tallied):
    """Accuracy, Matthews's correlation, and recall averaged over the classes that occur."""

    feature = datasets.Value("string")

    def tally(self, predictions: Sequence[Any], references: Sequence[Any]) -> Array:
        names, codes = np.unique([*predictions, *references], return_inverse=True)
        predicted, true = np.split(np.eye(len(names), dtype=np.int8)[codes], 2)
        return np.hstack([predicted * true, predicted, true])

    def from_totals(self, totals: Array) -> dict[str, float]:
        right, predicted, true = totals.reshape(3, -1).astype(float)
        count = true.sum()
        spread = np.sqrt((count**2 - predicted @ predicted) * (count**2 - true @ true))
        return {
            "accuracy": float(right.sum() / count),
            "mcc": _ratio(right.sum() * count - predicted @ true, spread),
            "mean_recall": float(np.mean(right[true > 0] / true[true > 0])),
        }


class Tags(Tallied):
    """The share of words with the right tag."""

    feature = datasets.List(datasets.Value("string"))

    def tally(self, predictions: Sequence[Any], references: Sequence[Any]) -> Array:
        pairs = zip(predictions, references, strict=True)
        return np.array([(np.equal(found, true).sum(), len(true)) for found, true in pairs])

    def from_totals(self, totals: Array) -> dict[str, float]:
        return {"accuracy": float(totals[0] / totals[1])}


class Spans(Tallied):
    """Precision, recall and F1 of untyped spans. Both ends must match."""

    feature = Tags.feature

    def tally(self, predictions: Sequence[Any], references: Sequence[Any]) -> Array:
        pairs = zip(map(spans, predictions), map(spans, references), strict=True)
        return np.array([(len(found & true), len(found), len(true)) for found, true in pairs])

    def from_totals(self, totals: Array) -> dict[str, float]:
        right, predicted, true = totals
        return {
            "f1": _ratio(2 * right, predicted + true),
            "precision": _ratio(right, predicted),
            "recall": _ratio(right, true),
        }


def spans(tags: Sequence[str]) -> set[tuple[int, int]]:
    """The start and stop of each span of B, I and O. An I after an O opens one too."""
    found, start = set(), None
    for place, tag in enumerate([*tags, "O"]):
        if start is not None and tag != "I":
            found.add((start, place))
            start = None
        if start is None and tag != "O":
            start = place
    return found


def _ratio(top: float, bottom: float) -> float:
    return 0.0 if bottom == 0 else float(top / bottom)
