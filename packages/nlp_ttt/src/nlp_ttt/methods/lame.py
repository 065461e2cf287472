"""LAME (Boudiaf et al., 2022): correct a batch's probabilities so that neighbours agree.

It takes no gradient, and keeps nothing from one batch to the next. For a tagger, each word is an
example.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from nlp_ttt.adaptation.frozen import Frozen
from nlp_ttt.adaptation.target import Target
from nlp_ttt.methods.setwise import SetwiseMethod, from_logits, require_classes
from nlp_ttt.problems import Answer
from nlp_ttt.task import TextTask
from transferbench import setting

_MOST_ITERATIONS, _TOLERANCE = 100, 1e-6
_ROWS_AT_ONCE = 1024  # A tagger's batch has too many words to hold all their similarities.


def nearest(features: Tensor, count: int) -> Tensor:
    """`[rows, count]`: for each row, the other rows with the greatest cosine."""
    units, found = normalize(features), []
    for rows in torch.arange(len(units)).split(_ROWS_AT_ONCE):
        cosines = units[rows] @ units.T
        cosines[torch.arange(len(rows)), rows] = -torch.inf
        found.append(cosines.topk(min(count, len(units) - 1)).indices)
    return torch.cat(found)


def corrected(logits: Tensor, neighbours: Tensor) -> Tensor:
    """The fixed point of: a row's logits are the model's, plus its neighbours' probabilities."""
    adapted = logits
    for _ in range(_MOST_ITERATIONS):
        previous, adapted = adapted, logits + adapted.softmax(dim=1)[neighbours].sum(dim=1)
        if (adapted - previous).abs().max() < _TOLERANCE:
            break
    return adapted


@dataclass(frozen=True, kw_only=True)
class LAME(SetwiseMethod):
    """With 0 `nearest_neighbours`, nothing is adapted."""

    nearest_neighbours: int = setting(5, at_least=0, at_most=1000)
    arrival: int = setting(64, at_least=1, at_most=100_000)

    def check(self, task: TextTask) -> None:
        require_classes(task)
        super().check(task)

    def answers(self, frozen: Frozen, target: Target) -> list[Answer]:
        if not self.nearest_neighbours:
            return frozen.answers(target.inputs)
        logits, features = frozen.outputs(target.inputs)
        adapted: dict[int, Tensor] = {}
        for arrival in target.arrivals(self.arrival):
            graph = nearest(torch.cat([features[i] for i in arrival]), self.nearest_neighbours)
            rows = corrected(torch.cat([logits[i] for i in arrival]), graph)
            adapted.update(zip(arrival, rows.split([len(logits[i]) for i in arrival]), strict=True))
        return from_logits(frozen, map(adapted.__getitem__, range(len(logits))), target.inputs)
