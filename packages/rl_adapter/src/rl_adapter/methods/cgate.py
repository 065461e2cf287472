"""cGate (Benjamins et al., 2023): the context scales the state's features, entry by entry."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rl_adapter.networks import ContextNetwork, beside
from rl_adapter.sac import SAC
from transferbench.control import ControlTask
from transferbench.nn import Head, StackedLinear


@dataclass(frozen=True, kw_only=True)
class CGate(SAC):
    def actor(self, task: ControlTask) -> ContextNetwork:
        return GatedActor(task, self.scaled(205), every_layer=False)

    def critic(self, task: ControlTask) -> ContextNetwork:
        return GatedCritic(task, self.scaled(205), every_layer=False)


@dataclass(frozen=True, kw_only=True)
class CGateEveryLayer(SAC):
    """The same gate also scales the first hidden layer."""

    def actor(self, task: ControlTask) -> ContextNetwork:
        return GatedActor(task, self.scaled(205), every_layer=True)

    def critic(self, task: ControlTask) -> ContextNetwork:
        return GatedCritic(task, self.scaled(205), every_layer=True)


class GatedActor(ContextNetwork):
    def __init__(self, task: ControlTask, width: int, every_layer: bool) -> None:
        super().__init__()
        self.every_layer = every_layer
        self.first = StackedLinear(task.observation_size, width, relu=True)
        self.second = StackedLinear(width, width)
        self.gate = StackedLinear(task.context_size, width)
        self.third = StackedLinear(width, width, relu=True)
        self.mean = Head(width, task.action_size)
        self.log_std = Head(width, task.action_size)

    def condition(self, context: Tensor) -> Tensor:
        return self.gate(context).unsqueeze(2)

    def forward(self, observation: Tensor, gate: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.first(observation)
        gated = self.second(hidden * gate if self.every_layer else hidden) * gate
        return self.mean(self.third(gated)), self.log_std(gated)


class GatedCritic(ContextNetwork):
    """As in the authors' code, the critic's gate also reads the action."""

    def __init__(self, task: ControlTask, width: int, every_layer: bool) -> None:
        super().__init__()
        self.every_layer = every_layer
        self.first = StackedLinear(task.observation_size + task.action_size, width, relu=True)
        self.second = StackedLinear(width, width, relu=True)
        self.gate = StackedLinear(task.action_size + task.context_size, width, relu=True)
        self.third = StackedLinear(width, width, relu=True)
        self.head = Head(width, 1)

    def forward(self, observation: Tensor, action: Tensor, context: Tensor) -> Tensor:
        gate = self.gate(beside(action, context))
        hidden = self.first(torch.cat([observation, action], dim=-1))
        gated = self.second(hidden * gate if self.every_layer else hidden) * gate
        return self.head(self.third(gated))
