"""RL² whose recurrent embedding is the context of a Decision Adapter in the policy's head.

`rl2-embedding` appends the embedding to the state. Here it generates weights, as in the `rl` suite.
"""

from dataclasses import dataclass

from torch import Tensor

from meta_rl.methods.embedding import EmbeddingRL2, SplitPolicy
from meta_rl.networks import Memoryless, Policy
from transferbench import setting
from transferbench.control import ControlTask
from transferbench.nn import GroupedAdapter


@dataclass(frozen=True, kw_only=True)
class AdapterRL2(EmbeddingRL2):
    adapter_hidden: tuple[int, ...] = setting((8,), at_least=1, at_most=256)

    def policy(self, family: ControlTask) -> Policy:
        return AdaptedPolicy(self, family)


class AdaptedPolicy(SplitPolicy):
    """Every step has its own context, so the hypernetwork is a single, cheap, linear layer."""

    def __init__(self, method: AdapterRL2, family: ControlTask) -> None:
        super().__init__(method, family)
        width = method.hidden_size
        self.trunk = Memoryless(self.state_size, [width])
        self.adapter = GroupedAdapter(
            width, method.embedding_size, method.adapter_hidden, unchunked=()
        )

    def decide(self, state: Tensor, embedding: Tensor) -> Tensor:
        features = self.trunk(state)[0]
        weights = self.adapter.generate(embedding.flatten(0, -2)[None])
        adapted = self.adapter(features.flatten(0, -2)[None, :, None], weights)
        return self.head(adapted.view_as(features))
