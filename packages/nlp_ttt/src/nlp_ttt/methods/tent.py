"""Tent (Wang et al., 2021): lower the entropy of the predictions by moving LayerNorm's weights.

Unlike the authors' code it uses plain SGD, and predicts after its step and not before.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from numpy.random import Generator
from torch import Tensor

from nlp_ttt.methods.testtime import TestTimeMethod
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Regression
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import UsageError, setting


@dataclass(frozen=True, kw_only=True)
class Tent(TestTimeMethod):
    step_sizes: tuple[float, ...] = setting((1e-4, 1e-3, 1e-2, 1e-1), at_least=0)
    weights: Literal["all", "norms"] = "norms"
    arrival: int = setting(32, at_least=1, at_most=100_000)
    reset: bool = False

    def check(self, task: TextTask) -> None:
        super().check(task)
        if isinstance(task.data.problem, Regression):
            raise UsageError("tent needs classes: a regression has no entropy to lower.")

    def test_losses(
        self, model: TextModel, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]
    ) -> Tensor:
        logits = model.logits([tokens for group in groups for tokens in group])
        entropies = [-(rows.softmax(1) * rows.log_softmax(1)).sum(1).mean() for rows in logits]
        return torch.stack(entropies).view(len(groups), -1).mean(dim=1)
