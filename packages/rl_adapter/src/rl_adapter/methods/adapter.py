"""SAC with the Decision Adapter (Beukman et al., NeurIPS 2023), and its ablations.

Two details follow the authors' code rather than their paper: the actor's trunk has no closing
ReLU, and log σ is read before the adapter, so that it ignores the context.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from rl_adapter.networks import ContextNetwork, beside
from rl_adapter.sac import SAC
from transferbench import setting
from transferbench.control import ControlTask
from transferbench.nn import GroupedAdapter, Head, StackedLinear, stacked_mlp

# Where blocks sit for each of the paper's placements: in the actor, and in a critic.
_PLACES = {
    "default": (["trunk"], ["trunk"]),
    "start": (["input"], ["input"]),
    "base": (["hidden"], ["trunk"]),
    "end": (["output"], ["output"]),
    "all": (["input", "hidden", "trunk"], ["input", "trunk", "output"]),
}


@dataclass(frozen=True, kw_only=True)
class BlockMethod(SAC):
    """Two-layer networks, with blocks that depend on the context placed inside them."""

    adapter_hidden: tuple[int, ...] = setting((32,), at_least=1, at_most=8192)
    placement: Literal["default", "start", "base", "end", "all"] = "default"
    actor_trunk_relu: Literal["never", "always", "log_std"] = "never"
    critic_trunk_relu: bool = True

    @property
    def width(self) -> int:
        return self.scaled(256)

    @property
    def bottleneck(self) -> list[int]:
        return [self.scaled(size) for size in self.adapter_hidden]

    @abstractmethod
    def block(self, features: int, context_size: int, closing_relu: bool) -> nn.Module:
        """A module with `generate(context)` and `forward(rows, generated)`."""

    def actor(self, task: ControlTask) -> ContextNetwork:
        sizes = (task.observation_size, task.action_size)
        return AdaptedActor(self, *sizes, self._blocks(task, _PLACES[self.placement][0], *sizes))

    def critic(self, task: ControlTask) -> ContextNetwork:
        inputs = task.observation_size + task.action_size
        return AdaptedCritic(
            self, inputs, self._blocks(task, _PLACES[self.placement][1], inputs, 1)
        )

    def _blocks(
        self, task: ControlTask, places: list[str], inputs: int, outputs: int
    ) -> nn.ModuleDict:
        sizes = {"input": inputs, "hidden": self.width, "trunk": self.width, "output": outputs}
        signed = places[-1] if self.placement in ("end", "all") else None
        return nn.ModuleDict(
            {
                place: self.block(sizes[place], task.context_size, place != signed)
                for place in places
            }
        )


@dataclass(frozen=True, kw_only=True)
class Adapter(BlockMethod):
    """`unchunked_hidden`, if set, gives the hidden sizes of a plain hypernetwork to use."""

    skip: bool = True
    hypernetwork_budget: float = setting(1.0, above=0, at_most=100)
    unchunked_hidden: tuple[int, ...] | None = setting(None, at_least=1, at_most=8192)

    def block(self, features: int, context_size: int, closing_relu: bool) -> nn.Module:
        return GroupedAdapter(
            features,
            context_size,
            self.bottleneck,
            skip=self.skip,
            closing_relu=closing_relu,
            budget=self.hypernetwork_budget,
            unchunked=self.unchunked_hidden and [self.scaled(n) for n in self.unchunked_hidden],
        )


@dataclass(frozen=True, kw_only=True)
class AdapterNoHnet(BlockMethod):
    """Ordinary layers that read the context take the adapter's place.

    The paper drops the skip connection along with the hypernetwork.
    """

    keeps_skip: ClassVar[bool] = False

    def block(self, features: int, context_size: int, closing_relu: bool) -> nn.Module:
        sizes = (features + context_size, *self.bottleneck, features)
        return ConcatBlock(stacked_mlp(*sizes, closing_relu=closing_relu), self.keeps_skip)


@dataclass(frozen=True, kw_only=True)
class AdapterNoHnetSkip(AdapterNoHnet):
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
    def __init__(
        self, method: BlockMethod, inputs: int, outputs: int, blocks: nn.ModuleDict
    ) -> None:
        super().__init__(inputs, method.width, method.actor_trunk_relu == "always", blocks)
        self.log_std_relu = method.actor_trunk_relu == "log_std"
        self.mean = Head(method.width, outputs)
        self.log_std = Head(method.width, outputs)

    def forward(self, observation: Tensor, generated: dict[str, Any]) -> tuple[Tensor, Tensor]:
        features = self.trunk(observation, generated)
        mean = self.adapt("output", self.mean(self.adapt("trunk", features, generated)), generated)
        return mean.float(), self.log_std(features.relu() if self.log_std_relu else features)


class AdaptedCritic(AdaptedNetwork):
    def __init__(self, method: BlockMethod, inputs: int, blocks: nn.ModuleDict) -> None:
        super().__init__(inputs, method.width, method.critic_trunk_relu, blocks)
        self.head = Head(method.width, 1)

    def forward(self, observation: Tensor, action: Tensor, generated: dict[str, Any]) -> Tensor:
        features = self.trunk(torch.cat([observation, action], dim=-1), generated)
        q = self.head(self.adapt("trunk", features, generated))
        return self.adapt("output", q, generated).float()
