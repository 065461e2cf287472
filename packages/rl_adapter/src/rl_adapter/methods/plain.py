"""The two plain baselines: a network that ignores the context, and one that reads it as input."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rl_adapter.networks import ContextNetwork, beside
from rl_adapter.sac import SAC
from transferbench.control import ControlTask, Need
from transferbench.nn import Head, stacked_mlp


@dataclass(frozen=True, kw_only=True)
class Unaware(SAC):
    """Two hidden layers of 288, on the state alone."""

    needs = Need.CONTINUOUS_ACTIONS

    def actor(self, task: ControlTask) -> ContextNetwork:
        return PlainActor(task, 0, [self.scaled(288)] * 2)

    def critic(self, task: ControlTask) -> ContextNetwork:
        return PlainCritic(task, 0, [self.scaled(288)] * 2)


@dataclass(frozen=True, kw_only=True)
class Concat(SAC):
    """Three hidden layers of 205, on the state and the context."""

    def actor(self, task: ControlTask) -> ContextNetwork:
        return PlainActor(task, task.context_size, [self.scaled(205)] * 3)

    def critic(self, task: ControlTask) -> ContextNetwork:
        return PlainCritic(task, task.context_size, [self.scaled(205)] * 3)


class PlainActor(ContextNetwork):
    def __init__(self, task: ControlTask, context_size: int, hidden: list[int]) -> None:
        super().__init__()
        self.context_size = context_size
        self.trunk = stacked_mlp(task.observation_size + context_size, *hidden)
        self.head = Head(hidden[-1], 2 * task.action_size)

    def forward(self, observation: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        inputs = beside(observation, context) if self.context_size else observation
        return self.head(self.trunk(inputs)).chunk(2, dim=-1)


class PlainCritic(ContextNetwork):
    def __init__(self, task: ControlTask, context_size: int, hidden: list[int]) -> None:
        super().__init__()
        self.context_size = context_size
        self.trunk = stacked_mlp(task.observation_size + context_size + task.action_size, *hidden)
        self.head = Head(hidden[-1], 1)

    def forward(self, observation: Tensor, action: Tensor, context: Tensor) -> Tensor:
        inputs = beside(observation, context) if self.context_size else observation
        return self.head(self.trunk(torch.cat([inputs, action], dim=-1)))
