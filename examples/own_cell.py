"""Add a recurrent cell to the `metarl` suite: the minimal gated unit of Zhou et al. (2016).

python examples/own_cell.py --preset smoke
"""

import sys
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from meta_rl import RL2, TaskFamily
from transferbench import Registry, main


class MinimalGatedUnit(nn.Module):
    """Like `nn.RNN`, it maps `[time, trials, inputs]` and a memory to its states and a memory."""

    def __init__(self, inputs: int, hidden_size: int) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.gate = nn.Linear(inputs + hidden_size, hidden_size)
        self.candidate = nn.Linear(inputs + hidden_size, hidden_size)

    def forward(self, inputs: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        state = inputs.new_zeros(inputs.shape[1], self.hidden_size) if memory is None else memory
        states = []
        for step in inputs:
            gate = self.gate(torch.cat([step, state], dim=1)).sigmoid()
            candidate = self.candidate(torch.cat([step, gate * state], dim=1)).tanh()
            states.append(state := (1 - gate) * state + gate * candidate)
        return torch.stack(states), state


@dataclass(frozen=True, kw_only=True)
class MinimalRL2(RL2):
    def recurrent_layer(self, family: TaskFamily) -> nn.Module:
        inputs = family.observation_size + family.action_size + 2  # And the reward, and done.
        return MinimalGatedUnit(inputs, self.hidden_size)


def register(registry: Registry) -> None:
    registry.add_method("metarl", "rl2-mgu", MinimalRL2, "rl2 with a minimal gated unit")


if __name__ == "__main__":
    arguments = ["run", "--suite", "metarl", "--methods", "rl2,rl2-mgu", *sys.argv[1:]]
    sys.exit(main(arguments, [register]))
