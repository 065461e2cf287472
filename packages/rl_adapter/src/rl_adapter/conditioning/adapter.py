"""The Decision Adapter (Beukman et al., NeurIPS 2023), and its ablations.

Two details follow the authors' code rather than their paper: the actor's trunk has no closing
ReLU, and log σ is read before the adapter, so that it ignores the context.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from rl_adapter.networks import Conditioning, ContextNetwork, Sizes, beside, log_std_head
from transferbench import setting
from transferbench.nn import GroupedAdapter, Head, StackedLinear, stacked_mlp

_WIDTH = 256
# Where blocks sit for each of the paper's placements: in the actor, and in a critic.
_PLACES = {
    "default": (["trunk"], ["trunk"]),
    "start": (["input"], ["input"]),
    "base": (["hidden"], ["trunk"]),
    "end": (["output"], ["output"]),
    "all": (["input", "hidden", "trunk"], ["input", "trunk", "output"]),
}


@dataclass(frozen=True, kw_only=True)
class Blocks(Conditioning):
    """Two-layer networks, with blocks that depend on the context placed inside them."""

    adapter_hidden: tuple[int, ...] = setting((32,), at_least=1, at_most=8192)
    placement: Literal["default", "start", "base", "end", "all"] = "default"
    actor_trunk_relu: Literal["never", "always", "log_std"] = "never"
    critic_trunk_relu: bool = True

    @abstractmethod
    def block(self, features: int, sizes: Sizes, closing_relu: bool) -> nn.Module:
        """A module with `generate(context)` and `forward(rows, generated)`."""

    def bottleneck(self, sizes: Sizes) -> list[int]:
        return [sizes.scaled(size) for size in self.adapter_hidden]

    def actor(self, sizes: Sizes) -> ContextNetwork:
        blocks = self._blocks(sizes, _PLACES[self.placement][0], sizes.observation, sizes.action)
        return AdaptedActor(sizes, self.actor_trunk_relu, blocks)

    def critic(self, sizes: Sizes) -> ContextNetwork:
        inputs = sizes.observation + sizes.action
        blocks = self._blocks(sizes, _PLACES[self.placement][1], inputs, 1)
        return AdaptedCritic(inputs, sizes.scaled(_WIDTH), self.critic_trunk_relu, blocks)

    def _blocks(self, sizes: Sizes, places: list[str], inputs: int, outputs: int) -> nn.ModuleDict:
        width = sizes.scaled(_WIDTH)
        features = {"input": inputs, "hidden": width, "trunk": width, "output": outputs}
        # In these placements the last block has no closing ReLU, so that it can also subtract.
        signed = places[-1] if self.placement in ("end", "all") else None
        return nn.ModuleDict(
            {place: self.block(features[place], sizes, place != signed) for place in places}
        )


@dataclass(frozen=True, kw_only=True)
class AdapterBlocks(Blocks):
    """`unchunked_hidden`, if set, gives the hidden sizes of a plain hypernetwork to use."""

    skip: bool = True
    hypernetwork_budget: float = setting(1.0, above=0, at_most=100)
    unchunked_hidden: tuple[int, ...] | None = setting(None, at_least=1, at_most=8192)

    def block(self, features: int, sizes: Sizes, closing_relu: bool) -> nn.Module:
        return GroupedAdapter(
            features,
            sizes.context,
            self.bottleneck(sizes),
            skip=self.skip,
            closing_relu=closing_relu,
            budget=self.hypernetwork_budget,
            unchunked=self.unchunked_hidden and [sizes.scaled(n) for n in self.unchunked_hidden],
        )


@dataclass(frozen=True, kw_only=True)
class ConcatBlocks(Blocks):
    """Ordinary layers that read the context take the adapter's place.

    The paper drops the skip connection along with the hypernetwork.
    """

    keeps_skip: ClassVar[bool] = False

    def block(self, features: int, sizes: Sizes, closing_relu: bool) -> nn.Module:
        widths = (features + sizes.context, *self.bottleneck(sizes), features)
        return ConcatBlock(stacked_mlp(*widths, closing_relu=closing_relu), self.keeps_skip)


@dataclass(frozen=True, kw_only=True)
class ResidualConcatBlocks(ConcatBlocks):
    """With the skip connection kept, only the hypernetwork is missing."""

    keeps_skip = True


class ConcatBlock(nn.Module):
    def __init__(self, layers: nn.Module, skip: bool) -> None:
        super().__init__()
        self.layers, self.skip = layers, skip

    def generate(self, context: Tensor) -> Tensor:
        return context

    def forward(self, rows: Tensor, context: Tensor) -> Tensor:
        output = self.layers(beside(rows, context))
        return rows + output if self.skip else output


class AdaptedNetwork(ContextNetwork):
    def __init__(self, inputs: int, width: int, trunk_relu: bool, blocks: nn.ModuleDict) -> None:
        super().__init__()
        self.first = StackedLinear(inputs, width, relu=True)
        self.second = StackedLinear(width, width, relu=trunk_relu)
        self.blocks: Any = blocks

    def condition(self, context: Tensor) -> dict[str, Any]:
        return {place: block.generate(context) for place, block in self.blocks.items()}

    def adapt(self, place: str, rows: Tensor, generated: dict[str, Any]) -> Tensor:
        return self.blocks[place](rows, generated[place]) if place in generated else rows

    def trunk(self, inputs: Tensor, generated: dict[str, Any]) -> Tensor:
        hidden = self.first(self.adapt("input", inputs, generated))
        return self.second(self.adapt("hidden", hidden, generated))


class AdaptedActor(AdaptedNetwork):
    def __init__(self, sizes: Sizes, trunk_relu: str, blocks: nn.ModuleDict) -> None:
        width = sizes.scaled(_WIDTH)
        super().__init__(sizes.observation, width, trunk_relu == "always", blocks)
        self.log_std_relu = trunk_relu == "log_std"
        self.mean = Head(width, sizes.action)
        self.log_std = log_std_head(width, sizes)

    def forward(self, observation: Tensor, generated: dict[str, Any]) -> tuple[Tensor, Tensor]:
        features = self.trunk(observation, generated)
        mean = self.adapt("output", self.mean(self.adapt("trunk", features, generated)), generated)
        return mean.float(), self.log_std(features.relu() if self.log_std_relu else features)


class AdaptedCritic(AdaptedNetwork):
    def __init__(self, inputs: int, width: int, trunk_relu: bool, blocks: nn.ModuleDict) -> None:
        super().__init__(inputs, width, trunk_relu, blocks)
        self.head = Head(width, 1)

    def forward(self, observation: Tensor, action: Tensor, generated: dict[str, Any]) -> Tensor:
        features = self.trunk(torch.cat([observation, action], dim=-1), generated)
        q = self.head(self.adapt("trunk", features, generated))
        return self.adapt("output", q, generated).float()
