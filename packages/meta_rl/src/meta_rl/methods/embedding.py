"""Split paths: the memory makes a small embedding, and a plain network acts on it and the state.

The thesis names these two designs without equations, so their details are this project's.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from meta_rl.cells import stacked_cell
from meta_rl.methods.rl2 import Allocated
from meta_rl.networks import Memoryless, Policy
from meta_rl.trials import input_sizes
from transferbench import UsageError, setting
from transferbench.control import ControlTask, Need


@dataclass(frozen=True, kw_only=True)
class EmbeddingRL2(Allocated):
    """Trained end to end. The cell is ordinary, or stacked if an `allocation` is given."""

    embedding_size: int = setting(8, at_least=1, at_most=4096)

    def recurrent_layer(self, family: ControlTask) -> nn.Module:
        if self.allocation is None:
            return super().recurrent_layer(family)
        return stacked_cell(self.cell, input_sizes(family), self.units)

    def check(self, task: ControlTask) -> None:
        super().check(task)
        if self.zeroed_input == "state":
            raise UsageError("zeroed_input=state cannot work here: the state bypasses the cell.")

    def policy(self, family: ControlTask) -> Policy:
        return SplitPolicy(self, family)


@dataclass(frozen=True, kw_only=True)
class SystemIdentification(EmbeddingRL2):
    """The embedding must also predict the task's labels, which serve training only.

    With `detach_embedding`, that is all that trains the cell.
    """

    identification_weight: float = setting(1.0, at_least=0)
    detach_embedding: bool = False

    needs = Need.MEMORY | Need.TRAINING_CONTEXT

    def policy(self, family: ControlTask) -> Policy:
        return IdentifyingPolicy(self, family)

    def auxiliary_loss(self, guess: Tensor, labels: Tensor) -> Tensor:
        return self.identification_weight * (guess - labels).square().mean()


class SplitPolicy(Policy):
    def __init__(self, method: EmbeddingRL2, family: ControlTask) -> None:
        width, self.state_size = method.hidden_size, family.observation_size
        super().__init__(method.policy_core(family), family, method.initial_log_std, width)
        self.embedding = nn.Sequential(nn.Linear(width, method.embedding_size), nn.Tanh())
        self.trunk = Memoryless(self.state_size + method.embedding_size, [width, width])

    def read(self, hidden: Tensor, inputs: Tensor) -> Tensor:
        return self.decide(inputs[..., : self.state_size], self.embedding(hidden))

    def decide(self, state: Tensor, embedding: Tensor) -> Tensor:
        return self.head(self.trunk(torch.cat([state, embedding], dim=-1))[0])


class IdentifyingPolicy(SplitPolicy):
    def __init__(self, method: SystemIdentification, family: ControlTask) -> None:
        super().__init__(method, family)
        self.identifier = nn.Linear(method.embedding_size, family.context_size)
        self.detached = method.detach_embedding

    def decide(self, state: Tensor, embedding: Tensor) -> Tensor:
        action = super().decide(state, embedding.detach() if self.detached else embedding)
        return torch.cat([action, self.identifier(embedding)], dim=-1)
