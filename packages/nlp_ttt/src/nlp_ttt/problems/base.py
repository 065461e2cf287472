"""What every kind of problem defines: what the head predicts, its loss, and its scores.

An example's logits are `[rows, outputs]`. A text or a pair has one row, a sentence to tag has one
for each word, and a document has one for each next token. A question has two, for the answer's
first and last token, whose outputs are the passage's tokens.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

import nlp_ttt.metrics as metrics
from nlp_ttt.tokens import IGNORED, Text, Tokens


class Answer(NamedTuple):
    """What a model says of one example. `prediction` has the form of a label.

    `confidences` holds the prediction's probability, or one for each word. Where there are classes,
    `probabilities` is `[rows, classes]`.
    """

    prediction: Any
    adapted: bool = False
    confidences: Sequence[float] = ()
    probabilities: NDArray[Any] | None = None

    def brief(self) -> "Answer":
        """Without what scoring does not need, so that a whole test set's answers can be kept."""
        return self._replace(probabilities=None)


@dataclass(frozen=True)
class Problem(ABC):
    """`main_metric` is the score by which settings are chosen on `validation`."""

    classes: tuple[Any, ...]
    main_metric: str

    kind: ClassVar[str]
    metric: ClassVar[type[metrics.Tallied]]
    head: ClassVar[str] = "SequenceClassification"
    """How the name of its class in transformers ends, as in `AutoModelForTokenClassification`."""
    by_word: ClassVar[bool] = False
    is_causal: ClassVar[bool] = False

    def __str__(self) -> str:
        classes = shorten(", ".join(map(str, self.classes)), 100)
        return f"{self.kind} ({classes})" if classes else self.kind

    @property
    def scores_every_token(self) -> bool:
        return self.by_word or self.is_causal

    def of_windows(self, outputs: Sequence[Tensor]) -> Tensor:
        """An example's logits, from the head's outputs for each of its windows."""
        if len(outputs) == 1:
            return outputs[0]
        joined = torch.cat(list(outputs))
        return joined if self.scores_every_token else joined.mean(dim=0, keepdim=True)

    @abstractmethod
    def losses(
        self, logits: Sequence[Tensor], inputs: Sequence[Tokens], labels: Sequence[Any]
    ) -> Tensor:
        """One for each row of the examples' logits, joined."""

    @abstractmethod
    def answer(self, logits: Tensor, tokens: Tokens) -> Answer: ...

    @abstractmethod
    def error(self, prediction: Any, label: Any) -> float: ...

    def are_right(self, prediction: Any, label: Any) -> list[bool]:
        """One for each of an answer's `confidences`."""
        return [not self.error(prediction, label)]

    def piece_labels(self, pieces: Sequence[Text], label: Any) -> list[Any]:
        """The labels of the pieces that `Tokenizer.pieces` made of one text."""
        return [label]

    def of_pieces(self, answers: Sequence[Answer]) -> Answer:
        """The answer for a text, from those for its pieces."""
        (answer,) = answers
        return answer

    def scored(self, labels: Sequence[Any]) -> list[Any]:
        """`labels`, or predictions, in the form that the metric takes."""
        return list(labels)

    def score(self, predictions: Sequence[Any], labels: Sequence[Any]) -> dict[str, float]:
        return self.metric().compute(
            predictions=self.scored(predictions), references=self.scored(labels)
        )

    def calibration(self, answers: Sequence[Answer], labels: Sequence[Any]) -> dict[str, float]:
        """Nothing unless every answer has its confidences. A step that is far too large makes
        them NaN, and a stream that release 0.1.0 began kept none."""
        confidences = [value for answer in answers for value in answer.confidences or [math.nan]]
        if np.isnan(confidences).any():
            return {}
        pairs = zip(answers, labels, strict=True)
        right = [hit for answer, label in pairs for hit in self.are_right(answer.prediction, label)]
        return {"calibration_error": metrics.calibration_error(confidences, right)}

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

    def shown(self, text: Text) -> dict[str, Any]:
        """The columns that stand for `text` in a file of predictions."""
        if self.by_word:
            return {"text": " ".join(text), "tokens": text}
        return dict(zip(("text", "text_pair"), text, strict=False))

    def explained(self, answer: Answer, text: Text) -> dict[str, Any]:
        """The columns that stand for `answer` beside them."""
        columns = {"prediction": answer.prediction}
        by_row: dict[str, Sequence[Any]] = {"probability": answer.confidences}
        if answer.probabilities is not None:
            rows = answer.probabilities.tolist()
            by_row["probabilities"] = [dict(zip(self.classes, row, strict=True)) for row in rows]
        return columns | {
            name: values if self.by_word else values[0] for name, values in by_row.items() if values
        }

    def description(self) -> dict[str, Any]:
        """What a checkpoint keeps, and `described` reads."""
        return {"kind": self.kind, "classes": self.classes, "main_metric": self.main_metric}


def cross_entropies(logits: Sequence[Tensor], targets: Any) -> Tensor:
    rows = logits[0] if len(logits) == 1 else torch.cat(list(logits))
    targets = torch.as_tensor(targets, dtype=torch.long, device=rows.device)
    return cross_entropy(rows, targets, ignore_index=IGNORED, reduction="none")
