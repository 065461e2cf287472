"""cGate (Benjamins et al., 2023): the context scales the state's features, entry by entry."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from rl_adapter.networks import Conditioning, ContextNetwork, Sizes, beside, log_std_head
from transferbench.nn import Head, StackedLinear


@dataclass(frozen=True, kw_only=True)
class Gating(Conditioning):
    every_layer: ClassVar[bool] = False

    def actor(self, sizes: Sizes) -> ContextNetwork:
        return GatedActor(sizes, sizes.scaled(205), self.every_layer)

    def critic(self, sizes: Sizes) -> ContextNetwork:
        return GatedCritic(sizes, sizes.scaled(205), self.every_layer)


@dataclass(frozen=True, kw_only=True)
class GatingEveryLayer(Gating):
    """The same gate also scales the first hidden layer."""

    every_layer = True


class GatedActor(ContextNetwork):
    def __init__(self, sizes: Sizes, width: int, every_layer: bool) -> None:
        super().__init__()
        self.every_layer = every_layer
        self.first = StackedLinear(sizes.observation, width, relu=True)
        self.second = StackedLinear(width, width)
        self.gate = StackedLinear(sizes.context, width)
        self.third = StackedLinear(width, width, relu=True)
        self.mean = Head(width, sizes.action)
        self.log_std = log_std_head(width, sizes)

    def condition(self, context: Tensor) -> Tensor:
        return self.gate(context).unsqueeze(2)

    def forward(self, observation: Tensor, gate: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.first(observation)
        gated = self.second(hidden * gate if self.every_layer else hidden) * gate
        return self.mean(self.third(gated)), self.log_std(gated)


class GatedCritic(ContextNetwork):
    """As in the authors' code, the critic's gate also reads the action."""

    def __init__(self, sizes: Sizes, width: int, every_layer: bool) -> None:
        super().__init__()
        self.every_layer = every_layer
        self.first = StackedLinear(sizes.observation + sizes.action, width, relu=True)
        self.second = StackedLinear(width, width, relu=True)
        self.gate = StackedLinear(sizes.action + sizes.context, width, relu=True)
        self.third = StackedLinear(width, width, relu=True)
        self.head = Head(width, 1)

    def forward(self, observation: Tensor, action: Tensor, context: Tensor) -> Tensor:
        gate = self.gate(beside(action, context))
        hidden = self.first(torch.cat([observation, action], dim=-1))
        gated = self.second(hidden * gate if self.every_layer else hidden) * gate
        return self.head(self.third(gated))
