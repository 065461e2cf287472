"""Add a method to the `rl` suite from outside the package, and set it beside a built-in one.

python examples/own_method.py --preset smoke
"""

import sys
from dataclasses import dataclass

import torch
from torch import Tensor

from rl_adapter import SAC, ContextNetwork, ContextTask
from transferbench import Registry, main, setting
from transferbench.nn import Head, StackedLinear, stacked_mlp


class FiLMNetwork(ContextNetwork):
    """The context scales and shifts the first hidden layer. It serves as actor and as critic."""

    def __init__(self, inputs: int, context_size: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first = StackedLinear(inputs, width)
        self.modulation = StackedLinear(context_size, 2 * width)
        self.rest = torch.nn.Sequential(stacked_mlp(width, width), Head(width, outputs))

    def condition(self, context: Tensor) -> tuple[Tensor, ...]:
        return self.modulation(context).unsqueeze(2).chunk(2, dim=-1)

    def run(self, inputs: Tensor, condition: tuple[Tensor, ...]) -> Tensor:
        scale, shift = condition
        return self.rest((self.first(inputs) * scale + shift).relu())


class Actor(FiLMNetwork):
    def forward(self, observation: Tensor, condition: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return self.run(observation, condition).chunk(2, dim=-1)


class Critic(FiLMNetwork):
    def forward(self, observation: Tensor, action: Tensor, condition: tuple[Tensor, ...]) -> Tensor:
        return self.run(torch.cat([observation, action], dim=-1), condition)


@dataclass(frozen=True, kw_only=True)
class FiLM(SAC):
    film_width: int = setting(288, at_least=1)

    def actor(self, task: ContextTask) -> ContextNetwork:
        width = self.scaled(self.film_width)
        return Actor(task.observation_size, task.context_size, width, 2 * task.action_size)

    def critic(self, task: ContextTask) -> ContextNetwork:
        inputs = task.observation_size + task.action_size
        return Critic(inputs, task.context_size, self.scaled(self.film_width), 1)


def register(registry: Registry) -> None:
    registry.add_method("rl", "film", FiLM, "the context scales and shifts hidden features")


if __name__ == "__main__":
    sys.exit(main(["run", "--suite", "rl", "--methods", "concat,film", *sys.argv[1:]], [register]))
