"""The kinds of problem: what the head predicts, its loss, and its scores.

An example's logits are `[rows, outputs]`. A text or a pair has one row, a sentence to tag has one
for each word, and a document has one for each next token. A question has two, for the answer's
first and last token, whose outputs are the passage's tokens.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from textwrap import shorten
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

import nlp_ttt.metrics as metrics
from nlp_ttt.tokens import IGNORED, Text, Tokens

_LONGEST_ANSWER = 30  # In tokens.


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
        return _cross_entropies(logits, targets)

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


@dataclass(frozen=True)
class Tagging(Classification):
    """A word's tag is read at its first subword."""

    kind = "tagging"
    metric: ClassVar[type[metrics.Tallied]] = metrics.Tags
    head = "TokenClassification"
    by_word = True

    def rows(self, label: Any) -> list[Any]:
        return list(label)

    def are_right(self, prediction: Any, label: Any) -> list[bool]:
        return [tag == true for tag, true in zip(prediction, self.rows(label), strict=True)]

    def error(self, prediction: Any, label: Any) -> float:
        return self.are_right(prediction, label).count(False)

    def piece_labels(self, pieces: Sequence[Text], label: Any) -> list[Any]:
        tags = iter(label)
        return [list(islice(tags, len(words))) for words in pieces]

    def of_pieces(self, answers: Sequence[Answer]) -> Answer:
        tags, adapted, confidences, probabilities = zip(*answers, strict=True)
        return Answer(
            [tag for piece in tags for tag in piece],
            any(adapted),
            [confidence for piece in confidences for confidence in piece],
            np.concatenate(probabilities),
        )

    def scored(self, labels: Sequence[Any]) -> list[Any]:
        return [list(map(str, tags)) for tags in labels]


@dataclass(frozen=True)
class SpanFinding(Tagging):
    classes: tuple[Any, ...] = ("O", "B", "I")
    main_metric: str = "f1"
    kind = "spans"
    metric = metrics.Spans


@dataclass(frozen=True)
class Entities(Tagging):
    """Spans with types. Labels are IOB2, and the head's `classes` may be BIOES or BILOU too."""

    main_metric: str = "typed_f1"
    kind = "entities"
    metric = metrics.TypedSpans

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(tag[2:] for tag in self.classes if tag != "O"))

    def rows(self, label: Any) -> list[Any]:
        """The label in the head's scheme, which may mark a span's last word and its only one."""
        tags = list(label)
        for start, stop, kind in metrics.typed_spans(label):
            closing = (f"{role}-{kind}" for role in ("SU" if stop - start == 1 else "EL"))
            tags[stop - 1] = next((tag for tag in closing if tag in self.classes), tags[stop - 1])
        return tags

    def explained(self, answer: Answer, text: Text) -> dict[str, Any]:
        entities = [
            {"text": " ".join(text[start:stop]), "type": kind, "start": start, "stop": stop}
            for start, stop, kind in sorted(metrics.typed_spans(answer.prediction))
        ]
        return {"entities": entities, **super().explained(answer, text)}


@dataclass(frozen=True)
class Questions(Problem):
    """A text is a question and a passage. A label lists the right answers, each as its text and
    the character of the passage at which it starts, or -1 if that is not known.

    The outputs of all windows share one softmax, so that their scores can be compared.
    """

    classes: tuple[Any, ...] = ()
    main_metric: str = "f1"
    kind = "questions"
    metric = metrics.Answers
    head = "QuestionAnswering"

    def of_windows(self, outputs: Sequence[Tensor]) -> Tensor:
        joined = torch.cat(list(outputs)).T
        # A passage of control characters has no token. One made-up output stands for no answer.
        return joined if joined.numel() else joined.sum(dim=1, keepdim=True)

    def losses(
        self, logits: Sequence[Tensor], inputs: Sequence[Tokens], labels: Sequence[Any]
    ) -> Tensor:
        return torch.cat(list(map(self._losses, logits, inputs, labels)))

    def _losses(self, logits: Tensor, tokens: Tokens, label: Any) -> Tensor:
        """On the first right answer. Where windows overlap, either copy of a token is right."""
        text, start = label[0]
        start = start if start >= 0 else tokens.passage.find(text)
        first, stop = start + len(text) - len(text.lstrip()), start + len(text.rstrip())
        starts, stops = np.concatenate([window.offsets for window in tokens.windows]).T
        right = np.stack([(starts <= first) & (first < stops), (starts < stop) & (stop <= stops)])
        if start < 0 or not right.any(axis=1).all():
            return 0 * logits[:, 0]
        wrong = torch.as_tensor(~right, device=logits.device)
        return -logits.log_softmax(dim=1).masked_fill(wrong, -math.inf).logsumexp(dim=1)

    def answer(self, logits: Tensor, tokens: Tokens) -> Answer:
        """The likeliest span that lies within one window."""
        best, text = -math.inf, ""
        sizes = [len(window.words) for window in tokens.windows]
        if not sum(sizes):
            return Answer(text, confidences=[0.0])
        by_window = logits.detach().log_softmax(dim=1).cpu().split(sizes, dim=1)
        for (firsts, lasts), window in zip(by_window, tokens.windows, strict=True):
            scores = firsts[:, None] + lasts
            allowed = torch.ones_like(scores, dtype=torch.bool).triu().tril(_LONGEST_ANSWER - 1)
            first, last = divmod(int(scores.where(allowed, -math.inf).argmax()), len(lasts))
            if (score := scores[first, last].item()) > best:
                best = score
                text = tokens.passage[window.offsets[first, 0] : window.offsets[last, 1]]
        return Answer(text.strip(), confidences=[math.exp(best)])

    def are_right(self, prediction: Any, label: Any) -> list[bool]:
        return [metrics.answer_scores(prediction, *self.scored([label]))[0] == 1]

    def error(self, prediction: Any, label: Any) -> float:
        return 1 - metrics.answer_scores(prediction, *self.scored([label]))[1]

    def scored(self, labels: Sequence[Any]) -> list[Any]:
        return [
            [label] if isinstance(label, str) else [text for text, _ in label] for label in labels
        ]


@dataclass(frozen=True)
class LanguageModelling(Problem):
    """A text is its own target. A prediction is its cost in bits, and a label its size in bytes."""

    classes: tuple[Any, ...] = ()
    main_metric: str = "bits_per_byte"
    kind = "language"
    metric = metrics.Compression
    head = "CausalLM"
    is_causal = True

    def losses(
        self, logits: Sequence[Tensor], inputs: Sequence[Tokens], labels: Sequence[Any] = ()
    ) -> Tensor:
        following = [window.ids[1:] for tokens in inputs for window in tokens.windows]
        return _cross_entropies(logits, np.concatenate(following))

    def answer(self, logits: Tensor, tokens: Tokens) -> Answer:
        return Answer(self.losses([logits], [tokens]).sum().item() / math.log(2))

    def error(self, prediction: Any, label: Any) -> float:
        return round(prediction / label, 4)  # Finer changes are rounding.

    def piece_labels(self, pieces: Sequence[Text], label: Any) -> list[Any]:
        return [len(piece.encode()) for (piece,) in pieces]

    def of_pieces(self, answers: Sequence[Answer]) -> Answer:
        bits = sum(answer.prediction for answer in answers)
        return Answer(bits, any(answer.adapted for answer in answers))


KINDS: dict[str, type[Problem]] = {
    problem.kind: problem
    for problem in (
        *(Regression, Classification, Tagging, SpanFinding),
        *(Entities, Questions, LanguageModelling),
    )
}


def described(kind: str, classes: Sequence[Any], main_metric: str) -> Problem:
    return KINDS[kind](tuple(classes), main_metric)


def _cross_entropies(logits: Sequence[Tensor], targets: Any) -> Tensor:
    rows = logits[0] if len(logits) == 1 else torch.cat(list(logits))
    targets = torch.as_tensor(targets, dtype=torch.long, device=rows.device)
    return cross_entropy(rows, targets, ignore_index=IGNORED, reduction="none")
