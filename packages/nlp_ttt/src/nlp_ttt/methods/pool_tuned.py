"""One pass of ordinary training on target text that is not scored.

On a language model's pool it is the control for `ttt-nn`: if it gains as much, then retrieval
added nothing. With the pool's labels it is the headroom, which no method may claim.
"""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from nlp_ttt.adaptation.frozen import Frozen
from nlp_ttt.adaptation.target import Target
from nlp_ttt.adaptation.tuning import copied, shuffled_batches, tune, upper_weights
from nlp_ttt.methods.retrained import Retrained
from nlp_ttt.methods.setwise import Extra, require_causal
from nlp_ttt.model import TextModel
from nlp_ttt.task import TextTask
from transferbench import setting


@dataclass(frozen=True, kw_only=True)
class TargetTuned(Retrained):
    """All but the embeddings are trained."""

    step_size: float = setting(5e-5, at_least=0)

    reads: ClassVar[Extra | None] = "target labels"

    def retrained(self, frozen: Frozen, target: Target) -> TextModel:
        model, labels = copied(frozen.model), target.extra.labels
        inputs = model.tokenizer.encode(target.extra.texts)

        def loss(batch: list[int]) -> Tensor:
            return model.task_loss([inputs[i] for i in batch], [labels[i] for i in batch])

        batches = shuffled_batches(inputs, self.texts_per_step, model.seed)
        tune(model, upper_weights(model), batches, loss, self.step_size)
        return model


@dataclass(frozen=True, kw_only=True)
class PoolTuned(TargetTuned):
    step_size: float = setting(1e-4, at_least=0)
    texts_per_step: int = setting(4, at_least=1, at_most=4096)

    reads = "a target pool"

    def check(self, task: TextTask) -> None:
        require_causal(task)
        super().check(task)
