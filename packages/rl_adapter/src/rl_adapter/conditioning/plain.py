"""The two plain baselines: a network that ignores the context, and one that reads it as input."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rl_adapter.networks import Conditioning, ContextNetwork, Sizes, beside
from transferbench.nn import Head, stacked_mlp


@dataclass(frozen=True, kw_only=True)
class StateOnly(Conditioning):
    """Two hidden layers of 288, on the state alone."""

    def actor(self, sizes: Sizes) -> ContextNetwork:
        return PlainActor(sizes._replace(context=0), [sizes.scaled(288)] * 2)

    def critic(self, sizes: Sizes) -> ContextNetwork:
        return PlainCritic(sizes._replace(context=0), [sizes.scaled(288)] * 2)


@dataclass(frozen=True, kw_only=True)
class Concatenation(Conditioning):
    """Three hidden layers of 205, on the state and the context."""

    def actor(self, sizes: Sizes) -> ContextNetwork:
        return PlainActor(sizes, [sizes.scaled(205)] * 3)

    def critic(self, sizes: Sizes) -> ContextNetwork:
        return PlainCritic(sizes, [sizes.scaled(205)] * 3)


class PlainActor(ContextNetwork):
    def __init__(self, sizes: Sizes, hidden: list[int]) -> None:
        super().__init__()
        self.context_size, self.outputs = sizes.context, [sizes.action, sizes.log_std]
        self.trunk = stacked_mlp(sizes.observation + sizes.context, *hidden)
        self.head = Head(hidden[-1], sum(self.outputs))

    def forward(self, observation: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        inputs = beside(observation, context) if self.context_size else observation
        return self.head(self.trunk(inputs)).split(self.outputs, dim=-1)


class PlainCritic(ContextNetwork):
    def __init__(self, sizes: Sizes, hidden: list[int]) -> None:
        super().__init__()
        self.context_size = sizes.context
        self.trunk = stacked_mlp(sizes.observation + sizes.context + sizes.action, *hidden)
        self.head = Head(hidden[-1], 1)

    def forward(self, observation: Tensor, action: Tensor, context: Tensor) -> Tensor:
        inputs = beside(observation, context) if self.context_size else observation
        return self.head(self.trunk(torch.cat([inputs, action], dim=-1)))


def plain_layers(network: nn.Module) -> list[nn.Module]:
    """Its layers in order. There are none unless it is exactly one of the two networks above."""
    if type(network) not in (PlainActor, PlainCritic):
        return []
    trunk, head = network.get_submodule("trunk"), network.get_submodule("head")
    return [*trunk, head] if type(trunk) is nn.Sequential else []


def as_columns(network: nn.Module, observation: Tensor, context: Tensor) -> Tensor:
    """What a plain network reads before any action, as `[members, size, groups × rows]`."""
    inputs = beside(observation, context) if network.context_size else observation
    return inputs.flatten(1, 2).mT
