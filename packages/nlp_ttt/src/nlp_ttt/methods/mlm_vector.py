"""Add to the fine-tuned model what masked language modelling of the test set changes in its parent.

That change is a task vector (Ilharco et al., 2023). The MLM loss never touches the fine-tuned
weights, whose MLM head no longer fits them, and no source data is needed.
"""

from dataclasses import dataclass, replace
from itertools import accumulate

import torch
from numpy.random import default_rng
from torch import Tensor

from nlp_ttt.adaptation.frozen import Frozen, purpose_of
from nlp_ttt.adaptation.target import Target
from nlp_ttt.adaptation.tuning import copied, shuffled_batches, tune, upper_weights
from nlp_ttt.methods.base import require_self_supervision
from nlp_ttt.methods.retrained import Retrained
from nlp_ttt.model import TextModel
from nlp_ttt.task import TextTask
from transferbench import setting
from transferbench.errors import UnsuitedError


@dataclass(frozen=True, kw_only=True)
class MLMVector(Retrained):
    """The parent's layers, without the embeddings, train on about `mlm_tokens` of the test set.

    `scale` multiplies the change, so 0 adapts nothing.
    """

    scale: float = setting(0.5, at_least=0)
    step_size: float = setting(1e-4, at_least=0)
    mlm_tokens: int = setting(24_000, at_least=1)

    @property
    def adapts(self) -> bool:
        return super().adapts and self.scale > 0

    def check(self, task: TextTask) -> None:
        if task.data.problem.is_causal:
            raise UnsuitedError("a causal language model has no MLM loss. Use pool-tuned.")
        require_self_supervision(task)
        super().check(task)

    def retrained(self, frozen: Frozen, target: Target) -> TextModel:
        every_scale = purpose_of(replace(self, scale=1))
        vector = frozen.once(
            every_scale, target.inputs, lambda: self.vector(frozen, target), stores=False
        )
        model = copied(frozen.model)
        with torch.no_grad():
            torch._foreach_add_(upper_weights(model), vector, alpha=self.scale)
        return model

    def vector(self, frozen: Frozen, target: Target) -> list[Tensor]:
        """It is 0 for the task's head, which the MLM loss does not reach."""
        parent, inputs, rng = copied(frozen.model), target.inputs, default_rng(frozen.model.seed)
        parent.network.load_pretrained_encoder()
        weights = upper_weights(parent)
        before = [weight.detach().clone() for weight in weights]

        def loss(batch: list[int]) -> Tensor:
            return parent.mlm_losses([[inputs[index] for index in batch]], [rng])[0]

        batches = shuffled_batches(inputs, self.texts_per_step, parent.seed)
        spent = accumulate((sum(inputs[i].size for i in batch) for batch in batches), initial=0)
        count = sum(tokens < self.mlm_tokens for tokens in spent)
        tune(parent, weights, batches[:count], loss, self.step_size)
        return [weight.detach() - old for weight, old in zip(weights, before, strict=True)]
