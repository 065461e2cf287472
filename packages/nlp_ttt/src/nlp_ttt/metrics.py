"""Scores, as `evaluate` metrics that are defined here because `evaluate.load` needs the Hub.

Each is a function of sums over examples, so that a bootstrap need only add rows up again.
"""

import re
import string
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

import datasets
import evaluate
import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

Array = NDArray[Any]

_RESAMPLES = 1000
_CALIBRATION_BINS = 15
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(an?|the)\b")


class Tallied(evaluate.Metric, ABC):
    feature: ClassVar[Any]
    direction: ClassVar[int] = 1
    """1 if a higher score is better, and -1 if a lower one is."""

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
        """How much the score `name` improved, with a 95% bootstrap interval over the examples."""
        count, rng = len(references), np.random.default_rng(0)
        tallies = self.tally([*before, *after], [*references] * 2).reshape(2, count, -1)

        def gain(weights: Array) -> float:
            old, new = (self.from_totals(totals)[name] for totals in weights @ tallies)
            return self.direction * (new - old)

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
    """Accuracy, Matthews's correlation, and recall and F1 averaged over the classes that occur.

    For F1, a class also occurs if it is only predicted.
    """

    feature = datasets.Value("string")

    def tally(self, predictions: Sequence[Any], references: Sequence[Any]) -> Array:
        names, codes = np.unique([*predictions, *references], return_inverse=True)
        predicted, true = np.split(np.eye(len(names), dtype=np.int8)[codes], 2)
        return np.hstack([predicted * true, predicted, true])

    def from_totals(self, totals: Array) -> dict[str, float]:
        right, predicted, true = totals.reshape(3, -1).astype(float)
        count, either = true.sum(), predicted + true
        spread = np.sqrt((count**2 - predicted @ predicted) * (count**2 - true @ true))
        return {
            "accuracy": float(right.sum() / count),
            "mcc": _ratio(right.sum() * count - predicted @ true, spread),
            "mean_recall": float(np.mean(right[true > 0] / true[true > 0])),
            "macro_f1": float(np.mean(2 * right[either > 0] / either[either > 0])),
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


class TypedSpans(Spans):
    """The same for spans whose types must match too, as seqeval counts them, and without types."""

    def tally(self, predictions: Sequence[Any], references: Sequence[Any]) -> Array:
        rows = []
        for found, true in zip(
            map(typed_spans, predictions), map(typed_spans, references), strict=True
        ):
            placed = {span[:2] for span in found} & {span[:2] for span in true}
            rows.append((len(found & true), len(placed), len(found), len(true)))
        return np.array(rows)

    def from_totals(self, totals: Array) -> dict[str, float]:
        typed, untyped = map(super().from_totals, (totals[[0, 2, 3]], totals[1:]))
        return {f"typed_{name}": value for name, value in typed.items()} | untyped


class Answers(Tallied):
    """SQuAD's exact match and word F1, from 0 to 1. A prediction is a list of one answer."""

    feature = Tags.feature

    def tally(self, predictions: Sequence[Any], references: Sequence[Any]) -> Array:
        pairs = zip(predictions, references, strict=True)
        return np.array([(*answer_scores(found, true), 1) for (found,), true in pairs])

    def from_totals(self, totals: Array) -> dict[str, float]:
        exact, f1, count = totals
        return {"f1": _ratio(f1, count), "exact_match": _ratio(exact, count)}


class Compression(Tallied):
    """The bits that a language model needs for each byte of UTF-8, whatever its tokenizer."""

    feature = Correlations.feature
    direction = -1

    def tally(self, predictions: Sequence[Any], references: Sequence[Any]) -> Array:
        return np.column_stack([predictions, references])

    def from_totals(self, totals: Array) -> dict[str, float]:
        return {"bits_per_byte": _ratio(*totals)}


def typed_spans(tags: Sequence[str]) -> set[tuple[int, int, str]]:
    """The start, stop and type of each span, from tags such as B-PER in IOB, BIOES or BILOU.

    A tag that would continue a span opens one if no span of its type is open.
    """
    found, start, open_kind = set(), 0, None
    for place, tag in enumerate([*tags, "O"]):
        role, kind = tag[0], tag[2:]
        if open_kind is not None and (role not in "IEL" or kind != open_kind):
            found.add((start, place, open_kind))
            open_kind = None
        if open_kind is None and role != "O":
            start, open_kind = place, kind
        if role in "ELSU":
            found.add((start, place + 1, kind))
            open_kind = None
    return found


def spans(tags: Sequence[str]) -> set[tuple[int, int]]:
    """The start and stop of each span of B, I and O."""
    return {(start, stop) for start, stop, _ in typed_spans(tags)}


def answer_scores(prediction: str, answers: Sequence[str]) -> tuple[float, float]:
    """Exact match and F1, each against the answer that suits it best.

    Case, punctuation and English articles are ignored.
    """
    found, *right = (
        _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()
        for text in (prediction, *answers)
    )
    if found in right:
        return 1, 1
    return 0, max(
        2 * (Counter(found) & Counter(words)).total() / (len(found) + len(words)) for words in right
    )


def calibration_error(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """The gap between confidence and accuracy in bins of equal width, averaged by their sizes."""
    gaps = np.subtract(confidences, right)
    bins = np.minimum(np.multiply(confidences, _CALIBRATION_BINS), _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins.astype(int), gaps)).sum() / len(gaps))


def _ratio(top: float, bottom: float) -> float:
    return 0.0 if bottom == 0 else float(top / bottom)
