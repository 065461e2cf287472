"""The four kinds of problem: what the head predicts, its loss, and its scores.

An example's logits are `[rows, outputs]`: one row for a text or a pair, or one for each word.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

import nlp_ttt.metrics as metrics


@dataclass(frozen=True)
class Problem(ABC):
    """`main_metric` is the score by which settings are chosen on `validation`."""

    classes: tuple[Any, ...]
    main_metric: str

    metric: ClassVar[type[metrics.Tallied]]
    by_word: ClassVar[bool] = False

    @abstractmethod
    def row_losses(self, logits: Tensor, labels: Sequence[Any]) -> Tensor:
        """For the rows of several examples, joined."""

    @abstractmethod
    def decode(self, logits: Tensor) -> Any:
        """One example's prediction, in the form of a label."""

    @abstractmethod
    def error(self, prediction: Any, label: Any) -> float: ...

    def scored(self, labels: Sequence[Any]) -> list[Any]:
        """`labels` in the form that the metric takes."""
        return list(labels)

    def score(self, predictions: Sequence[Any], labels: Sequence[Any]) -> dict[str, float]:
        return self.metric().compute(
            predictions=self.scored(predictions), references=self.scored(labels)
        )

    def compare(
        self, before: Sequence[Any], after: Sequence[Any], labels: Sequence[Any]
    ) -> dict[str, float]:
        """The gain in the main metric, and how many examples got better and worse."""
        changes = [
            self.error(new, label) - self.error(old, label)
            for old, new, label in zip(before, after, labels, strict=True)
        ]
        return {
            **self.metric().paired_gain(
                self.main_metric, *map(self.scored, (before, after, labels))
            ),
            "fixed": sum(change < 0 for change in changes),
            "broken": sum(change > 0 for change in changes),
        }

    def description(self) -> dict[str, Any]:
        """What a checkpoint keeps, and `described` reads."""
        kind = next(name for name, problem in KINDS.items() if problem is type(self))
        return {"kind": kind, "classes": self.classes, "main_metric": self.main_metric}


@dataclass(frozen=True)
class Regression(Problem):
    classes: tuple[Any, ...] = ()
    main_metric: str = "pearson"
    metric = metrics.Correlations

    def row_losses(self, logits: Tensor, labels: Sequence[Any]) -> Tensor:
        return (logits[:, 0] - logits.new_tensor(labels)).square()

    def decode(self, logits: Tensor) -> Any:
        return logits.item()

    def error(self, prediction: Any, label: Any) -> float:
        return round(abs(prediction - label), 3)  # Finer changes are rounding.


@dataclass(frozen=True)
class Classification(Problem):
    main_metric: str = "accuracy"
    metric: ClassVar[type[metrics.Tallied]] = metrics.Classes

    def row_losses(self, logits: Tensor, labels: Sequence[Any]) -> Tensor:
        targets = torch.tensor(list(map(self.classes.index, labels)), device=logits.device)
        return cross_entropy(logits, targets, reduction="none")

    def decode(self, logits: Tensor) -> Any:
        return self.classes[int(logits.argmax())]

    def error(self, prediction: Any, label: Any) -> float:
        return prediction != label

    def scored(self, labels: Sequence[Any]) -> list[Any]:
        return list(map(str, labels))


@dataclass(frozen=True)
class Tagging(Classification):
    """A word's tag is read at its first subword."""

    metric: ClassVar[type[metrics.Tallied]] = metrics.Tags
    by_word = True

    def row_losses(self, logits: Tensor, labels: Sequence[Any]) -> Tensor:
        return super().row_losses(logits, [tag for tags in labels for tag in tags])

    def decode(self, logits: Tensor) -> Any:
        return [self.classes[index] for index in logits.argmax(dim=1).tolist()]

    def error(self, prediction: Any, label: Any) -> float:
        return sum(tag != true for tag, true in zip(prediction, label, strict=True))

    def scored(self, labels: Sequence[Any]) -> list[Any]:
        return [list(map(str, tags)) for tags in labels]


@dataclass(frozen=True)
class SpanFinding(Tagging):
    classes: tuple[Any, ...] = ("O", "B", "I")
    main_metric: str = "f1"
    metric = metrics.Spans


KINDS: dict[str, type[Problem]] = {
    "regression": Regression,
    "classification": Classification,
    "tagging": Tagging,
    "spans": SpanFinding,
}


def described(kind: str, classes: Sequence[Any], main_metric: str) -> Problem:
    return KINDS[kind](tuple(classes), main_metric)
