"""Answer an arrival, then step on it. One forward pass serves the answer and the gradient."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

from nlp_ttt.adaptation.adapters import Choice, PlainAdapter
from nlp_ttt.adaptation.rule import StepRule
from nlp_ttt.adaptation.tuning import train_only
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer
from nlp_ttt.tokens import Tokens, length_batches
from transferbench import UsageError

# An arrival mixes long and short texts, so small pieces of like length save most of the padding.
# A CPU multiplies this many rows nearly as fast as thousands.
_PIECE_TOKENS = 384


class OnlineAdapter(PlainAdapter):
    """Weights and the optimiser's state carry over from one arrival to the next."""

    def __init__(self, method: StepRule, model: TextModel, source: Sequence[Tokens]) -> None:
        super().__init__(method, model, source)
        self.weights, self._original = map(self.adapted_weights, (self.moving, self.model))
        train_only(self.moving, self.weights)
        self.optimizer = self.new_optimizer()

    def adapted_weights(self, model: TextModel) -> list[Tensor]:
        return model.network.shared_parameters(self.method.weights == "norms")

    def new_optimizer(self) -> Optimizer:
        return Adam(self.weights, fused=True)

    @abstractmethod
    def adapt(self, inputs: Sequence[Tokens]) -> list[Answer]:
        """The answers from before the step that it takes on `inputs`."""

    def backward(
        self, inputs: Sequence[Tokens], loss: Callable[[int, Tensor], Tensor]
    ) -> list[Answer]:
        """Set the gradients to those of the sum of `loss(index, logits)` over `inputs`."""
        answers: dict[int, Answer] = {}
        self.optimizer.zero_grad()
        for piece in length_batches([tokens.size for tokens in inputs], _PIECE_TOKENS):
            with torch.enable_grad():
                logits = self.moving.logits([inputs[index] for index in piece])
                torch.stack(list(map(loss, piece, logits))).sum().backward()
            for index, rows in zip(piece, logits, strict=True):
                answers[index] = self.model.problem.answer(rows.detach(), inputs[index])
        return [answers[index] for index in range(len(inputs))]

    def _answer_unit(self, inputs: Sequence[Tokens], choice: Choice) -> list[Answer]:
        for group in self.optimizer.param_groups:
            group["lr"] = choice.step_size
        return [answer._replace(adapted=True) for answer in self.adapt(inputs)]

    def reset(self) -> None:
        super().reset()
        self.optimizer.state.clear()

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])


def check_online(rule: StepRule) -> None:
    """Refuse the settings of a `StepRule` that an `OnlineAdapter` would ignore or be undone by."""
    fixed = {"test_steps": 1, "adapted_shares": (1,), "reset": False, "retrieval": "none"}
    for name, value in fixed.items():
        if getattr(rule, name) != value:
            raise UsageError(
                f"this method answers each arrival and then takes one step on all of it, so {name} "
                "cannot be set."
            )


def entropies(logits: Tensor) -> Tensor:
    """Of each row's softmax, in nats."""
    return -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1)
