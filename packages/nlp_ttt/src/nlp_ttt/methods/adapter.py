"""A Decision Adapter in the task head, whose context is an unlabelled embedding of the input.

The embedding is the mean of the input's word vectors, which says much about its domain and little
about its label. Training on several domains gives the head a reason to use it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor, nn

from nlp_ttt.heads import TwoHeads
from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.problems import Problem
from nlp_ttt.task import TextTask
from transferbench import UsageError, setting
from transferbench.nn import GroupedAdapter


@dataclass(frozen=True, kw_only=True)
class AdapterHead(FineTune):
    context_size: int = setting(8, at_least=1, at_most=1024)
    adapter_hidden: tuple[int, ...] = setting((16,), at_least=1, at_most=1024)

    def network(self, task: TextTask, problem: Problem) -> TwoHeads:
        return AdaptedHeads(self, task, problem)


class AdaptedHeads(TwoHeads):
    def __init__(self, method: AdapterHead, task: TextTask, problem: Problem) -> None:
        super().__init__(task.pretrained, problem, task.mlm_source)
        if not hasattr(self.supervised, "classifier"):
            raise UsageError(f"adapter needs a classifier's head, which {task.model} lacks here.")
        width, size = task.pretrained.hidden_size, method.context_size
        words = self.encoder.get_input_embeddings().embedding_dim
        self.context = nn.Sequential(nn.LayerNorm(words), nn.Linear(words, size), nn.Tanh())
        self.adapter = GroupedAdapter(width, size, method.adapter_hidden)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        vectors = self.encoder.get_input_embeddings().weight.detach()[inputs["input_ids"]]
        real = inputs["attention_mask"].unsqueeze(2)
        context = self.context((vectors * real).sum(dim=1) / real.sum(dim=1))
        weights = self.adapter.generate(context[None])

        def adapt(classifier: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            (features,) = arguments  # One row for each input, or one for each of its tokens.
            rows = features.reshape(1, len(features), -1, features.shape[-1])
            return self.adapter(rows, weights).view_as(features)

        with self.supervised.classifier.register_forward_pre_hook(adapt):
            return super().forward(inputs)
