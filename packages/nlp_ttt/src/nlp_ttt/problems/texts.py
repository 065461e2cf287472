"""A number or a class for a whole text, or for a pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

import nlp_ttt.metrics as metrics
from nlp_ttt.problems.base import Answer, Problem, cross_entropies
from nlp_ttt.tokens import IGNORED, Tokens


@dataclass(frozen=True)
class Regression(Problem):
    classes: tuple[Any, ...] = ()
    main_metric: str = "pearson"
    kind = "regression"
    metric = metrics.Correlations

    def losses(
        self, logits: Sequence[Tensor], inputs: Sequence[Tokens], labels: Sequence[Any]
    ) -> Tensor:
        numbers = torch.cat(list(logits))[:, 0]
        return (numbers - numbers.new_tensor(labels)).square()

    def answer(self, logits: Tensor, tokens: Tokens) -> Answer:
        return Answer(logits.item())

    def error(self, prediction: Any, label: Any) -> float:
        return round(abs(prediction - label), 3)  # Finer changes are rounding.


@dataclass(frozen=True)
class Classification(Problem):
    main_metric: str = "accuracy"
    kind = "classification"
    metric: ClassVar[type[metrics.Tallied]] = metrics.Classes

    def losses(
        self, logits: Sequence[Tensor], inputs: Sequence[Tokens], labels: Sequence[Any]
    ) -> Tensor:
        """A test label that the head lacks has no loss."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        targets = [numbers.get(name, IGNORED) for label in labels for name in self.rows(label)]
        return cross_entropies(logits, targets)

    def rows(self, label: Any) -> list[Any]:
        """The right class for each row of an example's logits."""
        return [label]

    def answer(self, logits: Tensor, tokens: Tokens) -> Answer:
        names = [self.classes[index] for index in logits.argmax(dim=1).tolist()]
        probabilities = logits.detach().softmax(dim=1).cpu().numpy()
        confidences = probabilities.max(axis=1).tolist()
        return Answer(names if self.by_word else names[0], False, confidences, probabilities)

    def error(self, prediction: Any, label: Any) -> float:
        return prediction != label

    def scored(self, labels: Sequence[Any]) -> list[Any]:
        return list(map(str, labels))
