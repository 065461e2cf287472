"""T3A (Iwasawa and Matsuo, 2021): replace the head's last layer by prototypes of the test stream.

It takes no gradient. For a tagger, each word is an example.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from nlp_ttt.adaptation.frozen import Frozen
from nlp_ttt.adaptation.online import entropies
from nlp_ttt.adaptation.target import Target
from nlp_ttt.methods.setwise import SetwiseMethod, from_logits, require_classes
from nlp_ttt.problems import Answer
from nlp_ttt.task import TextTask
from transferbench import setting


class Prototypes:
    """For each class, the `most` features so far that the head gave to it with least entropy.

    At first a class has one: its row of the head's `weights`, for which the head gives `logits`.
    """

    def __init__(self, weights: Tensor, logits: Tensor, most: int) -> None:
        self._supports = list(normalize(weights).split(1))
        self._entropies, self._most = list(entropies(logits).split(1)), most

    def add(self, features: Tensor, logits: Tensor) -> None:
        for label in range(len(self._supports)):
            given = logits.argmax(dim=1) == label
            supports = torch.cat([self._supports[label], normalize(features[given])])
            doubts = torch.cat([self._entropies[label], entropies(logits[given])])
            kept = doubts.argsort(stable=True)[: self._most]
            self._supports[label], self._entropies[label] = supports[kept], doubts[kept]

    def weights(self) -> Tensor:
        """`[classes, width]`, of unit length."""
        return normalize(torch.stack([supports.sum(dim=0) for supports in self._supports]))


@dataclass(frozen=True, kw_only=True)
class T3A(SetwiseMethod):
    """`supports` is the most features kept for a class. With 0, nothing is adapted."""

    supports: int = setting(20, at_least=0)
    arrival: int = setting(32, at_least=1, at_most=100_000)

    def check(self, task: TextTask) -> None:
        require_classes(task)
        super().check(task)

    @torch.no_grad()
    def answers(self, frozen: Frozen, target: Target) -> list[Answer]:
        if not self.supports:
            return frozen.answers(target.inputs)
        (logits, features), head = frozen.outputs(target.inputs), frozen.last_layer
        prototypes = Prototypes(head.weight.cpu(), head(head.weight).cpu(), self.supports)
        adapted: dict[int, Tensor] = {}
        for arrival in target.arrivals(self.arrival):
            prototypes.add(*(torch.cat([rows[i] for i in arrival]) for rows in (features, logits)))
            weights = prototypes.weights()
            adapted |= {index: features[index] @ weights.T for index in arrival}
        return from_logits(frozen, map(adapted.__getitem__, range(len(logits))), target.inputs)
