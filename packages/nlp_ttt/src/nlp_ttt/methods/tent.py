"""Tent (Wang et al., 2021): lower the entropy of the predictions by moving LayerNorm's weights.

With `online` it is the paper's: Adam, and answers from the forward pass that gives the gradient.
Otherwise it takes plain SGD steps, and answers after them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from numpy.random import Generator
from torch import Tensor

from nlp_ttt.adaptation.adapters import Adapter
from nlp_ttt.adaptation.online import OnlineAdapter, check_online, entropies
from nlp_ttt.methods.testtime import TestTimeMethod
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer, Regression
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import UsageError, setting
from transferbench.errors import UnsuitedError


class EntropySteps(OnlineAdapter):
    def adapt(self, inputs: Sequence[Tokens]) -> list[Answer]:
        answers = self.backward(inputs, lambda _, logits: entropies(logits).mean() / len(inputs))
        self.optimizer.step()
        return answers


@dataclass(frozen=True, kw_only=True)
class Tent(TestTimeMethod):
    step_sizes: tuple[float, ...] = setting((1e-4, 1e-3, 1e-2, 1e-1), at_least=0)
    weights: Literal["all", "norms"] = "norms"
    arrival: int = setting(32, at_least=1, at_most=100_000)
    reset: bool = False
    online: bool = False

    @property
    def adapter_class(self) -> type[Adapter]:
        return EntropySteps if self.online else super().adapter_class

    def check(self, task: TextTask) -> None:
        if self.online:
            check_online(self)
            if task.data.problem.is_causal:
                raise UnsuitedError("a language model's next tokens are known. Use dynamic.")
        super().check(task)
        if isinstance(task.data.problem, Regression):
            raise UsageError("tent needs classes: a regression has no entropy to lower.")

    def test_losses(
        self, model: TextModel, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]
    ) -> Tensor:
        logits = model.logits([tokens for group in groups for tokens in group])
        return (
            torch.stack([entropies(rows).mean() for rows in logits])
            .view(len(groups), -1)
            .mean(dim=1)
        )
