"""Test-time training on the task's own head: make a prediction agree with those for its views.

A view is the same input with some words masked, or a pair with its texts in the other order.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from nlp_ttt.methods.testtime import TestTimeMethod
from nlp_ttt.model import TextModel
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens, swapped
from transferbench import UsageError, setting


@dataclass(frozen=True, kw_only=True)
class Agreement(TestTimeMethod):
    """The target is the mean prediction over an input and its views, and passes no gradient.

    The step sizes start at zero, so validation can decline where views change the label.
    """

    step_sizes: tuple[float, ...] = setting((0, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3), at_least=0)
    masked_views: int = setting(2, at_least=0, at_most=256)
    swap: bool = True

    @property
    def rows_per_example(self) -> int:
        return (1 + self.swap + self.masked_views) * super().rows_per_example

    def check(self, task: TextTask) -> None:
        problem = task.data.problem
        if problem.is_causal:
            raise UsageError("a view of a text has other next tokens, so none can be agreed with.")
        if self.masked_views and not task.tokenizer(problem).can_mask:
            raise UsageError(f"{task.model} has no mask token, so masked_views must be 0.")
        super().check(task)

    def test_losses(
        self, model: TextModel, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]
    ) -> Tensor:
        inputs = [tokens for group in groups for tokens in group]
        input_rngs = [rng for group, rng in zip(groups, rngs, strict=True) for _ in group]
        losses = list(map(disagreement, self.view_logits(model, inputs, input_rngs)))
        return torch.stack(losses).view(len(groups), -1).mean(dim=1)

    def view_logits(
        self, model: TextModel, inputs: Sequence[Tokens], rngs: Sequence[Generator]
    ) -> list[Tensor]:
        """For each input, `[views, rows, outputs]`. Its first view is itself."""
        views = [self._views(model, *pair) for pair in zip(inputs, rngs, strict=True)]
        logits = iter(model.logits([view for of_input in views for view in of_input]))
        return [torch.stack([next(logits) for _ in of_input]) for of_input in views]

    def _views(self, model: TextModel, tokens: Tokens, rng: Generator) -> list[Tokens]:
        orders = [tokens, swapped(tokens)] if self.swap else [tokens]
        masked = (orders[index % len(orders)] for index in range(self.masked_views))
        corrupt = model.tokenizer.corrupt
        return [
            *orders,
            *(Tokens.of([corrupt(window, rng)[0] for window in view.windows]) for view in masked),
        ]


def consensus(logits: Tensor) -> Tensor:
    """The mean over views of a regression's number, or of the classes' probabilities."""
    return (logits if logits.shape[2] == 1 else logits.softmax(dim=2)).mean(dim=0)


def disagreement(logits: Tensor) -> Tensor:
    loss = mse_loss if logits.shape[2] == 1 else cross_entropy
    return loss(logits[0], consensus(logits.detach()))
