"""A tag for each word, and the spans that tags mark out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import numpy as np

import nlp_ttt.metrics as metrics
from nlp_ttt.problems.base import Answer
from nlp_ttt.problems.texts import Classification
from nlp_ttt.tokens import Text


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
