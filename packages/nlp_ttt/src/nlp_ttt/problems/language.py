"""Causal language modelling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

import nlp_ttt.metrics as metrics
from nlp_ttt.problems.base import Answer, Problem, cross_entropies
from nlp_ttt.tokens import Text, Tokens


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
        return cross_entropies(logits, np.concatenate(following))

    def answer(self, logits: Tensor, tokens: Tokens) -> Answer:
        return Answer(self.losses([logits], [tokens]).sum().item() / math.log(2))

    def error(self, prediction: Any, label: Any) -> float:
        return round(prediction / label, 4)  # Finer changes are rounding.

    def piece_labels(self, pieces: Sequence[Text], label: Any) -> list[Any]:
        return [len(piece.encode()) for (piece,) in pieces]

    def of_pieces(self, answers: Sequence[Answer]) -> Answer:
        bits = sum(answer.prediction for answer in answers)
        return Answer(bits, any(answer.adapted for answer in answers))
