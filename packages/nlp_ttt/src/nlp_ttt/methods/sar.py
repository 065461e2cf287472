"""SAR (Niu et al., 2023): Tent with sharpness-aware steps, on confident predictions alone.

For a tagger each word is a prediction, and for a question each end of the answer. The paper resets
the model when the entropy falls below 0.2, which suits a thousand classes. Here the bound is a
share of the first arrival's entropy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Optimizer

from nlp_ttt.adaptation.adapters import Adapter
from nlp_ttt.adaptation.online import OnlineAdapter, entropies
from nlp_ttt.methods.tent import Tent
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import UsageError, setting

_MOMENTUM, _SMOOTHING, _ADAPTED_SHARE = 0.9, 0.9, 0.75


class SharpnessAware(OnlineAdapter):
    method: "SAR"
    _first_entropy: float | None = None
    _recent_entropy: float | None = None

    def adapted_weights(self, model: TextModel) -> list[Tensor]:
        """As in the paper, the top quarter is frozen."""
        layers = model.network.shared_layers(self.method.weights == "norms")
        lower = layers[: math.ceil(_ADAPTED_SHARE * len(layers))]
        return list(dict.fromkeys(w for layer in lower for w in layer.parameters(recurse=False)))

    def new_optimizer(self) -> Optimizer:
        return SGD(self.weights, momentum=_MOMENTUM)

    @torch.no_grad()
    def adapt(self, inputs: Sequence[Tokens]) -> list[Answer]:
        answers, reliable, _ = self._reliable_gradient(inputs, [True] * len(inputs))
        kept = [index for index, rows in enumerate(reliable) if rows.any()]
        if not kept:
            return answers
        # The step follows the gradient at the point, `radius` away, where the entropy is highest.
        start = [weight.clone() for weight in self.weights]
        reach = self.method.radius / (torch.nn.utils.get_total_norm(self._gradients()) + 1e-12)
        for weight in self.weights:
            if weight.grad is not None:
                weight.add_(reach * weight.grad)
        _, still, total = self._reliable_gradient(
            [inputs[index] for index in kept], [reliable[index] for index in kept]
        )
        torch._foreach_copy_(self.weights, start)
        if count := sum(int(rows.sum()) for rows in still):
            torch._foreach_div_(self._gradients(), count)
            self.optimizer.step()
            self._watch(total / count)
        return answers

    def _reliable_gradient(
        self, inputs: Sequence[Tokens], allowed: Sequence[Tensor | bool]
    ) -> tuple[list[Answer], list[Tensor], float]:
        """Set the gradient of the summed entropy of those `allowed` rows that are confident.

        It returns the answers, which rows of each input those are, and the sum.
        """
        reliable: dict[int, Tensor] = {}
        sums: list[float] = []

        def loss(index: int, logits: Tensor) -> Tensor:
            doubts, bound = entropies(logits), self.method.margin * math.log(logits.shape[1])
            reliable[index] = (doubts < bound) & allowed[index]
            sums.append((total := doubts[reliable[index]].sum()).item())
            return total

        answers = self.backward(inputs, loss)
        return answers, [reliable[index] for index in range(len(inputs))], sum(sums)

    def _gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self.weights if weight.grad is not None]

    def _watch(self, entropy: float) -> None:
        """An entropy that keeps falling is the mark of a collapse, which only a reset undoes."""
        if self._first_entropy is None or self._recent_entropy is None:
            self._first_entropy = self._recent_entropy = entropy
        self._recent_entropy += (1 - _SMOOTHING) * (entropy - self._recent_entropy)
        if self._recent_entropy < self.method.reset_share * self._first_entropy:
            self.reset()

    def reset(self) -> None:
        super().reset()
        self._first_entropy = self._recent_entropy = None

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "entropies": (self._first_entropy, self._recent_entropy)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._first_entropy, self._recent_entropy = state["entropies"]


@dataclass(frozen=True, kw_only=True)
class SAR(Tent):
    """A prediction is confident if its entropy is below `margin` times the greatest possible."""

    step_sizes: tuple[float, ...] = setting((0, 1e-3, 1e-2, 1e-1), at_least=0)
    online: bool = True
    margin: float = setting(0.4, above=0, at_most=1)
    radius: float = setting(0.05, at_least=0)
    reset_share: float = setting(0.1, at_least=0, below=1)

    @property
    def adapter_class(self) -> type[Adapter]:
        return SharpnessAware

    def check(self, task: TextTask) -> None:
        if not self.online:
            raise UsageError("sar always answers before its step, so online cannot be set.")
        super().check(task)
